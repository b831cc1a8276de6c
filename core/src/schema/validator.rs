//! Applies a schema to a value, within a deterministic cost budget.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use foldhash::{HashMap, HashSet};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::scalar::find_scalar_error;
use super::syntax::resolve_reference;
use crate::json::Json;

/// A unit is about the cost of scanning one byte.
const COST_BUDGET: usize = 128 << 20;
const STEP_COST: usize = 192;
const VIOLATION_COST: usize = 1024;
const PATTERN_COMPILE_COST: usize = 2 << 20;
const PATTERN_BYTE_COST: usize = 4;
const MAX_PATTERN_BYTES: usize = 2048;
const MAX_COMPILED_PATTERN_BYTES: usize = 256 << 10;
const MAX_DEPTH: usize = 200;
const MAX_MESSAGE_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
#[error("the schema exceeds the cost budget or the depth limit on this artefact")]
pub(crate) struct BudgetExceeded;

type Budgeted<T> = Result<T, BudgetExceeded>;

#[derive(Debug)]
pub(crate) struct Violation {
    /// A JSON Pointer.
    pub pointer: String,
    identity: ViolationIdentity,
}

/// Equal for a violation that an edit leaves as it was, even if it moves within an array.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ViolationIdentity {
    member_path: String,
    requirement: String,
    scalar: Option<Json>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.pointer.is_empty() { "the artefact" } else { &self.pointer };
        write!(f, "{subject:.MAX_MESSAGE_CHARS$} {:.MAX_MESSAGE_CHARS$}", self.identity.requirement)
    }
}

/// Returns the first violation in `edited` that `proposed` does not have.
pub(crate) fn find_new_violation(
    schema: &Value,
    proposed: &Json,
    edited: &Json,
) -> Budgeted<Option<Violation>> {
    let mut validator = Validator::new(schema);
    if validator.collect_violations(schema, edited, Path::Root)?.violations.is_empty() {
        return Ok(None);
    }
    let existing = validator.collect_violations(schema, proposed, Path::Root)?.violations;
    validator.tolerated = existing.into_iter().map(|violation| violation.identity).collect();
    Ok(validator.collect_violations(schema, edited, Path::Root)?.violations.into_iter().next())
}

#[derive(Clone, Copy)]
enum Path<'a> {
    Root,
    Member(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Path<'_> {
    fn format_pointer(&self, with_indices: bool) -> String {
        match self {
            Self::Root => String::new(),
            Self::Member(parent, name) => {
                let name = name.replace('~', "~0").replace('/', "~1");
                parent.format_pointer(with_indices) + "/" + &name
            }
            Self::Item(parent, index) if with_indices => {
                format!("{}/{index}", parent.format_pointer(true))
            }
            Self::Item(parent, _) => parent.format_pointer(false) + "/",
        }
    }
}

/// The result of applying a schema to one value.
#[derive(Default)]
struct Evaluation {
    violations: Vec<Violation>,
    /// The indices of the members or items that a keyword covered, for `unevaluated*`.
    evaluated: Vec<usize>,
}

impl Evaluation {
    fn merge(&mut self, other: Self) {
        self.violations.extend(other.violations);
        self.evaluated.extend(other.evaluated);
    }
}

/// A schema object, and the value that it is applied to.
struct Frame<'a> {
    schema: &'a Value,
    value: &'a Json,
    path: Path<'a>,
    evaluation: Evaluation,
}

struct Validator<'s> {
    root: &'s Value,
    remaining_budget: usize,
    depth: usize,
    /// `None` for a pattern with no linear-time form, such as one with a look-ahead.
    patterns: HashMap<String, Option<Regex>>,
    /// Counts the checks that were skipped for such patterns.
    skipped_count: usize,
    tolerated: HashSet<ViolationIdentity>,
}

impl<'s> Validator<'s> {
    fn new(root: &'s Value) -> Self {
        Self {
            root,
            remaining_budget: COST_BUDGET,
            depth: 0,
            patterns: HashMap::default(),
            skipped_count: 0,
            tolerated: HashSet::default(),
        }
    }

    fn charge_cost(&mut self, cost: usize) -> Budgeted<()> {
        self.remaining_budget = self.remaining_budget.checked_sub(cost).ok_or(BudgetExceeded)?;
        Ok(())
    }

    fn add_violation(
        &mut self,
        frame: &mut Frame,
        member: Option<&str>,
        requirement: impl Into<String>,
    ) -> Budgeted<()> {
        let path = member.map_or(frame.path, |name| Path::Member(&frame.path, name));
        let (pointer, value) = (path.format_pointer(true), frame.value);
        let identity = ViolationIdentity {
            member_path: path.format_pointer(false),
            requirement: requirement.into(),
            scalar: (!value.is_object() && !value.is_array()).then(|| value.clone()),
        };
        self.charge_cost(VIOLATION_COST + 8 * (pointer.len() + identity.requirement.len()))?;
        if !self.tolerated.contains(&identity) {
            frame.evaluation.violations.push(Violation { pointer, identity });
        }
        Ok(())
    }

    fn collect_violations(
        &mut self,
        schema: &Value,
        value: &Json,
        path: Path,
    ) -> Budgeted<Evaluation> {
        self.charge_cost(STEP_COST)?;
        if self.depth == MAX_DEPTH {
            return Err(BudgetExceeded);
        }
        self.depth += 1;
        let mut frame = Frame { schema, value, path, evaluation: Evaluation::default() };
        if schema == false {
            self.add_violation(&mut frame, None, "is not allowed")?;
        }
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            self.charge_cost(STEP_COST)?;
            self.apply_assertion(&mut frame, keyword, argument)?;
            self.apply_combinator(&mut frame, keyword, argument)?;
        }
        if schema.is_object() && value.is_object() {
            self.check_members(&mut frame)?;
        } else if schema.is_object() && value.is_array() {
            self.check_items(&mut frame)?;
        }
        self.depth -= 1;
        Ok(frame.evaluation)
    }

    /// Whether `value` matches, tolerating no violation. `None` if a skipped check could change it.
    fn test_schema(&mut self, schema: &Value, value: &Json) -> Budgeted<Option<bool>> {
        let (tolerated, skipped_count) = (std::mem::take(&mut self.tolerated), self.skipped_count);
        let is_valid = self.collect_violations(schema, value, Path::Root)?.violations.is_empty();
        self.tolerated = tolerated;
        Ok((!is_valid || skipped_count == self.skipped_count).then_some(is_valid))
    }

    fn match_pattern(&mut self, pattern: &str, text: &str) -> Budgeted<Option<bool>> {
        if !self.patterns.contains_key(pattern) {
            self.charge_cost(PATTERN_COMPILE_COST)?;
            self.patterns.insert(pattern.into(), compile_pattern(pattern));
        }
        self.charge_cost(STEP_COST + pattern.len() + text.len() * estimate_byte_cost(pattern))?;
        let regex = self.patterns.get(pattern).and_then(Option::as_ref);
        let is_match = regex.map(|regex| regex.is_match(text));
        self.skipped_count += usize::from(is_match.is_none());
        Ok(is_match)
    }

    fn apply_assertion(
        &mut self,
        frame: &mut Frame,
        keyword: &str,
        argument: &Value,
    ) -> Budgeted<()> {
        let size = frame.value.as_str().len();
        match keyword {
            "type" | "enum" | "const" => {
                self.charge_cost(measure_size(argument))?;
                if keyword == "type" && !frame.value.is_object() && !frame.value.is_array() {
                    self.charge_cost(size / 4)?;
                }
            }
            "uniqueItems" | "multipleOf" => self.charge_cost(size * 16)?,
            "pattern" => {
                if let (Some(pattern), Some(text)) = (argument.as_str(), frame.value.text())
                    && self.match_pattern(pattern, &text)? == Some(false)
                {
                    let requirement = match frame.schema.get("format").and_then(Value::as_str) {
                        Some(format) => format!("must have the format {format}"),
                        None => format!("must match the pattern {pattern}"),
                    };
                    self.add_violation(frame, None, requirement)?;
                }
            }
            _ if ["min", "max", "exclusive"].iter().any(|prefix| keyword.starts_with(prefix)) => {
                self.charge_cost(size + measure_size(argument))?
            }
            _ => return Ok(()),
        }
        match find_scalar_error(keyword, argument, frame.value) {
            Some(requirement) => self.add_violation(frame, None, requirement),
            None => Ok(()),
        }
    }

    fn apply_subschema(&mut self, frame: &mut Frame, subschema: &Value) -> Budgeted<()> {
        let evaluation = self.collect_violations(subschema, frame.value, frame.path)?;
        self.charge_cost(8 * evaluation.evaluated.len() + 64 * evaluation.violations.len())?;
        frame.evaluation.merge(evaluation);
        Ok(())
    }

    fn apply_combinator(
        &mut self,
        frame: &mut Frame,
        keyword: &str,
        argument: &Value,
    ) -> Budgeted<()> {
        let branches = argument.as_array().map(Vec::as_slice).unwrap_or_default();
        match keyword {
            "$ref" => {
                self.charge_cost(4 * measure_size(argument))?;
                let target = resolve_reference(self.root, argument);
                target.map_or(Ok(()), |target| self.apply_subschema(frame, target))
            }
            "allOf" => branches.iter().try_for_each(|branch| self.apply_subschema(frame, branch)),
            "anyOf" => self.apply_alternatives(frame, branches).map(drop),
            "oneOf" if self.apply_alternatives(frame, branches)? > 1 => {
                let mut match_count = 0;
                for branch in branches {
                    match_count +=
                        usize::from(self.test_schema(branch, frame.value)? == Some(true));
                }
                match match_count {
                    0 | 1 => Ok(()),
                    _ => self.add_violation(frame, None, "must match only one schema of oneOf"),
                }
            }
            "not" if self.test_schema(argument, frame.value)? == Some(true) => {
                self.add_violation(frame, None, "must not match the schema under not")
            }
            "if" => {
                let subschemas = match self.test_schema(argument, frame.value)? {
                    Some(true) => [Some(argument), frame.schema.get("then")],
                    Some(false) => [None, frame.schema.get("else")],
                    None => [None, None],
                };
                subschemas.into_iter().flatten().try_for_each(|s| self.apply_subschema(frame, s))
            }
            _ => Ok(()),
        }
    }

    /// Returns the number of `branches` that match. If none does, the closest one is reported.
    fn apply_alternatives(&mut self, frame: &mut Frame, branches: &[Value]) -> Budgeted<usize> {
        let (mut failures, mut match_count) = (Vec::new(), 0);
        for branch in branches {
            let evaluation = self.collect_violations(branch, frame.value, frame.path)?;
            if evaluation.violations.is_empty() {
                match_count += 1;
                frame.evaluation.merge(evaluation);
            } else {
                failures.push(evaluation);
            }
        }
        if match_count == 0 {
            let pointer = frame.path.format_pointer(true);
            failures.sort_by_cached_key(|Evaluation { violations, .. }| {
                let has_other_type = violations.iter().any(|violation| {
                    violation.pointer == pointer
                        && violation.identity.requirement.starts_with("must be of type")
                });
                (has_other_type, violations.len())
            });
            // Tolerating another branch's violations would let any edit match that branch.
            failures.into_iter().take(1).for_each(|failure| frame.evaluation.merge(failure));
        }
        Ok(match_count)
    }

    fn check_members(&mut self, frame: &mut Frame) -> Budgeted<()> {
        let (schema, parent) = (frame.schema, frame.path);
        self.charge_cost(frame.value.as_str().len() / 2)?;
        let members: BTreeMap<Cow<str>, Json> = frame.value.members().collect();
        self.charge_cost(STEP_COST * members.len())?;
        let get_entries = |keyword| schema.get(keyword).and_then(Value::as_object).into_iter();

        let mut requirements: Vec<_> = schema.get("required").into_iter().collect();
        let dependencies = ["dependentRequired", "dependentSchemas", "dependencies"];
        for (name, dependency) in dependencies.into_iter().flat_map(get_entries).flatten() {
            self.charge_cost(STEP_COST)?;
            match (members.contains_key(name.as_str()), dependency.is_array()) {
                (true, true) => requirements.push(dependency),
                (true, false) => self.apply_subschema(frame, dependency)?,
                (false, _) => {}
            }
        }
        for name in requirements.into_iter().filter_map(Value::as_array).flatten() {
            self.charge_cost(STEP_COST)?;
            if let Some(name) = name.as_str().filter(|name| !members.contains_key(*name)) {
                self.add_violation(frame, Some(name), "is required")?;
            }
        }

        let evaluated: HashSet<_> = frame.evaluation.evaluated.drain(..).collect();
        for (index, (name, member)) in members.iter().enumerate() {
            let path = Path::Member(&parent, name);
            let mut subschemas: Vec<_> =
                get_entries("properties").filter_map(|entries| entries.get(&**name)).collect();
            for (pattern, subschema) in get_entries("patternProperties").flatten() {
                match self.match_pattern(pattern, name)? {
                    Some(true) => subschemas.push(subschema),
                    Some(false) => {}
                    None => subschemas.push(&Value::Bool(true)),
                }
            }
            if subschemas.is_empty() {
                let unevaluated =
                    schema.get("unevaluatedProperties").filter(|_| !evaluated.contains(&index));
                subschemas.extend(schema.get("additionalProperties").or(unevaluated));
            }
            if !subschemas.is_empty() || evaluated.contains(&index) {
                frame.evaluation.evaluated.push(index);
            }
            for subschema in subschemas {
                let child = self.collect_violations(subschema, member, path)?;
                frame.evaluation.violations.extend(child.violations);
            }
            if let Some(subschema) = schema.get("propertyNames") {
                let child = self.collect_violations(subschema, &Json::string(name), path)?;
                frame.evaluation.violations.extend(child.violations);
            }
        }
        Ok(())
    }

    fn check_items(&mut self, frame: &mut Frame) -> Budgeted<()> {
        let (schema, value, parent) = (frame.schema, frame.value, frame.path);
        self.charge_cost(value.as_str().len() / 2)?;
        let (prefix, rest) = match schema.get("items") {
            Some(prefix @ Value::Array(_)) => (Some(prefix), schema.get("additionalItems")),
            items => (schema.get("prefixItems"), items),
        };
        let (contains, unevaluated) = (schema.get("contains"), schema.get("unevaluatedItems"));
        let evaluated: HashSet<_> = frame.evaluation.evaluated.drain(..).collect();
        let (mut match_count, mut unknown_count) = (0, 0);
        for (index, item) in value.items().enumerate() {
            self.charge_cost(STEP_COST / 4)?;
            let is_match = contains.map_or(Ok(Some(false)), |s| self.test_schema(s, &item))?;
            match_count += u64::from(is_match == Some(true));
            unknown_count += u64::from(is_match.is_none());
            let is_evaluated = is_match != Some(false) || evaluated.contains(&index);
            let subschema = prefix.and_then(|prefix| prefix.get(index)).or(rest);
            let subschema = subschema.or(unevaluated.filter(|_| !is_evaluated));
            if subschema.is_some() || is_evaluated {
                frame.evaluation.evaluated.push(index);
            }
            if let Some(subschema) = subschema {
                let child =
                    self.collect_violations(subschema, &item, Path::Item(&parent, index))?;
                frame.evaluation.violations.extend(child.violations);
            }
        }
        let get_limit = |keyword| schema.get(keyword).and_then(Value::as_u64);
        if contains.is_some()
            && (match_count + unknown_count < get_limit("minContains").unwrap_or(1)
                || get_limit("maxContains").is_some_and(|limit| match_count > limit))
        {
            self.add_violation(
                frame,
                None,
                format!("has {match_count} items that match contains"),
            )?;
        }
        Ok(())
    }
}

/// In a JSON Schema `\d` and `\w` are ASCII classes, which also keeps the automaton small.
fn compile_pattern(pattern: &str) -> Option<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return None;
    }
    let parts = pattern.split(r"\\");
    let parts = parts.map(|part| part.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]"));
    RegexBuilder::new(&parts.collect::<Vec<_>>().join(r"\\"))
        .size_limit(MAX_COMPILED_PATTERN_BYTES)
        .build()
        .ok()
}

/// A search takes at worst one step per byte and state, and counted repetition multiplies states.
fn estimate_byte_cost(pattern: &str) -> usize {
    let counts = pattern.split('{').skip(1).filter_map(|part| {
        part.split_once('}')?.0.split(',').filter_map(|count| count.parse::<usize>().ok()).max()
    });
    let repetition = counts.fold(1, |product: usize, count| product.saturating_mul(count.max(1)));
    PATTERN_BYTE_COST * (pattern.len().div_ceil(32).saturating_mul(repetition)).min(4096)
}

fn measure_size(value: &Value) -> usize {
    STEP_COST / 2
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(measure_size).sum(),
            Value::Object(members) => {
                members.iter().map(|(name, member)| name.len() + measure_size(member)).sum()
            }
            _ => 0,
        }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::check_schema;
    use crate::testing::to_json;

    fn find_message(schema: &Value, proposed: &Value, edited: &Value) -> Option<String> {
        check_schema(schema).unwrap();
        let violation = find_new_violation(schema, &to_json(proposed), &to_json(edited)).unwrap();
        violation.map(|violation| violation.to_string())
    }

    #[test]
    fn each_keyword_accepts_and_refuses() {
        let cases = json!([
            [{"type": ["integer", "null"]}, 5, 5.5],
            [{"type": "integer"}, "12345678901234567890", "5"],
            [{"maximum": "12345678901234567890"}, "12345678901234567890", "12345678901234567891"],
            [{"exclusiveMinimum": 0}, 0.1, 0],
            [{"multipleOf": 0.01}, 19.99, 19.995],
            [{"enum": ["a", {"b": 1}]}, {"b": 1}, "b"],
            [{"const": 1}, 1, true],
            [{"maxLength": 2}, "éé", "abc"],
            [{"pattern": r"^\w{1,100}-\d$"}, "a-1", "a-b"],
            [{"uniqueItems": true}, [1, 2], [1, 1]],
            [{"prefixItems": [{"type": "string"}], "items": false}, ["a"], ["a", 1]],
            [{"items": [true], "additionalItems": false}, [1], [1, 2]],
            [{"contains": {"const": 1}}, [2, 1], [2]],
            [{"required": ["a"]}, {"a": null}, {}],
            [{"patternProperties": {"^x": true}, "additionalProperties": false}, {"x1": 1}, {"y": 1}],
            [{"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}],
            [{"dependentRequired": {"a": ["b"]}}, {"b": 1}, {"a": 1}],
            [{"allOf": [{"properties": {"a": true}}], "unevaluatedProperties": false}, {"a": 1}, {"b": 1}],
            [{"oneOf": [{"minimum": 0}, {"maximum": 5}]}, 9, 3],
            [{"not": {"type": "string"}}, 1, "a"],
            [{"if": {"minimum": 5}, "then": {"multipleOf": 5}, "else": {"minimum": 0}}, 10, 11],
            [{"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]],
        ]);
        for case in cases.as_array().unwrap() {
            assert_eq!(find_message(&case[0], &case[2], &case[1]), None, "{case}");
            assert!(find_message(&case[0], &case[1], &case[2]).is_some(), "{case}");
        }
    }

    #[test]
    fn existing_violation_blocks_only_an_edit_of_its_value() {
        let line = json!({"type": "object", "properties": {"n": {"maximum": 9}}});
        let schema = json!({"items": {"anyOf": [{"type": "null"}, line]}});
        let proposed = json!([{"n": 1}, {"n": 50, "note": "a"}]);
        assert_eq!(find_message(&schema, &proposed, &json!([{"n": 50, "note": "b"}])), None);
        let message = find_message(&schema, &proposed, &json!([{"n": 40}]));
        assert_eq!(message.unwrap(), "/0/n must be at most 9");
    }

    #[test]
    fn pattern_with_look_ahead_refuses_nothing() {
        for schema in [json!({"pattern": "^(?!a)"}), json!({"not": {"pattern": "^(?!a)"}})] {
            assert_eq!(find_message(&schema, &json!("c"), &json!("b")), None);
        }
    }

    #[test]
    fn cyclic_and_exponential_schemas_exceed_the_budget() {
        let build_level = |level| {
            let next = json!({"$ref": format!("#/levels/{level}")});
            json!({"allOf": [next, next]})
        };
        let levels: Vec<_> = (1..=40).map(build_level).chain([json!(true)]).collect();
        for schema in [json!({"$ref": "#"}), json!({"$ref": "#/levels/0", "levels": levels})] {
            assert!(find_new_violation(&schema, &Json::NULL, &Json::EMPTY_OBJECT).is_err());
        }
    }
}
