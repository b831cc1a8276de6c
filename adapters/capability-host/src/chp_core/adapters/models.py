"""Model calls as capabilities, on each provider's own SDK."""

from __future__ import annotations

import abc
import importlib
import time
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from chap_coordinator import _native

from ..context import CapabilityExecutionContext
from ..descriptor import CapabilityDescriptor
from .base import HostedCapability

_PAYLOAD_PROPERTIES = {
    "model": {"type": "string"},
    # A stream would outlive the invocation, and its evidence would count no tokens.
    "stream": {"const": False},
    # These would let a payload choose where the API key is sent.
    "config": {"properties": {"http_options": False, "httpOptions": False}},
}


class _ModelResponse(NamedTuple):
    data: Any
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    finish_reason: str | None


class _ModelAdapter(abc.ABC):
    provider: ClassVar[str]
    capability_ids: ClassVar[tuple[str, ...]]
    _prompt_field: ClassVar[str] = "messages"
    _module: ClassVar[str]
    _package: ClassVar[str]

    def __init__(
        self,
        *,
        model: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        client: Any = None,
        capture_prompts: bool = False,
    ) -> None:
        """`model` serves payloads that name none. `client` is the SDK's sync client."""
        self.model = model
        self.capture_prompts = capture_prompts
        self._api_key = api_key
        self._base_url = base_url
        self._client = client

    def capabilities(self) -> Iterator[HostedCapability]:
        schema = {
            "type": "object",
            "properties": _PAYLOAD_PROPERTIES,
            "required": [self._prompt_field, *([] if self.model else ["model"])],
        }
        for name in self.capability_ids:
            descriptor = CapabilityDescriptor(
                name,
                "1.0.0",
                f"Call a model at {self.provider}.",
                provider=self.provider,
                input_schema=schema,
            )
            yield HostedCapability(descriptor, self._handle_call)

    def _handle_call(self, ctx: CapabilityExecutionContext, payload: dict[str, Any]) -> Any:
        client = self._get_client()
        request = {"model": self.model, **payload}
        prompt = request[self._prompt_field]
        model_fields = {"model_id": request["model"], "provider": self.provider}
        captured = {"prompt": prompt} if self.capture_prompts else {}
        prompt_hash = _native.compute_sha256(_native.canonicalize(prompt))
        ctx.emit(
            "model_invocation_started", {**model_fields, "prompt_hash": prompt_hash, **captured}
        )
        start_time = time.perf_counter()

        def build_event_payload(**fields: Any) -> dict[str, Any]:
            return {
                **model_fields,
                **fields,
                "latency_ms": round((time.perf_counter() - start_time) * 1000),
            }

        try:
            response = self._send_request(client, request)
        except Exception as error:
            ctx.emit(
                "model_invocation_failed", build_event_payload(error_type=type(error).__name__)
            )
            raise
        completed = build_event_payload(
            model_id=response.model or request["model"],
            input_tokens=response.input_tokens,
            output_tokens=response.output_tokens,
            prompt_tokens=response.input_tokens,
            completion_tokens=response.output_tokens,
            finish_reason=response.finish_reason,
        )
        ctx.emit("model_invocation_completed", completed)
        return response.data

    def _get_client(self) -> Any:
        if self._client is None:
            try:
                sdk = importlib.import_module(self._module)
            except ImportError as error:
                message = f"{type(self).__name__} needs `pip install {self._package}`"
                raise ImportError(message) from error
            self._client = self._create_client(sdk)
        return self._client

    @abc.abstractmethod
    def _create_client(self, sdk: Any) -> Any: ...

    @abc.abstractmethod
    def _send_request(self, client: Any, request: dict[str, Any]) -> _ModelResponse: ...


class ClaudeAdapter(_ModelAdapter):
    provider = _module = _package = "anthropic"
    capability_ids = ("claude.messages.create", "claude.messages_create")

    def _create_client(self, sdk: Any) -> Any:
        return sdk.Anthropic(api_key=self._api_key, base_url=self._base_url)

    def _send_request(self, client: Any, request: dict[str, Any]) -> _ModelResponse:
        message = client.messages.create(**{"max_tokens": 1024, **request})
        return _ModelResponse(
            message.model_dump(mode="json"),
            message.model,
            getattr(message.usage, "input_tokens", None),
            getattr(message.usage, "output_tokens", None),
            message.stop_reason,
        )


class OpenAIAdapter(_ModelAdapter):
    provider = _module = _package = "openai"
    capability_ids = ("openai.chat.completions.create",)

    def _create_client(self, sdk: Any) -> Any:
        return sdk.OpenAI(api_key=self._api_key, base_url=self._base_url)

    def _send_request(self, client: Any, request: dict[str, Any]) -> _ModelResponse:
        completion = client.chat.completions.create(**request)
        return _ModelResponse(
            completion.model_dump(mode="json"),
            completion.model,
            getattr(completion.usage, "prompt_tokens", None),
            getattr(completion.usage, "completion_tokens", None),
            completion.choices[0].finish_reason if completion.choices else None,
        )


class GeminiAdapter(_ModelAdapter):
    provider = "google"
    capability_ids = ("gemini.generate_content",)
    _prompt_field = "contents"
    _module, _package = "google.genai", "google-genai"

    def _create_client(self, sdk: Any) -> Any:
        options = {"base_url": self._base_url} if self._base_url else None
        return sdk.Client(api_key=self._api_key, http_options=options)

    def _send_request(self, client: Any, request: dict[str, Any]) -> _ModelResponse:
        request.pop("stream", None)
        response = client.models.generate_content(**request)
        if response.candidates:
            reason = response.candidates[0].finish_reason
        else:
            reason = getattr(response.prompt_feedback, "block_reason", None)
        reason = getattr(reason, "value", reason)
        model = response.model_version or request["model"]
        input_tokens = getattr(response.usage_metadata, "prompt_token_count", None)
        output_tokens = getattr(response.usage_metadata, "candidates_token_count", None)
        usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
        data = {"text": response.text, "model": model, "finish_reason": reason, "usage": usage}
        return _ModelResponse(data, model, input_tokens, output_tokens, reason)
