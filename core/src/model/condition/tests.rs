use std::time::Instant;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::*;
use crate::testing::to_json;

const UNKNOWN: Option<bool> = None;

fn evaluate_with_cost(source: &str, artefact: &Json) -> (Result<bool, Text>, u64) {
    let condition: Condition = source.parse().unwrap();
    let scope = ConditionScope::new("Mail.Send", "agent:payer", artefact);
    (condition.evaluate(&scope), scope.get_cost())
}

#[track_caller]
fn assert_results(artefact: &Value, cases: &[(&str, Option<bool>)]) {
    let artefact = to_json(artefact);
    for (source, expected) in cases {
        let result = evaluate_with_cost(source, &artefact).0;
        assert_eq!(result.clone().ok(), *expected, "{source}: {result:?}");
    }
}

#[test]
fn numbers_and_decimal_strings_are_exact() {
    let artefact = json!({
        "tenth": 0.1, "price": "19.90", "same": "19.9", "mole": "6.02e+23", "tiny": 1e-7,
        "big": "123456789012345678901234567890", "account": "007", "ids": [1, "2.50", 3.5],
    });
    let true_conditions = [
        "artefact.tenth + 0.2 == 0.3",
        "artefact.price * 3 == 59.7 && artefact.price - 20 == -0.1",
        "artefact.price + artefact.same == 39.8 && artefact.price == artefact.same",
        "artefact.price < '100' && -artefact.price < 0",
        "artefact.big + 1 == '123456789012345678901234567891' && artefact.big % 10 == 0",
        "artefact.big / 7 * 7 == artefact.big && artefact.big > 9223372036854775807",
        "double(artefact.mole) == '602000000000000000000000' && artefact.tiny * 10000000 == 1",
        "7 / 2 == 3.5 && 1 / 3 * 3 == 1 && int(7 / 2) == 3 && int(-3.9) == -3 && 1 / -2 < 0",
        "9223372036854775807 + 1 > 9223372036854775807 && -7 % 2 == -1",
        "2.5 in artefact.ids && '1.0' in artefact.ids && !(2 in artefact.ids)",
        "artefact.account == 7 && artefact.account == '007' && artefact.account != '8'",
        "string(artefact.account) != '7' && string(artefact.account) + '1' == '0071'",
        "'id-' + artefact.account == 'id-007' && string(-1 / 8) == '-0.125'",
        "double(artefact.price) == 19.9 && double('1E+3') == 1000",
        "'2027-01-05' < '2027-02-01' && 5 != 'unlimited'",
    ];
    assert_results(&artefact, &true_conditions.map(|source| (source, Some(true))));
    let float = Json::from_canonical("6.02e+23");
    assert_eq!(evaluate_with_cost("artefact - 1 < 6.02e23", &float).0, Ok(true));
}

#[test]
fn ambiguous_or_unrelated_operands_are_unknown() {
    for amount in ["NaN", "Infinity", "1E+3", "1,000", "+5", " 5", "5.", ".5"] {
        let sources = [
            "artefact < 100",
            "artefact < '100'",
            "artefact != 100",
            "artefact + '1' < 100",
            "artefact in [1, 2]",
            "artefact in [1, 2, 3, 4, 5, 6, 7, 8, 9]",
            "[artefact, 1].distinct().size() == 2",
        ];
        assert_results(&json!(amount), &sources.map(|source| (source, UNKNOWN)));
    }
    for amount in [json!(null), json!(true), json!([1]), json!({}), json!(""), json!("five")] {
        assert_results(&amount, &[("artefact < 100", UNKNOWN), ("artefact + 1 > 0", UNKNOWN)]);
    }
    let sources = [
        "artefact == '7'",
        "artefact + '1' == '0071'",
        "artefact in ['7']",
        "['7', artefact].distinct().size() == 2",
        "['7', 'a', 'b', 'c', 'd', 'e', 'f', 'g', artefact].distinct().size() == 9",
        "'-' + artefact < 0",
        "artefact / 0 > 1",
        "double('NaN') > 1.0",
    ];
    assert_results(&json!("007"), &sources.map(|source| (source, UNKNOWN)));
}

#[test]
fn logic_is_commutative() {
    assert_results(
        &json!({"lines": [{}, {"price": 9}]}),
        &[
            ("artefact.x || true", Some(true)),
            ("artefact.x && false", Some(false)),
            ("false || artefact.x", UNKNOWN),
            ("artefact.x && true", UNKNOWN),
            ("!artefact.x", UNKNOWN),
            ("artefact.lines", UNKNOWN),
            ("artefact.lines.exists(line, line.price > 5)", Some(true)),
            ("artefact.lines.exists(line, line.price > 10)", UNKNOWN),
            ("artefact.lines.all(line, line.price > 10)", Some(false)),
            ("artefact.lines.all(line, line.price > 5)", UNKNOWN),
            ("artefact.lines.exists_one(line, line.price > 5)", UNKNOWN),
        ],
    );
}

#[test]
fn kind_variable_ignores_case() {
    let sources = [
        "kind == 'mail.SEND'",
        "kind in ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'mail.send']",
        "kind.startsWith('MAIL.') && kind.endsWith('send') && kind.contains('L.s')",
        "kind.matches('^mail[.]send$')",
        "{'mail.send': 5}[kind] == 5",
        "string(kind) != 'mail.send'",
    ];
    assert_results(&json!({}), &sources.map(|source| (source, Some(true))));
}

#[test]
fn cause_names_the_path_and_no_value() {
    let artefact = to_json(&json!({"amount": "secret", "lines": [{"secret": 1}]}));
    for (source, expected) in [
        ("artefact.total > 1", "artefact.total is missing"),
        ("artefact.amount > 1", "artefact.amount: a string is not a plain decimal number"),
        ("artefact.lines > 1", "artefact.lines: incompatible types list and int"),
        ("artefact.lines.all(line, line.price > 1)", "artefact.lines[*].price is missing"),
        ("artefact[artefact.amount]", "artefact[artefact.amount] is missing"),
    ] {
        assert_eq!(evaluate_with_cost(source, &artefact).0, Err(expected.into()));
    }
}

#[test]
fn mistakes_are_explained_in_one_line() {
    for (source, position, hint) in [
        ("artefact.amount > 10,000", "column 21", "10000"),
        ("artefact.amount > 10_000", "column 21", "10000"),
        ("(artefact.amount > 10,000)", "column 22", "10000"),
        ("artefact.amount > $100", "column 19", "currency"),
        ("artefact.to = 'a and b'", "column 13", "=="),
        ("artefact.to === 'a'", "column 13", "=="),
        ("artefact.a => 1", "column 12", ">="),
        ("artefact.a in [1,200] and artefact.b", "column 23", "&&"),
        ("artefact.a == 'é' OR artefact.b", "column 19", "||"),
        ("artefact.a &&\n  artefact.b & true", "line 2, column 14", "&&"),
        ("not artefact.a", "column 1", "use !"),
        ("artefact.a not in [1]", "column 12", "!(item in list)"),
        ("artefact.a == “x”", "column 15", "straight quotes"),
        ("artefact.a == 'x", "column 15", "closing quote"),
        ("artefact.a > 100000000000000000000", "column 14", "as a string"),
        ("artefact.a >", "column 13", "unexpected end"),
        ("artefact.amount > 1 && amount > 1", "column 24", "amount is not defined"),
        ("artefact.a == True", "column 15", "true or false"),
        ("artefact.a && len(artefact.b) > 1", "column 15", "size()"),
        ("artefact.a.any(x, x > 1)", "column 12", "exists"),
        ("artefact.a.matches('(')", "column 12", "regular expression"),
    ] {
        let message = source.parse().and_then(|parsed: Condition| parsed.validate()).unwrap_err();
        let is_explained = message.contains(&format!("at {position}:")) && message.contains(hint);
        assert!(is_explained && !message.contains('\n'), "{source}: {message}");
    }
}

#[test]
fn condition_of_another_type_is_refused() {
    for source in ["1 + 1", "kind", "artefact.a + 1", "artefact.a.size()", "artefact.a.map(x, x)"] {
        let condition: Condition = source.parse().unwrap();
        assert_eq!(condition.validate(), Err("must be true or false".into()), "{source}");
    }
}

#[test]
fn membership_and_duplicate_checks_are_linear() {
    let numbers: Vec<_> = (0..50_000).collect();
    let names: Vec<_> = (0..36_000).map(|index| format!("s{index:04}")).collect();
    for list in [json!(numbers), json!(names)] {
        let source = "artefact.lines.exists(x, !(x in artefact.list))";
        let mut artefact = json!({"lines": list, "list": list});
        assert_results(&artefact, &[(source, Some(false))]);
        artefact["list"].as_array_mut().unwrap().pop();
        assert_results(&artefact, &[(source, Some(true))]);
    }
    let build_line = |index| json!({"sku": format!("sku-{index}"), "price": "19.90", "count": 2});
    let mut lines: Vec<_> = (0..10_000).map(build_line).collect();
    let sources = [
        "artefact.map(line, line.sku).distinct().size() < artefact.size()",
        "artefact.distinct().size() < artefact.size()",
    ];
    assert_results(&json!(lines), &sources.map(|source| (source, Some(false))));
    let hoisted = "artefact.all(line, line.sku in artefact.map(other, other.sku))";
    assert_results(&json!(lines), &[(hoisted, Some(true))]);
    let quadratic = "artefact.exists(a, artefact.filter(b, a.sku == b.sku).size() > 1)";
    assert_results(&json!(lines[..450]), &[(quadratic, Some(false))]);
    lines.push(build_line(77));
    assert_results(&json!(lines), &sources.map(|source| (source, Some(true))));
}

#[test]
fn a_large_field_does_not_prevent_evaluation() {
    let diff = "+ one line of a long diff, 32 B\n".repeat(500_000);
    assert_results(
        &json!({"arguments": {"amount": 5, "diff": diff}}),
        &[
            ("artefact.arguments.amount < 100", Some(true)),
            ("artefact.arguments.diff.contains('DROP')", Some(false)),
        ],
    );
}

/// Run with `--nocapture` to compare each workload's duration with the budget.
#[test]
fn every_expensive_operation_exceeds_the_budget() {
    let noise: String = (0..1_u64 << 18)
        .map(|index| if index.pow(3) % 1_000_003 % 2 == 0 { 'a' } else { 'b' })
        .collect();
    let artefact = to_json(&json!({
        "list": (0..20_000).collect::<Vec<_>>(), "text": "a".repeat(1 << 20), "noise": noise,
        "digits": "7".repeat(3000), "patterns": (0..999).map(|n| format!(r"\w{n}")).collect::<Vec<_>>(),
    }));
    for predicate in [
        "artefact.list.exists(y, y + x < 0)",
        "artefact.list.exists(y, y == -1 && x == 0)",
        "artefact.list.exists(y, x / 7 + y / 0.3 < 0)",
        "artefact.list.map(y, [x, y]).size() == 0",
        "(artefact.list + [x]).size() == 0",
        "[artefact.list, x] == [artefact.list, -1]",
        "[artefact.list, [x]].distinct().size() == 0",
        "(artefact.text + string(x)).size() == 0",
        "artefact.text.contains('aaaaaaaaaaaaaaaab' + string(x))",
        "(x >= 0 ? artefact.text : '').matches('b$')",
        "(x >= 0 ? artefact.noise : '').matches('a[ab]{30}c')",
        "artefact.patterns.exists(pattern, ('!' + string(x)).matches('!!' + pattern))",
        "(artefact.digits + x) * artefact.digits < 0",
        "(artefact.digits + x) / (artefact.digits * 3 + 1) < 0",
        "string(artefact.digits + x) == ''",
    ] {
        let start = Instant::now();
        let source = format!("artefact.list.exists(x, {predicate})");
        let (result, cost) = evaluate_with_cost(&source, &artefact);
        println!("{:>6.1?} {predicate}", start.elapsed());
        assert!(result.is_err_and(|cause| cause.contains("budget")), "{predicate}");
        assert_eq!(cost, MAX_MATCH_COST);
    }
}

/// A change to any of these costs needs a new rules version.
#[test]
fn costs_are_pinned() {
    let artefact = to_json(&json!({"amount": "19.90", "to": "a@b.org", "list": [1, 2.5, "x"]}));
    let sources = [
        "artefact.amount * 3 > 100",
        "artefact.list.distinct().all(x, x in artefact.list)",
        r"artefact.to.matches('^\\w+@\\w+[.]org$')",
        "artefact.to.matches(artefact.to)",
    ];
    assert_eq!(
        sources.map(|source| evaluate_with_cost(source, &artefact).1),
        [704, 1465, 86_969, 294_000]
    );
}

/// Substitutes a generated operand for each `$I` (int), `$S` (string), `$L` (list) and `$B` (bool).
fn generate_expression(sort: char, depth: u32, runner: &mut TestRunner) -> String {
    #[rustfmt::skip]
    let (leaves, templates): (&[&str], &[&str]) = match sort {
        'I' => (
            &["0", "3", "(-2)", "artefact.n", "artefact.map.k", "artefact['n']", "artefact.absent"],
            &["($I + $I)", "($I - $I)", "($I * $I)", "($I % $I)", "(-($I))", "size($S)", "$L.size()",
              "$L[$I]", "($B ? $I : $I)", "int(string($I))", "int(double($I))", "int(uint($I))",
              "dyn($I)", "size(bytes($S))", "{'a': $I, 'b': $I}[$S]", "artefact.?map.k.orValue(4)",
              "optional.of($I).or(artefact.?n).value()", "$L[?$I].orValue(4)",
              "optional.ofNonZeroValue($I).optMap(v, v + 1).orValue(9)", "size(artefact.map)",
              "artefact.?n.optFlatMap(v, $L[?v]).orValue(7)", "{?'a': $L[?$I]}.size()"],
        ),
        'S' => (
            &["'a'", "'b'", "''", "'é\\n'", "artefact.s", "assignee"],
            &["($S + $S)", "string($B)", "string(bytes($S) + b'x')", "($B ? $S : $S)",
              "('n' + string($I))", "('d' + string(double($I) + 0.5))"],
        ),
        'L' => (
            &["[]", "artefact.list", "artefact.long"],
            &["[$I, $I]", "($L + $L)", "$L.map(x, x + $I)", "$L.filter(x, x > $I)",
              "$L.map(x, $B, x * 2)", "[?$L[?$I], $I]", "$L.map(x, $L.filter(y, y < x).size())"],
        ),
        _ => (
            &["true", "false", "has(artefact.n)", "has(artefact.map.z)", "artefact.absent",
              "(artefact.none == null)", "optional.none().hasValue()", "bool('True')"],
            &["($B && $B)", "($B || $B)", "(!($B))", "($I < $I)", "($I >= $I)", "($I == $I)",
              "($S <= $S)", "($S != $S)", "($L == $L)", "($I in $L)", "($S in artefact.map)",
              "$S.contains($S)", "$S.startsWith($S)", "$S.endsWith($S)", "$S.matches('^a+b?')", r"$S.matches('b\\z')",
              "matches($S, $S)", r"$S.matches('\\ba')", "$L.exists(x, x == $I)", "($B > $B)",
              "$L.all(x, x > $I || $B)", "$L.exists_one(x, x > $I)", "$L.existsOne(x, $B)",
              "artefact.map.exists(key, key == $S)", "(type($I) == int)", "(type($S) == type($L))",
              "({'k': $I} == artefact.map)", "(double($I) > 1.5)", "(bytes($S) < bytes($S))"],
        ),
    };
    let is_leaf = depth == 0 || prop::bool::weighted(0.15).new_tree(runner).unwrap().current();
    let template = select(if is_leaf { leaves } else { templates }).new_tree(runner).unwrap();
    let mut parts = template.current().split('$');
    let mut expression = parts.next().unwrap().to_string();
    for part in parts {
        expression += &generate_expression(part.chars().next().unwrap(), depth - 1, runner);
        expression += &part[1..];
    }
    expression
}

/// No fallback of `or` or `orValue` can fail, since the crate evaluates one even if it is unused.
#[test]
fn results_equal_those_of_the_cel_crate() {
    let artefact = to_json(&json!({
        "n": 1, "s": "a\"b", "none": null, "map": {"k": 3}, "list": [3, 0, 1],
        "long": [1, 2, 3, 4, 5, 6, 7, 8, 9, 3, -2],
    }));
    let variables = build_cel_context("Mail.Send", "agent:payer", &artefact);
    let mut runner = TestRunner::deterministic();
    let mut known_count = 0;
    for _ in 0..3000 {
        let source = generate_expression('B', 3, &mut runner);
        let condition: Condition = source.parse().unwrap();
        let expected = match cel::Value::resolve(&condition.expression, &variables) {
            Ok(cel::Value::Bool(flag)) => Some(flag),
            _ => UNKNOWN,
        };
        let actual =
            condition.evaluate(&ConditionScope::new("Mail.Send", "agent:payer", &artefact));
        assert_eq!(actual.clone().ok(), expected, "{source}: {actual:?}");
        known_count += usize::from(expected.is_some());
    }
    assert!(known_count > 1500, "{known_count}");
}
