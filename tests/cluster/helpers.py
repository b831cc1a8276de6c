"""Helpers for the PostgreSQL and multi-node tests."""

import dataclasses
import json

from chap_coordinator import Coordinator, Gate
from chap_coordinator.storage.postgres import PostgresStore
from chap_coordinator.storage.sqlite import SqliteStore
from support import run_chap
from support.embedded_workspace import ANA, PAYER, PAYMENT


def route_to(node, member):
    """Returns `member` with the same token, calling `node`."""
    return dataclasses.replace(member, server=node)


def restart_with_options(node, *options):
    """With `--public-url` a node does not print its port, so it must first start without it."""
    node.arguments += options
    node.restart()
    return node


def open_coordinator(db):
    is_url = str(db).startswith("postgres://")
    return Coordinator(store=PostgresStore(db) if is_url else SqliteStore(db))


def open_gate(db, workspace="wsp_payments"):
    return Gate(open_coordinator(db), workspace=workspace, agent=PAYER, reviewers=[ANA])


def approve(review):
    gate = review.gate
    gate.coordinator.api.decide.approve(workspace=gate.workspace, from_=ANA, task_id=review.task_id)
    return review


def create_approved_review(gate, key, artefact=PAYMENT):
    return approve(gate.request(artefact, kind="transfer", key=key))


def read_verified_entries(db, workspace="wsp_payments"):
    """Runs `chap verify`, and returns the log's entries."""
    target_args = ["--db", db, "--workspace", workspace]
    run_chap("verify", *target_args)
    lines = map(json.loads, run_chap("export", *target_args).stdout.splitlines())
    return [line for line in lines if "seq" in line]


def list_logged_methods(db, workspace="wsp_payments"):
    return [entry["envelope"]["method"] for entry in read_verified_entries(db, workspace)]
