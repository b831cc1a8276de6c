"""Reads a format's `corpus/` directory, which `write_corpus.py` produced."""

import base64
import gzip
import hashlib
import json
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from chap_coordinator import Coordinator, SqliteStore
from chap_coordinator.storage.postgres import PostgresStore
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support import find_program

FORMAT_DIRECTORIES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())
ADMIN, ANA, BEN, PAYER = "human:root", "human:ana", "human:ben", "agent:payer"
# Its only review expires after the stores are closed, so the first read appends a lapse.
OVERDUE_WORKSPACE = "wsp_overdue"


def derive_private_jwk(owner):
    """A test key that anyone can derive from `owner`, so the corpus stores no private key."""
    key_id = owner.rpartition(":")[2]
    seed = hashlib.sha256(key_id.encode()).digest()
    public_key = Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()
    d, x = (base64.urlsafe_b64encode(part).decode().rstrip("=") for part in (seed, public_key))
    return {"kty": "OKP", "crv": "Ed25519", "kid": key_id, "x": x, "d": d}


def write_checkpoint_key(directory):
    path = directory / "checkpoint.key"
    path.write_text(json.dumps(derive_private_jwk("checkpoint")))
    return str(path)


def is_postgres_url(location):
    return location.startswith("postgres://")


def open_coordinator(location, **options):
    store = PostgresStore(location) if is_postgres_url(location) else SqliteStore(location)
    return Coordinator(store=store, **options)


def build_request(workspace, sender, method, /, **params):
    params = {"workspace": workspace, "from": sender, **params}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def dispatch_request(coordinator, request):
    """Returns the result of `request`, which must be accepted."""
    response = coordinator.dispatch(request)
    assert "result" in response, (request, response)
    return response["result"]


def call_method(location, workspace, sender, method, /, **params):
    with open_coordinator(location) as coordinator:
        return dispatch_request(coordinator, build_request(workspace, sender, method, **params))


def list_task_ids(location, workspace):
    tasks = call_method(location, workspace, ANA, "task.list", limit=500)["tasks"]
    return {task["id"] for task in tasks}


def dispatch_reads(location, requests):
    with open_coordinator(location, verify_scitt_receipt=lambda receipt: True) as coordinator:
        return [dispatch_request(coordinator, request) for request in requests]


@dataclass(frozen=True)
class Corpus:
    directory: Path

    @cached_property
    def manifest(self):
        return json.loads((self.directory / "manifest.json").read_bytes())

    @property
    def format_version(self):
        return int(self.directory.parent.name)

    def get_export_path(self, workspace):
        return self.directory / "exports" / f"{workspace}.jsonl"

    def get_checkpoint_path(self, workspace):
        return self.directory / "checkpoints" / f"{workspace}.checkpoint"

    def read_compressed(self, name):
        return gzip.decompress((self.directory / f"{name}.gz").read_bytes())

    def extract_sqlite(self, name, output_directory):
        """Extracts `name`.sqlite, with its write-ahead log if any, and returns its path."""
        for path in self.directory.glob(f"{name}.sqlite*.gz"):
            (output_directory / path.stem).write_bytes(self.read_compressed(path.stem))
        return str(output_directory / f"{name}.sqlite")

    def load_postgres(self, url):
        command = [find_program("psql"), "-Xqv", "ON_ERROR_STOP=1", url]
        dump = self.read_compressed("postgres.sql")
        subprocess.run(command, input=dump, check=True, capture_output=True)
