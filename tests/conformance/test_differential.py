"""Generated call sequences get the same replies from our coordinator and from the reference.

CHAP_DIFFERENTIAL_CALLS=100000 makes the long run, and `pytest -s` shows the counts.
"""

import os
from contextlib import closing

import pytest
from conformance.differential.calls import METHOD_WEIGHTS
from conformance.differential.lockstep import ComparisonStats, CoordinatorPair, ReferenceProcess
from support import find_reference_python

CALL_COUNT = int(os.environ.get("CHAP_DIFFERENTIAL_CALLS", 6000))
SEQUENCE_LENGTH = 100


@pytest.fixture(scope="module")
def stats():
    stats = ComparisonStats()
    with closing(ReferenceProcess(find_reference_python())) as reference:
        for seed in range(CALL_COUNT // SEQUENCE_LENGTH):
            CoordinatorPair(reference, seed, stats).run(SEQUENCE_LENGTH)
    print(stats)
    return stats


def test_every_difference_from_reference_is_listed_as_allowed(stats):
    descriptions = [
        f"seed {seed}: {case.call}\n  ours {case.ours}\n  theirs {case.theirs}"
        for seed, case in stats.mismatches[:10]
    ]
    assert not stats.mismatches, "\n".join(descriptions)


def test_every_reference_method_is_accepted_often(stats):
    assert len(METHOD_WEIGHTS) == 39
    rare_methods = {
        name: stats.accepted[name]
        for name in METHOD_WEIGHTS
        if stats.accepted[name] < CALL_COUNT / 1000
    }
    assert not rare_methods


def test_many_error_codes_are_compared(stats):
    assert len(stats.codes) >= 25


def test_allowed_differences_are_rare(stats):
    assert stats.allowed.total() < stats.sent.total() / 8
