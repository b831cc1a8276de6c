"""Compares the responses that clients received with the log. Each check yields its violations."""

import hashlib
import json
from collections import Counter, defaultdict


def count_calls_by_payment(entries, payments):
    """Counts the log's entries by payment key, then by (method, sender)."""
    keys = {task_id: payment.key for payment in payments for task_id in payment.task_ids}
    calls = defaultdict(Counter)
    for entry in entries:
        method, params = entry["envelope"]["method"], entry["envelope"]["params"]
        calls[params.get("key") or keys.get(params.get("task_id"))][method, params.get("from")] += 1
    return calls


def check_acknowledged_once(entries, payments):
    calls = count_calls_by_payment(entries, payments)
    for payment in payments:
        for call in set(payment.acknowledged):
            if (count := calls[payment.key][call]) != 1:
                yield f"{payment.key}: {call} is on the log {count} times"


def check_chain(entries, payments):
    """Recomputes the chain independently of the build under test."""
    link = "sha256:" + "0" * 64
    for seq, entry in enumerate(entries):
        if (entry["seq"], entry["prev_hash"]) != (seq, link):
            yield f"the chain breaks at entry {seq}"
            return
        call = json.dumps(entry["envelope"], sort_keys=True, separators=(",", ":"))
        link = "sha256:" + hashlib.sha256((call + link).encode()).hexdigest()


def check_single_outcome(entries, payments):
    calls = count_calls_by_payment(entries, payments)
    for payment in payments:
        decisions = [
            call for call in calls[payment.key].elements() if call[0].startswith("decide.")
        ]
        if len(decisions) > 1 or len(set(payment.outcomes)) > 1 or len(set(payment.task_ids)) > 1:
            yield f"{payment.key}: {payment.task_ids} ended as {payment.outcomes}, by {decisions}"


def check_paid_once(entries, payments):
    """No payer is killed, so every approved payment must also run."""
    for payment in payments:
        if payment.paid != ([payment.approved] if payment.approved else []):
            yield f"{payment.key}: approved {payment.approved}, paid {payment.paid}"


def find_violations(entries, payments):
    checks = check_acknowledged_once, check_chain, check_single_outcome, check_paid_once
    return [
        f"{check.__name__}: {violation}"
        for check in checks
        for violation in check(entries, payments)
    ]
