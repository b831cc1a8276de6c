//! Checks that a schema is well formed, and that the validator can apply all of it.

use serde_json::Value;

const TYPE_NAMES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// Resolves a `$ref` that is a JSON Pointer into `root`. No other reference is followed.
pub(super) fn resolve_reference<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    let mut parts = reference.as_str()?.strip_prefix('#')?.split('%');
    let mut pointer = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        pointer.push(u8::from_str_radix(digits, 16).ok()?);
        pointer.extend(rest.bytes());
    }
    let target = root.pointer(str::from_utf8(&pointer).ok()?);
    target.filter(|target| target.is_object() || target.is_boolean())
}

pub(crate) fn check_schema(schema: &Value) -> Result<(), String> {
    check_subschema(schema, schema)
}

fn check_subschema(root: &Value, schema: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Bool(_) => return Ok(()),
        Value::Object(keywords) => keywords,
        _ => return Err("a schema must be an object or a boolean".into()),
    };
    for (keyword, argument) in keywords {
        if let Some(expected) = find_argument_error(root, keyword, argument) {
            return Err(format!("{keyword} must be {expected}"));
        }
        let check = |subschema| check_subschema(root, subschema);
        match (keyword.as_str(), argument) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(subschemas)) => {
                subschemas.iter().try_for_each(check)?
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(subschemas),
            ) => subschemas.values().try_for_each(check)?,
            ("dependencies", Value::Object(dependencies)) => {
                dependencies.values().filter(|entry| !entry.is_array()).try_for_each(check)?
            }
            ("items" | "additionalItems" | "contains" | "not" | "if" | "then" | "else", _)
            | ("additionalProperties" | "propertyNames", _)
            | ("unevaluatedProperties" | "unevaluatedItems", _) => check(argument)?,
            _ => {}
        }
    }
    Ok(())
}

/// Returns what `argument` must be, if it is not that.
fn find_argument_error(root: &Value, keyword: &str, argument: &Value) -> Option<&'static str> {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPE_NAMES.contains(&name));
    let is_array_of = |predicate: &dyn Fn(&Value) -> bool| {
        argument.as_array().is_some_and(|items| items.iter().all(predicate))
    };
    let (is_valid, expected) = match keyword {
        "type" => (
            is_type(argument) || is_array_of(&is_type),
            "null, boolean, integer, number, string, array or object, or an array of them",
        ),
        "$ref" => (
            resolve_reference(root, argument).is_some(),
            "a pointer to a part of this schema, such as #/$defs/line",
        ),
        "$dynamicRef" | "$recursiveRef" => (false, "replaced by $ref"),
        "required" => (is_array_of(&Value::is_string), "an array of strings"),
        "enum" => (argument.is_array(), "an array"),
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
            (argument.get(0).is_some(), "a non-empty array")
        }
        "properties" | "patternProperties" | "dependentSchemas" | "dependentRequired"
        | "dependencies" | "$defs" | "definitions" => (argument.is_object(), "an object"),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            (argument.is_number() || is_numeric_text(argument), "a number")
        }
        "multipleOf" => (argument.as_f64().is_some_and(|step| step > 0.0), "a positive number"),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => (argument.is_u64(), "a non-negative integer"),
        "pattern" => (argument.is_string(), "a string"),
        "uniqueItems" => (argument.is_boolean(), "a boolean"),
        _ => return None,
    };
    (!is_valid).then_some(expected)
}

fn is_numeric_text(argument: &Value) -> bool {
    argument.as_str().is_some_and(super::scalar::is_large_integer)
}
