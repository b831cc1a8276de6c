//! Property tests of the JSON writer, patch and diff against independent libraries.
//! `PROPTEST_CASES` sets the number of cases.
#![cfg(test)]

use chap_core::Json;
use chap_core::capability::{Secrets, redact_for_evidence, to_stable_text};
use chap_core::json::{Limits, Token, Tokens, apply_patch, diff};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

fn arb_string() -> impl Strategy<Value = String> {
    let edge_cases = prop::sample::select(
        &[
            "",
            "a",
            "b",
            "0",
            "-",
            "~",
            "/",
            "~1",
            "\"",
            "\\",
            "\0",
            "\x7f",
            "é",
            "\u{ffff}",
            "😀",
            "samestart",
            "the same sixteen bytes",
            "}],[{",
            "\\\\\\\"",
            "token",
            "token=x1",
            "[REDACTED:1]",
        ][..],
    );
    prop_oneof![4 => prop::collection::vec(edge_cases, 0..3).prop_map(|parts| parts.concat()), 1 => any::<String>()]
}

fn arb_value() -> impl Strategy<Value = Value> {
    let fraction = any::<f64>()
        .prop_filter("within the safe range", |number| number.abs() < MAX_SAFE_INTEGER as f64);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        (-2..3_i64).prop_map_into(),
        (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).prop_map_into(),
        fraction.prop_map_into(),
        arb_string().prop_map_into()
    ];
    leaf.prop_recursive(5, 48, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map_into(),
            prop::collection::vec((arb_string(), inner), 0..6).prop_map(Value::from_iter)
        ]
    })
}

fn arb_object() -> impl Strategy<Value = serde_json::Map<String, Value>> {
    prop::collection::vec((arb_string(), arb_value()), 0..6).prop_map(serde_json::Map::from_iter)
}

fn to_json(value: &impl serde::Serialize) -> Json {
    Json::parse(serde_json::to_string_pretty(value).unwrap(), Limits::NONE).unwrap()
}

fn to_value(json: &Json) -> Value {
    serde_json::from_str(json.as_str()).unwrap()
}

/// Builds the next value from `tokens`; `None` at the end of a container.
fn build_value(tokens: &mut Tokens) -> Option<Value> {
    Some(match tokens.next().unwrap() {
        Token::End => return None,
        Token::Null => Value::Null,
        Token::Boolean(flag) => flag.into(),
        Token::Integer(number) => number.into(),
        Token::Fraction(number) => number.into(),
        Token::Text(text) => text.into(),
        Token::BeginArray => std::iter::from_fn(|| build_value(tokens)).collect(),
        Token::BeginObject => std::iter::from_fn(|| {
            Some((build_value(tokens)?.as_str()?.to_owned(), build_value(tokens)?))
        })
        .collect(),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8785), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn canonical_form_matches_independent_writer(input in arb_value()) {
        let expected = serde_json_canonicalizer::to_string(&input).unwrap();
        prop_assert_eq!(to_json(&input).to_string(), expected.clone());
        prop_assert_eq!(Json::from_value(&input).unwrap().to_string(), expected);
    }

    #[test]
    fn canonical_form_is_independent_of_key_order(members in prop::collection::btree_map(arb_string(), arb_value(), 0..12).prop_map(Vec::from_iter).prop_shuffle()) {
        let actual = Json::object(members.iter().map(|(key, value)| (key, value))).unwrap();
        prop_assert_eq!(&actual, &to_json(&Value::from_iter(members.clone())));
        for (key, member) in &members {
            prop_assert_eq!(actual.get(key), Some(to_json(member)));
        }
    }

    /// Varies the offset of backslash runs and brackets within the SIMD blocks.
    #[test]
    fn items_splits_array_at_any_block_offset(padding in 0..130_usize, texts in prop::collection::vec(r#"[\\"\[\]{},a]{0,150}"#, 0..4), rest in prop::collection::vec(arb_value(), 0..4)) {
        let items = [vec![serde_json::json!(["a".repeat(padding), texts])], rest].concat();
        prop_assert_eq!(to_json(&items).items().collect::<Vec<_>>(), items.iter().map(to_json).collect::<Vec<_>>());
    }

    #[test]
    fn members_of_array_is_empty_and_fused(items in prop::collection::vec(arb_object(), 0..3)) {
        let list = to_json(&items);
        let mut members = list.members();
        prop_assert!((0..4).all(|_| members.next().is_none()));
    }

    #[test]
    fn with_member_and_merge_match_map_operations(base in arb_object(), overlay in arb_object(), key in arb_string(), member in arb_value()) {
        let mut expected = base.clone();
        expected.extend(overlay.clone());
        let merged = to_json(&base).merge(&to_json(&overlay)).unwrap();
        prop_assert_eq!(&merged, &to_json(&expected));
        expected.insert(key.clone(), member.clone());
        let set = merged.with_member(&key, Some(&to_json(&member))).unwrap();
        prop_assert_eq!(&set, &to_json(&expected));
        expected.remove(&key);
        prop_assert_eq!(set.with_member(&key, None).unwrap(), to_json(&expected));
    }

    #[test]
    fn resolve_references_replaces_only_references(mut params in arb_object(), names in prop::collection::btree_set(arb_string(), 0..4), result in arb_value()) {
        let call = |params: &_| Json::from_call("task.create", &to_json(params)).unwrap();
        let mut expected = params.clone();
        for name in names.iter().map(|name| format!("{name}_id")) {
            params.insert(name.clone(), serde_json::json!({ "$ref": "0.made" }));
            expected.insert(name, result.clone());
        }
        let previous_results = [to_json(&serde_json::json!({ "made": result }))];
        prop_assert_eq!(chap_core::resolve_references(&call(&params), &previous_results).unwrap(), call(&expected));
    }

    #[test]
    fn check_limits_matches_parse_depth_limit(input in arb_value(), depth in 1..6_usize) {
        let (input, limits) = (to_json(&input), Limits { depth, ..Limits::NONE });
        prop_assert_eq!(input.clone().check_limits(limits), Json::parse(input.as_str(), limits));
    }

    #[test]
    fn tokens_match_independent_parser(input in arb_value()) {
        let input = to_json(&input);
        prop_assert_eq!(build_value(&mut input.tokens()), Some(to_value(&input)));
    }

    #[test]
    fn parse_error_has_path_of_invalid_value(ancestors in prop::collection::vec((prop::option::of(arb_string()), prop::collection::vec(arb_value(), 0..3)), 0..4), is_duplicate: bool) {
        let invalid_text = if is_duplicate { r#"{"k":[1,2],"k":3}"# } else { "1e999" };
        let (mut text, mut path) = (invalid_text.to_owned(), String::new());
        for (key, mut before) in ancestors {
            let token = key.as_ref().map_or(before.len().to_string(), |key| key.replace('~', "~0").replace('/', "~1"));
            path = format!("/{token}{path}");
            text = match key {
                Some(key) => format!(r#"{{"another key":{},{}:{text}}}"#, Value::from(before), Value::from(key)),
                None => format!("[{}{text}]", before.drain(..).map(|item| item.to_string() + ",").collect::<String>()),
            };
        }
        let error = Json::parse(text, Limits::NONE).unwrap_err();
        prop_assert_eq!(error.path(), path);
    }

    #[test]
    fn diff_and_apply_patch_round_trip(before in arb_value(), after in arb_value()) {
        let (before, after) = (to_json(&before), to_json(&after));
        let patch = diff(&before, &after).unwrap();
        prop_assert_eq!(&apply_patch(&before, &patch, usize::MAX).unwrap(), &after);
        let mut library_result = to_value(&before);
        json_patch::patch(&mut library_result, &serde_json::from_str::<json_patch::Patch>(patch.as_str()).unwrap()).unwrap();
        prop_assert_eq!(to_json(&library_result), after);
    }

    #[test]
    fn apply_patch_accepts_independent_diff(before in arb_value(), after in arb_value()) {
        let (before, after) = (to_json(&before), to_json(&after));
        let patch = to_json(&json_patch::diff(&to_value(&before), &to_value(&after)));
        prop_assert_eq!(apply_patch(&before, &patch, usize::MAX).unwrap(), after);
    }

    #[test]
    fn stable_text_of_evidence_round_trips(input in arb_value()) {
        let evidence = redact_for_evidence(&to_json(&input)).unwrap();
        let text = to_stable_text(&evidence).unwrap();
        prop_assert!(text.is_ascii());
        prop_assert_eq!(Json::parse(text, Limits::NONE).unwrap(), evidence);
    }

    #[test]
    fn extract_and_restore_secrets_round_trip(input in arb_value()) {
        let (redacted, secrets) = Secrets::extract(&to_json(&input)).unwrap();
        prop_assert_eq!(secrets.restore(&redacted).unwrap(), to_json(&input));
    }
}
