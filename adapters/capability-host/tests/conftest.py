import os

import pytest
from chp_core import CapabilityDescriptor, LocalCapabilityHost


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Isolates each test from the user's policy, store and provider settings."""
    for name in os.environ:
        if name.startswith(("CHP_", "CHAP_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


class RecordingHost(LocalCapabilityHost):
    """A host whose default handler appends each payload to `handled_payloads`."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.handled_payloads = []

    def add_capability(
        self, name="pay", handler=None, enabled=True, version="1", **descriptor_fields
    ):
        def record_payload(payload):
            self.handled_payloads.append(payload)
            return "done"

        descriptor = CapabilityDescriptor(name, version, "", **descriptor_fields)
        self.register(descriptor, handler or record_payload, enabled=enabled)
        return self

    def list_event_types(self, result):
        return [event["event_type"] for event in self.replay(result.correlation.correlation_id)]


@pytest.fixture
def create_host():
    """Returns a factory for `RecordingHost`. The hosts are closed at teardown."""
    hosts = []

    def create_recording_host(**options):
        hosts.append(RecordingHost("shop", **options))
        return hosts[-1]

    yield create_recording_host
    for host in hosts:
        host.close()


@pytest.fixture
def read_store_bytes(tmp_path):
    """Returns a function that reads the default store's files, including the write-ahead log."""
    return lambda: b"".join(path.read_bytes() for path in tmp_path.glob(".chp/evidence.sqlite*"))
