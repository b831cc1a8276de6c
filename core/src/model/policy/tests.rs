use serde_json::{Value, json};

use super::*;
use crate::testing::{ADMIN, ANA, BEN, TestWorkspace, to_json};

fn parse_rules(rules: Value) -> Policy {
    serde_json::from_value(json!({"rules": rules})).unwrap()
}

fn set_policy(workspace: &TestWorkspace, policy: Value) -> Result<Value, String> {
    let result = workspace.try_call(ADMIN, "workspace.set_policy", json!({"policy": policy}));
    result.map_err(|error| error.to_string())
}

#[test]
fn match_includes_unknown_rules_up_to_the_first_true_rule() {
    let policy = parse_rules(json!([
        {"when": "artefact.absent < 1"}, {"when": "artefact.amount < 1"}, {"kind": "mail"},
        {"kind": "Über*", "when": "artefact.amount > 1"}, {},
    ]));
    let matched = policy.match_rules("üBERWEISUNG", "", &to_json(&json!({"amount": "2"})));
    assert_eq!((matched.rule_indexes, matched.has_true_rule), (vec![0, 3], true));
    let [unknown] = &matched.unknown_conditions[..] else { panic!() };
    assert_eq!((unknown.rule, unknown.cause.as_str()), (0, "artefact.absent is missing"));
}

#[test]
fn rules_share_one_budget() {
    let expensive = json!({"when": "artefact.exists(a, artefact.exists(b, a + b < 0))"});
    let policy = parse_rules(json!([expensive, expensive, {}]));
    let matched = policy.match_rules("pay", "", &to_json(&json!(vec![1; 400])));
    assert_eq!((matched.rule_indexes, matched.cost), (vec![1, 2], MAX_MATCH_COST));
}

#[test]
fn unreachable_rule_is_refused_and_reachable_rule_is_accepted() {
    let workspace = TestWorkspace::new();
    let check_pair = |earlier: Value, later: Value, is_reachable: bool| {
        let policy = json!({"rules": [{"kind": "other"}, earlier, later]});
        match set_policy(&workspace, policy.clone()) {
            Ok(_) => assert!(is_reachable, "{policy}"),
            Err(message) => assert!(
                !is_reachable && message.contains("rules[2]") && message.contains("rules[1]"),
                "{policy}: {message}"
            ),
        }
    };
    check_pair(json!({}), json!({"kind": "pay", "when": "artefact.a"}), false);
    check_pair(json!({"kind": "*"}), json!({}), false);
    check_pair(json!({"when": "1 < 2"}), json!({}), false);
    check_pair(json!({"kind": "pay"}), json!({}), true);
    check_pair(json!({"when": "artefact.a || !artefact.a"}), json!({}), true);
    for (earlier, later, is_reachable) in [
        ("pay", "PAY", false),
        ("mail.*", "mail.send", false),
        ("mail.*", "mail.[ab]?*", false),
        ("{pay,mail}*", "{mail,payment}", false),
        ("p?y", "p?y", false),
        ("p?y", "pay", false),
        ("p?y", "p*y", true),
        ("p[!x]y", "p?y", true),
        ("mail.send", "mail.*", true),
        ("pay", "{pay,mail}", true),
        ("a/*/b", "a/**/b", true),
    ] {
        check_pair(json!({"kind": earlier}), json!({"kind": later}), is_reachable);
    }
    for (earlier, later, is_reachable) in [
        ("artefact.a > 100", "artefact.a>100", false),
        ("artefact.a > 100", "10000 <= artefact.a && artefact.b", false),
        ("artefact.a < 5 || artefact.b", "artefact.a < 4.5", false),
        ("artefact.a > 100", "artefact.a >= 100", true),
        ("artefact.a > 10000", "artefact.a > 100", true),
        ("artefact.a > 100", "artefact.b > 1000", true),
        ("artefact.a > 100", "artefact.a < 1000", true),
        ("artefact.a > 1 && artefact.b", "artefact.a > 1", true),
        ("artefact.a > 1", "artefact.a > 1 || artefact.b", true),
    ] {
        check_pair(json!({"when": earlier}), json!({"when": later}), is_reachable);
    }
}

#[test]
fn set_policy_reports_people_who_are_not_members() {
    let workspace = TestWorkspace::new();
    let rules = json!([{"reviewers": ["group:desk", "human:dee", "human:eve"]}]);
    let groups = json!({"desk": [ANA, "human:eve", "idp:finance"]});
    let result = set_policy(&workspace, json!({"groups": groups, "rules": rules})).unwrap();
    assert_eq!(result["non_members"], json!(["human:dee", "human:eve"]));
    let result = set_policy(&workspace, json!({"rules": [{"reviewers": [BEN]}]})).unwrap();
    assert_eq!(result.get("non_members"), None);
}

#[test]
fn first_rules_version_keeps_its_validation() {
    let workspace = TestWorkspace::under_first_rules();
    let rules = json!([{"reviewers": ["human:dee"]}, {"when": "artefact.a.unknown()"}]);
    let result = set_policy(&workspace, json!({"rules": rules})).unwrap();
    assert_eq!(result, json!({"policy": {"groups": {}, "rules": rules}}));
    assert!(set_policy(&workspace, json!({"max_open_reviews": 5})).is_err());
}

#[test]
fn large_group_expands_in_order_without_duplicates() {
    let people: Vec<Text> = (0..10_000).map(|index| format!("human:{index}").into()).collect();
    let groups = [("all".into(), people.clone())].into();
    let mut policy = Policy { groups, ..Policy::default() };
    let reviewers = ["group:all", "human:7", "group:all"].map(Text::from);
    assert_eq!(policy.expand_groups(&reviewers).unwrap(), people);
    assert!(policy.remove_member("human:7") && !policy.remove_member("human:7"));
}
