//! Fuzzes this project's parsers with mutations of valid input. `PROPTEST_CASES` sets the case
//! count.
#![cfg(test)]

use std::sync::LazyLock;

use chap_core::json::Limits;
use chap_core::methods::SignedHead;
use chap_core::proof::Checkpoint;
use chap_core::{Entry, Json, Options, object};
use chap_runtime::agent_hooks::{AgentHook, CodingAgent, HookInput};
use chap_runtime::audit::ExportReader;
use chap_runtime::audit::export::export_log;
use chap_runtime::audit::verify::{VerifyOptions, verify_text};
use chap_runtime::capability::{EvidenceLog, PolicySet};
use chap_runtime::{Gate, GateOptions, LocalClient, ReviewOptions, Session};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const DOCUMENT: &str = r#"{"b": [1, -0.5e-3, true, null, "a\u00e9\ud83d\ude00\n"], "a": {"é": {}, "": [[]]}, "aa": 9007199254740991}"#;
const HOOK_INPUT: &str = r#"{"session_id":"s","cwd":"/p","tool_name":"Bash","tool_use_id":"t","tool_input":{"command":"TOKEN=abc ls \ud83d","n":1.5},"tool_response":{"stdout":"é","exit_code":0}}"#;

struct Sample {
    export: Vec<u8>,
    bundle: Vec<u8>,
    head: SignedHead,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let client = LocalClient::in_memory(Options {
        deterministic_ids: true,
        deterministic_clock: true,
        ..Options::default()
    });
    let options = GateOptions {
        workspace: "w".into(),
        agent: "agent:a".into(),
        reviewers: Some(vec!["human:h".into()]),
        signing_key: None,
    };
    let task_id = Gate::open(client.clone(), options)
        .unwrap()
        .request(&object! { "amount": 5 }.unwrap(), &ReviewOptions::from_kind("k"))
        .unwrap();
    let (reviewer_session, mut lines) = (Session::new(client, "w", "human:h"), Vec::new());
    reviewer_session.call::<Json>("decide.approve", object! { "task_id": task_id }).unwrap();
    export_log(&reviewer_session, &mut lines, &mut |_, _| ()).unwrap();
    let bundle: Json =
        reviewer_session.call("audit.prove", object! { "task_id": task_id }).unwrap();
    Sample {
        export: lines,
        bundle: bundle.to_string().into(),
        head: reviewer_session.call("audit.checkpoint", Ok(Json::EMPTY_OBJECT)).unwrap(),
    }
});

fn mutate_input(seed: impl Into<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let tokens = [
        "",
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\n",
        "\r",
        "\n\n",
        " ",
        "0",
        "9",
        "-",
        "e9",
        ".",
        "null",
        "\\ud800",
        "\\u0000",
        "é",
        "\u{feff}",
        "18446744073709551616",
    ];
    let insertion = prop_oneof![3 => select(tokens.to_vec()).prop_map(Vec::from), 1 => prop::collection::vec(any::<u8>(), 1..3)];
    let seed = seed.into();
    prop::collection::vec(
        (any::<Index>(), select(&[0, 0, 1, 1, 2, 9, 300][..]), insertion, any::<Option<Index>>()),
        1..4,
    )
    .prop_map(move |edits| {
        edits.into_iter().fold(seed.clone(), |mut bytes, (index, length, insertion, copied)| {
            let offset = index.index(bytes.len() + 1);
            let copy = copied.filter(|_| length > 2).map(|from| {
                seed.iter().skip(from.index(seed.len())).take(length).copied().collect()
            });
            bytes.splice(offset..(offset + length).min(bytes.len()), copy.unwrap_or(insertion));
            bytes
        })
    })
}

fn build_pinned_options() -> VerifyOptions {
    VerifyOptions { keys: vec![SAMPLE.head.verifier_key.clone()], ..VerifyOptions::default() }
}

fn parse_entries(export: &[u8]) -> Vec<Entry> {
    let mut reader = ExportReader::new(export);
    std::iter::from_fn(|| reader.next_entry().unwrap()).collect()
}

#[test]
fn unmodified_samples_verify() {
    for sample in [&SAMPLE.export, &SAMPLE.bundle] {
        assert!(verify_text(&sample[..], &build_pinned_options()).unwrap().ok);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6962), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn accepted_text_is_valid_json_and_canonicalisation_is_idempotent(text in mutate_input(DOCUMENT)) {
        if let Ok(canonical) = Json::parse(&text, Limits::CALL) {
            let reference_value: serde_json::Value = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).unwrap();
            prop_assert_eq!(&Json::from_value(&reference_value).unwrap(), &canonical);
            prop_assert_eq!(Json::parse(canonical.as_str(), Limits::CALL).unwrap(), canonical);
        }
    }

    #[test]
    fn checkpoint_with_valid_signature_has_original_size_and_root(text in mutate_input(SAMPLE.head.checkpoint.to_string())) {
        let parsed = String::from_utf8_lossy(&text).parse::<Checkpoint>();
        if let Some(signed) = parsed.ok().filter(|parsed| matches!(parsed.note.verify_signature(&SAMPLE.head.verifier_key), Ok(Some(_)))) {
            prop_assert_eq!((signed.size, signed.root), (SAMPLE.head.size, SAMPLE.head.root));
        }
    }

    #[test]
    fn verified_export_has_original_entries(text in mutate_input(SAMPLE.export.clone())) {
        if verify_text(&text[..], &build_pinned_options()).is_ok_and(|report| report.ok) {
            prop_assert_eq!(parse_entries(&text), parse_entries(&SAMPLE.export));
        }
    }

    #[test]
    fn verified_bundle_has_only_original_entries(text in mutate_input(SAMPLE.bundle.clone())) {
        if verify_text(&text[..], &build_pinned_options()).is_ok() {
            let (bundle, log) = (ExportReader::new(&text[..]).read_bundle().unwrap().unwrap(), parse_entries(&SAMPLE.export));
            prop_assert!(bundle.entries.iter().all(|included| log.contains(&included.entry)));
        }
    }

    #[test]
    fn hook_decision_is_logged(text in mutate_input(HOOK_INPUT)) {
        let Ok(input) = HookInput::parse(&text) else { return Ok(()) };
        let evidence = EvidenceLog::open(LocalClient::in_memory(Options::default()), None, "host").unwrap();
        let hook = AgentHook { agent: CodingAgent::ClaudeCode, evidence: evidence.clone(), input };
        let decision = hook.handle_before_tool(&PolicySet::default(), || unreachable!("no rule requires approval"), Default::default());
        prop_assert_eq!(hook.handle_after_tool().is_ok(), decision.is_ok());
        let logged: chap_core::methods::SessionPage = evidence.0.call("evidence.sessions", Ok(Json::EMPTY_OBJECT)).unwrap();
        prop_assert_eq!(logged.sessions.iter().map(|session| session.requested_count).sum::<u64>(), u64::from(decision.is_ok()));
    }
}
