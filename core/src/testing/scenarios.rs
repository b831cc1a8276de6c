//! Runs the scenarios that every binding and store also runs. `tests/conformance/scenario_runner.py`
//! describes their format.

use serde_json::{Map, Value, json};

use super::fixture::{TestWorkspace, to_json};
use crate::engine::Options;
use crate::protocol::{ErrorCode, RpcError};

fn substitute_variables(value: &mut Value, variables: &Map<String, Value>) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| substitute_variables(item, variables))
        }
        Value::Object(members) => {
            members.values_mut().for_each(|member| substitute_variables(member, variables));
        }
        Value::String(name) if variables.contains_key(name) => *value = variables[name].clone(),
        _ => {}
    }
}

fn iterate_members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn matches_expectation(expected: &Value, response: &Result<Value, RpcError>) -> bool {
    let result = match (&expected["error"], response) {
        (Value::Null, Ok(result)) => result,
        (Value::Bool(true), Err(error)) => return error.code != ErrorCode::INTERNAL,
        (code, Err(error)) => return *code == error.code.0,
        (_, Ok(_)) => return false,
    };
    if let Some(methods) = expected["methods"].as_array() {
        let entries = result["entries"].as_array().unwrap();
        return entries.iter().map(|entry| &entry["envelope"]["method"]).eq(methods);
    }
    match expected["absent"].as_str() {
        Some(text) => !result.to_string().contains(text),
        None => iterate_members(&expected["result"]).all(|(name, value)| result[name] == *value),
    }
}

fn run_scenario(scenario: &Value) {
    let get_object = |name| scenario.get(name).cloned().unwrap_or(json!({}));
    let options = Options::from_json(&to_json(&get_object("options")).try_into().unwrap()).unwrap();
    let workspace = TestWorkspace::without_members(options, get_object("workspace"));
    // The admin must join first, and a parsed object does not keep its order.
    let mut members: Vec<_> = iterate_members(&scenario["members"]).collect();
    members.sort_by_key(|(_, role)| *role != "admin");
    members.iter().for_each(|(uri, role)| workspace.join(uri, role.as_str().unwrap()));

    let mut variables = Map::new();
    for mut step in scenario["steps"].as_array().unwrap().clone() {
        substitute_variables(&mut step, &variables);
        let [sender, method] = ["from", "method"].map(|name| step[name].as_str().unwrap());
        let response = workspace.try_call(sender, method, step["params"].clone());
        let name = &scenario["name"];
        assert!(matches_expectation(&step["expect"], &response), "{name}: {step}: {response:?}");
        for (name, field) in iterate_members(&step["save"]) {
            let value = response.as_ref().unwrap()[field.as_str().unwrap()].clone();
            variables.insert(format!("${name}"), value);
        }
    }
}

fn run_scenarios(text: &str) {
    let scenarios: Vec<Value> = serde_json::from_str(text).unwrap();
    assert!(!scenarios.is_empty());
    scenarios.iter().for_each(run_scenario);
}

#[test]
fn sign_off_scenarios_pass() {
    run_scenarios(include_str!("../../../tests/conformance/scenarios/sign-off.json"));
}

#[test]
fn variation_scenarios_pass() {
    run_scenarios(include_str!("../../../tests/conformance/scenarios/variations.json"));
}
