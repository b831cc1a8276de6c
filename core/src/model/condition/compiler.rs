//! Compiles the `cel` crate's syntax tree, resolving names and hoisting loop invariants.

use std::cmp::Ordering;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators,
};

use super::budget::Budget;
use super::failure::Type;
use super::functions::{BinaryFunction, Comparison, UnaryFunction};
use super::number::{Arithmetic, Number};
use super::pattern::Pattern;
use super::program::{Element, Literal, LoopBody, Mistake, Node, Operation, Program};

const MAX_SUBJECT_CHARS: usize = 120;

#[derive(Default)]
struct Compiler {
    /// The name and the subject of each local in scope.
    locals: Vec<(String, String)>,
    /// The lowest index of a local that the current subexpression reads.
    lowest_local_read: Option<usize>,
    cache_slot_count: usize,
    pattern_count: usize,
    reads_task: bool,
    has_loop: bool,
    mistake: Option<Mistake>,
}

pub(super) fn compile_program(expression: &IdedExpr) -> Program {
    let mut compiler = Compiler::default();
    let root = compiler.compile_node(expression);
    let Compiler { cache_slot_count, pattern_count, reads_task, has_loop, mistake, .. } = compiler;
    Program { root, cache_slot_count, pattern_count, is_constant: !reads_task, has_loop, mistake }
}

impl Compiler {
    fn compile_node(&mut self, expression: &IdedExpr) -> Node {
        let outer_read = self.lowest_local_read.take();
        let operation = self.compile_operation(&expression.expr);
        let own_read = self.lowest_local_read.filter(|index| *index < self.locals.len());
        self.lowest_local_read = outer_read.into_iter().chain(own_read).min();

        let subject: String =
            self.format_subject(&operation).chars().take(MAX_SUBJECT_CHARS).collect();
        let is_hoisted = !self.locals.is_empty()
            && own_read.is_none()
            && !matches!(expression.expr, Expr::Literal(_) | Expr::Ident(_));
        if !is_hoisted {
            return Node { operation, subject };
        }
        let inner = Box::new(Node { operation, subject: subject.clone() });
        self.cache_slot_count += 1;
        Node { operation: Operation::Cached(self.cache_slot_count - 1, inner), subject }
    }

    fn compile_operation(&mut self, expression: &Expr) -> Operation {
        match expression {
            Expr::Literal(literal) => match compile_literal(literal) {
                Some(literal) => Operation::Literal(literal),
                None => self.record_mistake("", "a number is out of range".into()),
            },
            Expr::Ident(name) => self.resolve_name(name.trim_start_matches('.')),
            Expr::Select(select) => {
                let operand = Box::new(self.compile_node(&select.operand));
                let build = if select.test { Operation::Has } else { Operation::Select };
                build(operand, select.field.clone())
            }
            Expr::Call(call) => self.compile_call(call),
            Expr::List(list) => Operation::List(
                (list.elements.iter().enumerate())
                    .map(|(index, element)| Element {
                        node: self.compile_node(element),
                        is_optional: list.optional_indices.contains(&index),
                    })
                    .collect(),
            ),
            Expr::Map(map) => Operation::Map(
                (map.entries.iter())
                    .filter_map(|entry| {
                        let EntryExpr::MapEntry(entry) = &entry.expr else { return None };
                        let key = self.compile_node(&entry.key);
                        let node = self.compile_node(&entry.value);
                        Some((key, Element { node, is_optional: entry.optional }))
                    })
                    .collect(),
            ),
            Expr::Comprehension(comprehension) => (self.compile_comprehension(comprehension))
                .unwrap_or_else(|| self.record_mistake("", "the macro is not supported".into())),
            Expr::Struct(message) => self.record_undefined_variable(&message.type_name),
            Expr::Unspecified => self.record_mistake("", "the expression is empty".into()),
        }
    }

    fn record_mistake(&mut self, token: &str, message: String) -> Operation {
        self.mistake.get_or_insert(Mistake { token: token.into(), message });
        Operation::Undefined
    }

    fn record_undefined_variable(&mut self, name: &str) -> Operation {
        let hint = match name {
            "True" | "False" | "TRUE" | "FALSE" => "write true or false",
            "None" | "nil" | "NULL" => "write null",
            _ => "a condition can use artefact, kind and assignee, and a string needs quotes",
        };
        self.record_mistake(name, format!("{name} is not defined; {hint}"))
    }

    fn resolve_name(&mut self, name: &str) -> Operation {
        if let Some(index) = self.locals.iter().rposition(|local| local.0 == name) {
            self.lowest_local_read = Some(index);
            return Operation::Local(index);
        }
        let operation = match (name, Type::from_name(name)) {
            ("artefact", _) => Operation::Artefact,
            ("kind", _) => Operation::Kind,
            ("assignee", _) => Operation::Assignee,
            (_, Some(named_type)) => return Operation::Literal(Literal::Type(named_type)),
            (_, None) => return self.record_undefined_variable(name),
        };
        self.reads_task = true;
        operation
    }

    fn compile_call(&mut self, call: &CallExpr) -> Operation {
        let (mut name, mut target) = (call.func_name.clone(), call.target.as_deref());
        if target.is_some_and(|target| matches!(&target.expr, Expr::Ident(id) if id == "optional"))
            && !self.locals.iter().any(|local| local.0 == "optional")
        {
            (name, target) = (format!("optional.{name}"), None);
        }
        let (name, is_method) = (name.trim_start_matches('.'), target.is_some());
        let arguments: Vec<_> = target.into_iter().chain(&call.args).collect();
        let operation = match (name, arguments.as_slice()) {
            ("optional.none", []) => Some(Operation::Literal(Literal::EmptyOptional)),
            (_, [operand]) => {
                let operand = Box::new(self.compile_node(operand));
                resolve_unary(name, is_method).map(|function| Operation::Unary(function, operand))
            }
            (_, [left, right]) => {
                let operands = Box::new([self.compile_node(left), self.compile_node(right)]);
                self.compile_binary(name, is_method, operands)
            }
            (operators::CONDITIONAL, &[test, if_true, if_false]) => Some(Operation::Conditional(
                Box::new([test, if_true, if_false].map(|operand| self.compile_node(operand))),
            )),
            _ => None,
        };
        operation.unwrap_or_else(|| {
            let form = if is_method { "method" } else { "function" };
            let hint = match name {
                "len" | "length" | "count" => "; use size()",
                "any" | "some" => "; use exists(item, predicate)",
                "unique" | "set" => "; use distinct()",
                "startswith" | "starts_with" => "; use startsWith()",
                "endswith" | "ends_with" => "; use endsWith()",
                "float" | "Decimal" => "; a decimal string needs no conversion",
                _ => "",
            };
            let count = call.args.len();
            let message = format!("{name} is not defined as a {form} with {count} arguments{hint}");
            // An unknown macro's variable is undefined too, but the macro is the mistake.
            self.mistake = None;
            self.record_mistake(&call.func_name, message)
        })
    }

    fn compile_binary(
        &mut self,
        name: &str,
        is_method: bool,
        operands: Box<[Node; 2]>,
    ) -> Option<Operation> {
        Some(match (name, is_method) {
            (operators::LOGICAL_OR, _) => Operation::Logical { decisive: true, operands },
            (operators::LOGICAL_AND, _) => Operation::Logical { decisive: false, operands },
            ("or", true) => Operation::OptionalOr { unwraps: false, operands },
            ("orValue", true) => Operation::OptionalOr { unwraps: true, operands },
            ("matches", _) => {
                let [text, pattern] = &*operands;
                let mut literal = None;
                if let Operation::Literal(Literal::String(source)) = &pattern.operation {
                    match Pattern::compile_literal(source, text.operation == Operation::Kind) {
                        Ok(pattern) => literal = Some(Box::new(pattern)),
                        Err(failure) => {
                            return Some(self.record_mistake(name, failure.format_cause("")));
                        }
                    }
                }
                self.pattern_count += 1;
                Operation::Matches { slot: self.pattern_count - 1, literal, operands }
            }
            _ => Operation::Binary(resolve_binary(name, is_method)?, operands),
        })
    }

    /// Recovers the macro from its expansion, whose accumulator would be copied at every step.
    fn compile_comprehension(&mut self, expansion: &ComprehensionExpr) -> Option<Operation> {
        let Expr::Call(step) = &expansion.loop_step.expr else {
            let value = self.compile_node(&expansion.accu_init);
            self.locals.push((expansion.accu_var.clone(), value.subject.clone()));
            let result = self.compile_node(&expansion.result);
            self.locals.pop();
            return Some(Operation::Bind(Box::new([value, result])));
        };
        self.has_loop = true;
        let range = self.compile_node(&expansion.iter_range);
        let subject =
            if range.subject.is_empty() { String::new() } else { format!("{}[*]", range.subject) };
        self.locals.push((expansion.iter_var.clone(), subject));
        let builds_list = matches!(expansion.accu_init.expr, Expr::List(_));
        let body = self.compile_loop_body(step, builds_list);
        self.locals.pop();
        Some(Operation::Loop(Box::new(range), Box::new(body?)))
    }

    fn compile_loop_body(&mut self, step: &CallExpr, builds_list: bool) -> Option<LoopBody> {
        let (filter, append) = match (step.func_name.as_str(), step.args.as_slice()) {
            (name @ (operators::LOGICAL_OR | operators::LOGICAL_AND), [_, predicate]) => {
                let decisive = name == operators::LOGICAL_OR;
                let predicate = self.compile_node(predicate);
                return Some(LoopBody::Quantify { decisive, predicate });
            }
            (operators::CONDITIONAL, [predicate, ..]) if !builds_list => {
                return Some(LoopBody::ExistsOne(self.compile_node(predicate)));
            }
            (operators::CONDITIONAL, [filter, IdedExpr { expr: Expr::Call(append), .. }, _]) => {
                (Some(self.compile_node(filter)), append)
            }
            _ => (None, step),
        };
        let Expr::List(appended) = &append.args.last()?.expr else { return None };
        Some(LoopBody::Collect { filter, transform: self.compile_node(appended.elements.first()?) })
    }

    fn format_subject(&self, operation: &Operation) -> String {
        let join_subjects = |[left, right]: &[Node; 2]| match (&*left.subject, &*right.subject) {
            (left, right) if right.is_empty() || left == right => left.into(),
            ("", right) => right.into(),
            (left, right) => format!("{left}, {right}"),
        };
        match operation {
            Operation::Artefact => "artefact".into(),
            Operation::Kind => "kind".into(),
            Operation::Assignee => "assignee".into(),
            Operation::Local(index) => {
                self.locals.get(*index).map(|local| local.1.clone()).unwrap_or_default()
            }
            Operation::Select(operand, field) => format!("{}.{field}", operand.subject),
            Operation::Binary(BinaryFunction::Index | BinaryFunction::OptionalIndex, operands) => {
                let [container, key] = &**operands;
                let key = match &key.operation {
                    Operation::Literal(Literal::String(name)) => &format!("\"{name}\""),
                    Operation::Literal(Literal::Number(Number::Small(index, 1), _)) => {
                        &index.to_string()
                    }
                    _ => &key.subject,
                };
                format!("{}[{key}]", container.subject)
            }
            Operation::Has(operand, _)
            | Operation::Unary(_, operand)
            | Operation::Loop(operand, _) => operand.subject.clone(),
            Operation::Binary(_, operands)
            | Operation::OptionalOr { operands, .. }
            | Operation::Matches { operands, .. } => join_subjects(operands),
            _ => String::new(),
        }
    }
}

fn compile_literal(literal: &LiteralValue) -> Option<Literal> {
    let budget = Budget::default();
    let parse_integer = |digits: String| Number::parse(&digits, &budget).ok();
    Some(match literal {
        LiteralValue::Null => Literal::Null,
        LiteralValue::Boolean(flag) => Literal::Bool(*flag.inner()),
        LiteralValue::Int(integer) => {
            Literal::Number(Number::Small(*integer.inner(), 1), Type::Int)
        }
        LiteralValue::UInt(integer) => {
            Literal::Number(parse_integer(integer.inner().to_string())?, Type::Uint)
        }
        LiteralValue::Double(float) => {
            Literal::Number(Number::from_float(*float.inner(), &budget).ok()?, Type::Double)
        }
        LiteralValue::String(text) => Literal::String(text.inner().into()),
        LiteralValue::Bytes(bytes) => Literal::Bytes(bytes.inner().into()),
    })
}

fn resolve_unary(name: &str, is_method: bool) -> Option<UnaryFunction> {
    Some(match (name, is_method) {
        (operators::LOGICAL_NOT, _) => UnaryFunction::Not,
        (operators::NEGATE, _) => UnaryFunction::Negate,
        ("size", _) => UnaryFunction::Size,
        ("distinct", true) => UnaryFunction::Distinct,
        ("value", true) => UnaryFunction::OptionalValue,
        ("hasValue", true) => UnaryFunction::HasValue,
        ("dyn", false) => UnaryFunction::Dyn,
        ("optional.of", false) => UnaryFunction::OptionalOf,
        ("optional.ofNonZeroValue", false) => UnaryFunction::OptionalOfNonZero,
        ("bool" | "int" | "uint" | "double" | "string" | "bytes" | "type", false) => {
            UnaryFunction::Convert(Type::from_name(name)?)
        }
        _ => return None,
    })
}

fn resolve_binary(name: &str, is_method: bool) -> Option<BinaryFunction> {
    let build_comparison =
        |ordering, is_inclusive| BinaryFunction::Compare(Comparison { ordering, is_inclusive });
    Some(match name {
        operators::EQUALS => BinaryFunction::Equal,
        operators::NOT_EQUALS => BinaryFunction::NotEqual,
        operators::LESS => build_comparison(Ordering::Less, false),
        operators::LESS_EQUALS => build_comparison(Ordering::Less, true),
        operators::GREATER => build_comparison(Ordering::Greater, false),
        operators::GREATER_EQUALS => build_comparison(Ordering::Greater, true),
        operators::ADD => BinaryFunction::Arithmetic(Arithmetic::Add),
        operators::SUBSTRACT => BinaryFunction::Arithmetic(Arithmetic::Subtract),
        operators::MULTIPLY => BinaryFunction::Arithmetic(Arithmetic::Multiply),
        operators::DIVIDE => BinaryFunction::Arithmetic(Arithmetic::Divide),
        operators::MODULO => BinaryFunction::Arithmetic(Arithmetic::Remainder),
        operators::IN => BinaryFunction::In,
        operators::INDEX => BinaryFunction::Index,
        operators::OPT_INDEX | operators::OPT_SELECT => BinaryFunction::OptionalIndex,
        "contains" if is_method => BinaryFunction::Contains,
        "startsWith" if is_method => BinaryFunction::StartsWith,
        "endsWith" if is_method => BinaryFunction::EndsWith,
        _ => return None,
    })
}
