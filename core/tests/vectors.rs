//! Other projects' test vectors, read from `../shared/vectors` beside the checkout.
#![cfg(test)]

use std::path::Path;

use chap_core::Json;
use chap_core::capability::{
    check_bundle, compute_action_digest, compute_content_hash, to_stable_text,
};
use chap_core::json::{JsonErrorKind, Limits, apply_patch};
use serde_json::Value;

/// Reads a vector file. If it is missing, the test is reported as skipped, or fails when `CI` is
/// set.
macro_rules! read_vector {
    ($($path:tt)*) => {
        match std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/vectors").join(format!($($path)*))) {
            Ok(text) => text,
            Err(error) => {
                assert!(std::env::var_os("CI").is_none(), "the vectors are missing: {error}");
                use std::io::Write;
                return writeln!(std::io::stderr(), "SKIPPED: ../shared/vectors is missing").unwrap();
            }
        }
    };
}

fn parse_value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn to_json(value: &Value) -> Json {
    Json::parse(value.to_string(), Limits::NONE).unwrap()
}

fn get_cases(list: &Value) -> &[Value] {
    let cases = list.as_array().unwrap();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn canonical_form_matches_rfc_8785_vectors() {
    for name in ["arrays", "french", "structures", "unicode", "weird"] {
        let actual = Json::parse(read_vector!("jcs/input/{name}.json"), Limits::CALL).unwrap();
        assert_eq!(actual.as_str(), read_vector!("jcs/output/{name}.json"), "{name}");
    }
}

#[test]
fn values_vector_matches_except_for_out_of_range_1e30() {
    let input = read_vector!("jcs/input/values.json");
    assert_eq!(
        *Json::parse(&input, Limits::CALL).unwrap_err().kind(),
        JsonErrorKind::NumberOutOfRange
    );
    let actual = Json::parse(input.replace("1E30", "0"), Limits::CALL).unwrap();
    assert_eq!(actual.as_str(), read_vector!("jcs/output/values.json").replace("1e+30", "0"));
}

#[test]
fn integers_only_matches_chap_number_vectors() {
    let vectors = parse_value(&read_vector!("chap/canonical-number-vectors.json"));
    let limits = Limits { integers_only: true, ..Limits::CALL };
    for case in get_cases(&vectors["accept"]) {
        assert_eq!(
            Json::parse(case["value"].to_string(), limits).unwrap().as_str(),
            case["canonical"]
        );
    }
    for case in get_cases(&vectors["reject"]) {
        let text = case["json"].as_str().unwrap();
        let kind = Json::parse(text, limits).unwrap_err().kind().clone();
        // Without `integers_only`, only the vectors with a fraction are accepted.
        assert_eq!(
            Json::parse(text, Limits::CALL).is_ok(),
            kind == JsonErrorKind::Fraction,
            "{case}"
        );
    }
}

fn apply_case_patch(case: &Value) -> Option<Json> {
    apply_patch(&to_json(&case["doc"]), &to_json(&case["patch"]), Limits::CALL.bytes).ok()
}

#[test]
fn apply_patch_matches_chap_vectors() {
    let vectors = parse_value(&read_vector!("chap/json-patch-vectors.json"));
    for case in get_cases(&vectors["accept"]) {
        assert_eq!(apply_case_patch(case), Some(to_json(&case["expected"])), "{case}");
    }
    for case in get_cases(&vectors["reject"]) {
        assert_eq!(apply_case_patch(case), None, "{case}");
    }
}

#[test]
fn apply_patch_matches_json_patch_suite() {
    for name in ["tests", "spec_tests"] {
        for case in get_cases(&parse_value(&read_vector!("json-patch/{name}.json")))
            .iter()
            .filter(|case| case["disabled"] != true)
        {
            assert_eq!(apply_case_patch(case), case.get("expected").map(to_json), "{case}");
        }
    }
}

#[test]
fn stable_text_matches_chp_vectors() {
    for case in get_cases(&parse_value(&read_vector!("chp/canon/cases.json"))["cases"]) {
        assert_eq!(
            to_stable_text(&to_json(&case["input"])).unwrap(),
            case["expected_canon"],
            "{case}"
        );
    }
    for case in get_cases(&parse_value(&read_vector!("chp/canon/cases-jcs.json"))["cases"]) {
        assert_eq!(to_json(&case["input"]).as_str(), case["expected_canon"], "{case}");
    }
}

#[test]
fn content_hash_matches_vectors_of_both_schemes() {
    let (first, expected) = (
        parse_value(&read_vector!("chp/event.json")),
        parse_value(&read_vector!("chp/expected.json")),
    );
    assert_eq!(
        compute_content_hash(&to_json(&first["event"]), None).unwrap(),
        expected["event_content_hash"]
    );
    let mut second = parse_value(&read_vector!("chp/event-hash-v2.json"));
    assert_eq!(
        compute_content_hash(&to_json(&second["event"]), None).unwrap(),
        second["content_hash"]
    );
    second["event"]["payload"]["note"] = "changed".into();
    assert!(
        compute_content_hash(&to_json(&second["event"]), None).unwrap_err().contains("commitment")
    );
}

#[test]
fn action_digest_matches_vector() {
    let vector = parse_value(&read_vector!("chp/digests.json"));
    let (action, capability) =
        (&vector["action_document"], &vector["action_document"]["capability"]);
    let digest = compute_action_digest(
        capability["id"].as_str().unwrap(),
        capability["version"].as_str(),
        &to_json(&action["principal"]),
        &to_json(&action["input"]),
    );
    assert_eq!(digest.unwrap().to_string(), vector["action_digest"]);
}

#[test]
fn sample_bundle_verifies_and_truncated_bundle_fails() {
    let mut bundle = parse_value(&read_vector!("chp/governance-bundle.json"));
    assert_eq!(check_bundle(&to_json(&bundle)), Ok(get_cases(&bundle["events"]).len() as u64));
    while bundle["events"].as_array_mut().unwrap().pop().is_some() {
        assert!(check_bundle(&to_json(&bundle)).is_err());
    }
}
