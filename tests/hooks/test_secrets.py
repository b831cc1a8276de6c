"""Secrets in commands, outputs and errors reach neither the store nor a trace. All are fake."""

import json

import pytest
from hooks.agent import SESSION_ID

SECRET = "Zq81xVb7Lm42Kd90Tt55"
TEXT_TEMPLATES = [
    "export ANTHROPIC_API_KEY=@@",
    "PGPASSWORD=@@ psql",
    "DB_PASS='two words @@' make",
    'aws_secret_access_key = "@@"',
    "aws configure set aws_secret_access_key @@",
    "npm config set //registry.example.org/:_authToken @@",
    "SECRET_KEY_BASE=@@",
    "password: @@",
    '{"client_secret": "@@"}',
    '{"secretKey": "@@"}',
    '{"auths": {"example.org": {"auth": "@@"}}}',
    'curl -d "{\\"password\\": \\"@@\\"}" example.org',
    "curl -H 'Authorization: Basic @@' example.org",
    "curl -H 'X-Api-Key: @@' example.org",
    "curl -u ana:@@ example.org",
    "curl 'https://example.org/?access_token=@@&page=2'",
    "Set-Cookie: sid=@@; HttpOnly",
    "psql postgres://ana:@@\x40db.example.org/app",
    "git clone https://@@\x40example.org/app.git",
    "DefaultEndpointsProtocol=https;AccountKey=@@==",
    "mysql -u root -p@@",
    "redis-cli -a @@ ping",
    "sshpass -p @@ ssh example.org",
    "docker login -u ana -p @@",
    "deploy --token @@",
    "deploy --secret-key @@",
    "machine example.org login ana password @@",
    "<password>@@</password>",
    "found sk-ant-api03-@@",
    "found ghp_@@",
    "found \x1b[1mghp_@@\x1b[0m",
    '"first line\\nghp_@@"',
    "found xoxb-1234-@@",
    "found AIza@@",
    "found eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.@@",
    "https://hooks.slack.com/services/T000/B000/@@",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n@@\n-----END OPENSSH PRIVATE KEY-----",
]
JSON_TEMPLATES = [
    {"password": "@@"},
    {"headers": {"X-Auth-Token": ["@@"]}},
    {"args": ["deploy", "--api-key", "@@"]},
    {"env": [{"name": "DB_PASSWORD", "value": "@@"}]},
    {"seen": {"ghp_@@": True}},
]


def insert_secret(template):
    return json.loads(json.dumps(template).replace("@@", SECRET))


def assert_nothing_leaked(agent):
    trace = agent.run_chap("session", "otel", SESSION_ID, "--dry-run").stdout
    leaked = SECRET[:10] in agent.dump_store() + trace
    assert not leaked and "[REDACTED" in trace


@pytest.mark.parametrize("template", TEXT_TEMPLATES)
def test_secret_in_text_is_never_stored(agent, template):
    text = insert_secret(template)
    agent.assert_allowed(text)
    agent.run_post_tool_hook("cat notes", {"stdout": text, "stderr": ""})
    agent.run_recording_hook("PostToolUseFailure", "make", error=text)
    assert_nothing_leaked(agent)


@pytest.mark.parametrize("template", JSON_TEMPLATES, ids=lambda value: next(iter(value)))
def test_secret_in_json_is_never_stored(agent, template):
    agent.run_post_tool_hook(
        insert_secret(template), insert_secret(template), tool_name="mcp__s__t"
    )
    assert_nothing_leaked(agent)


def test_secret_spanning_preview_boundary_is_not_partially_stored(agent):
    agent.run_post_tool_hook("cat notes", f"{'x' * 495} ghp_{SECRET}")
    assert_nothing_leaked(agent)


def test_secret_in_denied_command_is_never_stored(agent):
    agent.write_policy({"block_capability_ids": ["*"]})
    assert SECRET not in agent.assert_denied(f"deploy --token {SECRET}")
    assert_nothing_leaked(agent)


def test_non_secret_text_is_not_redacted(agent):
    call = {"command": "git log -p 3f2a9c1 -- src/tokens.py && mkdir -p out", "max_tokens": 1024}
    agent.assert_allowed(call)
    assert agent.list_events()[0]["payload"]["tool_input"] == call
