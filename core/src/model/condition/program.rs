//! The compiled form of a condition.

use super::failure::Type;
use super::functions::{BinaryFunction, UnaryFunction};
use super::number::Number;
use super::pattern::Pattern;

#[derive(Debug)]
pub(super) struct Program {
    pub root: Node,
    /// The number of `Operation::Cached` nodes.
    pub cache_slot_count: usize,
    /// The number of `Operation::Matches` nodes.
    pub pattern_count: usize,
    /// Whether the result is independent of the task.
    pub is_constant: bool,
    pub has_loop: bool,
    /// The first mistake. A policy from rules version 1 can have one, which evaluates to unknown.
    pub mistake: Option<Mistake>,
}

#[derive(Debug)]
pub(super) struct Mistake {
    /// The identifier at which the mistake is reported.
    pub token: String,
    pub message: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct Node {
    pub operation: Operation,
    /// The paths that the node reads, for the cause of a failure.
    pub subject: String,
}

impl Node {
    /// Whether the operation alone shows that the result is not a boolean.
    pub fn is_never_boolean(&self) -> bool {
        match &self.operation {
            Operation::Binary(function, _) => matches!(function, BinaryFunction::Arithmetic(_)),
            Operation::Unary(UnaryFunction::Convert(target), _) => *target != Type::Bool,
            Operation::Unary(function, _) => matches!(
                function,
                UnaryFunction::Negate | UnaryFunction::Size | UnaryFunction::Distinct
            ),
            Operation::Loop(_, body) => matches!(**body, LoopBody::Collect { .. }),
            _ => false,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Operation {
    Literal(Literal),
    Artefact,
    Kind,
    Assignee,
    /// A loop variable, by its index in the stack.
    Local(usize),
    /// A subexpression of a loop that reads no loop variable. It is evaluated once, into a slot.
    Cached(usize, Box<Node>),
    Select(Box<Node>, String),
    Has(Box<Node>, String),
    Unary(UnaryFunction, Box<Node>),
    Binary(BinaryFunction, Box<[Node; 2]>),
    /// `||` if `decisive` is true, otherwise `&&`.
    Logical {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Conditional(Box<[Node; 3]>),
    /// `orValue` if `unwraps`, otherwise `or`.
    OptionalOr {
        unwraps: bool,
        operands: Box<[Node; 2]>,
    },
    Matches {
        slot: usize,
        literal: Option<Box<Pattern>>,
        operands: Box<[Node; 2]>,
    },
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Loop(Box<Node>, Box<LoopBody>),
    /// Evaluates the second node with the first as a local.
    Bind(Box<[Node; 2]>),
    Undefined,
}

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    Null,
    Bool(bool),
    Number(Number, Type),
    String(String),
    Bytes(Vec<u8>),
    Type(Type),
    EmptyOptional,
}

/// A list item or a map value. If `is_optional`, it is written `?item`, and omitted when empty.
#[derive(Debug, PartialEq)]
pub(super) struct Element {
    pub node: Node,
    pub is_optional: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum LoopBody {
    /// `exists` if `decisive` is true, otherwise `all`.
    Quantify {
        decisive: bool,
        predicate: Node,
    },
    ExistsOne(Node),
    /// `map` or `filter`.
    Collect {
        filter: Option<Node>,
        transform: Node,
    },
}
