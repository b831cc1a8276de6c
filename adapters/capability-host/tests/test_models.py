"""Each provider's real SDK, against a mock HTTP server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from chp_core import register_adapter
from chp_core.adapters import ClaudeAdapter, GeminiAdapter, OpenAIAdapter

API_KEY = "sk-test-" + "k" * 24
MESSAGES = [{"role": "user", "content": "a private question"}]

EXAMPLE = """
from chp_core import LocalCapabilityHost, register_adapter
from chp_core.adapters import ClaudeAdapter, OpenAIAdapter, GeminiAdapter

host = LocalCapabilityHost("my-agent")

# Same governance layer regardless of provider
register_adapter(host, ClaudeAdapter(api_key=ANTHROPIC_KEY))
register_adapter(host, OpenAIAdapter(api_key=OPENAI_KEY))
register_adapter(host, GeminiAdapter(api_key=GOOGLE_KEY))

# Every LLM call → governed, auditable, replayable
result = host.invoke("claude.messages_create", {
    "model": "claude-opus-4-8",
    "messages": [{"role": "user", "content": "Summarize this document."}],
    "max_tokens": 1024,
})
"""


class Provider(NamedTuple):
    adapter: type
    capability: str
    payload: dict
    path: str
    expected_body_fragment: str
    finish_reason: str
    response: dict


CLAUDE = Provider(
    ClaudeAdapter,
    "claude.messages.create",
    {"messages": MESSAGES, "system": "Be brief"},
    "/v1/messages",
    '"max_tokens": 1024',
    "end_turn",
    {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "served-1",
        "content": [{"type": "text", "text": "Hello"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 11, "output_tokens": 3},
    },
)
OPENAI = Provider(
    OpenAIAdapter,
    "openai.chat.completions.create",
    {"messages": MESSAGES, "temperature": 0.5},
    "/chat/completions",
    '"temperature": 0.5',
    "stop",
    {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "served-1",
        "choices": [
            {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "Hello"},
            }
        ],
        "usage": {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14},
    },
)
GEMINI = Provider(
    GeminiAdapter,
    "gemini.generate_content",
    {"contents": "a private question", "config": {"max_output_tokens": 9}},
    "/models/asked:generateContent",
    '"maxOutputTokens": 9',
    "STOP",
    {
        "modelVersion": "served-1",
        "candidates": [
            {"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
        ],
        "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 3},
    },
)
parametrize_providers = pytest.mark.parametrize(
    "provider", [CLAUDE, OPENAI, GEMINI], ids=lambda provider: provider.adapter.__name__
)


class MockProviderHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, str(self.headers), json.dumps(body)))
        if self.server.status is None:
            return
        response = json.dumps(self.server.response).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response)))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(isolated_environment, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockProviderHandler) as server:
        server.url, server.status = f"http://127.0.0.1:{server.server_port}", 200
        server.requests = []
        for name in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{name}_BASE_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def invoke_model(create_host, server):
    def invoke(provider, extra_payload=None, **options):
        host = create_host()
        adapter = provider.adapter(model="asked", api_key=API_KEY, base_url=server.url, **options)
        register_adapter(host, adapter)
        payload = provider.payload | (extra_payload or {})
        result = host.invoke(provider.capability, payload, correlation_id="c")
        return result, {event["event_type"]: event["payload"] for event in host.replay("c")}

    return invoke


def test_published_example_runs(server):
    server.response = CLAUDE.response
    namespace = dict.fromkeys(["ANTHROPIC_KEY", "OPENAI_KEY", "GOOGLE_KEY"], API_KEY)
    exec(EXAMPLE, namespace)
    result = namespace["result"]
    assert result.data["content"][0]["text"] == "Hello"
    assert '"model": "claude-opus-4-8"' in server.requests[0][2]
    completed = namespace["host"].replay(result.correlation.correlation_id)[2]["payload"]
    assert {"input_tokens", "output_tokens", "latency_ms", "finish_reason"} <= completed.keys()


@parametrize_providers
def test_call_records_tokens_latency_and_finish_reason(
    invoke_model, server, read_store_bytes, provider
):
    server.response = provider.response
    result, events = invoke_model(provider)
    assert result.success, result.error
    assert "Hello" in json.dumps(result.data)
    ((path, headers, body),) = server.requests
    assert path.endswith(provider.path)
    assert (API_KEY in headers, provider.expected_body_fragment in body) == (True, True)
    assert events["model_invocation_started"]["prompt_hash"].startswith("sha256:")
    completed = events["model_invocation_completed"]
    assert type(completed.pop("latency_ms")) is int
    assert completed == {
        "model_id": "served-1",
        "provider": provider.adapter.provider,
        "input_tokens": 11,
        "prompt_tokens": 11,
        "output_tokens": 3,
        "completion_tokens": 3,
        "finish_reason": provider.finish_reason,
    }
    assert read_store_bytes().count(b"private question") == 0


@parametrize_providers
def test_capture_prompts_records_the_prompt(invoke_model, server, provider):
    server.response = provider.response
    _, events = invoke_model(provider, capture_prompts=True)
    assert "private question" in json.dumps(events["model_invocation_started"]["prompt"])


@parametrize_providers
@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_provider_error_is_a_failure_and_omits_the_api_key(
    invoke_model, server, read_store_bytes, provider, status
):
    server.status = status
    server.response = {"error": {"code": status, "type": "error", "message": f"Refused {API_KEY}"}}
    result, events = invoke_model(provider)
    assert (result.outcome, "Refused" in result.error["message"]) == ("failure", True)
    assert events["model_invocation_failed"]["error_type"] == result.error["type"]
    assert read_store_bytes().count(API_KEY.encode()) == 0


@parametrize_providers
def test_dropped_connection_is_a_failure(invoke_model, server, provider):
    server.status = None
    result, events = invoke_model(provider)
    assert (result.outcome, "model_invocation_failed" in events) == ("failure", True)
    assert server.requests


@parametrize_providers
def test_streaming_request_is_denied(invoke_model, server, provider):
    result, _ = invoke_model(provider, {"stream": True})
    assert (result.denial.code, server.requests) == ("input_schema_validation_failed", [])


def test_payload_cannot_override_the_base_url(invoke_model, server):
    result, _ = invoke_model(GEMINI, {"config": {"http_options": {"base_url": server.url}}})
    assert (result.denial.code, server.requests) == ("input_schema_validation_failed", [])


def test_blocked_gemini_prompt_records_the_block_reason(invoke_model, server):
    server.response = {"promptFeedback": {"blockReason": "SAFETY"}}
    result, events = invoke_model(GEMINI)
    assert result.data["text"] is None
    assert events["model_invocation_completed"]["finish_reason"] == "SAFETY"


def test_client_option_replaces_the_default_client(invoke_model, server):
    import openai

    server.response = OPENAI.response
    result, _ = invoke_model(
        OPENAI, client=openai.OpenAI(api_key="own", base_url=f"{server.url}/own")
    )
    assert (result.success, server.requests[0][0]) == (True, "/own/chat/completions")
