"""`chap import` verifies an export as `chap verify` does."""

import json

from proof.sample_log import write_jsonl
from support import run_chap


def test_export_with_modified_timestamp_is_not_imported(sample_log, tmp_path):
    *earlier_lines, last = sample_log.export_lines()
    export = write_jsonl(
        tmp_path / "log.jsonl", *earlier_lines, last | {"arrived": "2099-01-01T00:00:00.000Z"}
    )
    stderr = run_chap("import", export, "--db", tmp_path / "new.db", status=1).stderr
    assert "Nothing was imported" in stderr
    assert "checkpoint" in stderr


def test_export_is_detected_regardless_of_header_key_order(sample_log, tmp_path):
    header, *entries = sample_log.export_lines()
    anchor = {"at": entries[-1]["arrived"], "by": "witness", "size": len(entries)}
    header = {"anchors": [anchor | {"checkpoint": header["checkpoint"]}], **header}
    export = tmp_path / "log.jsonl"
    export.write_text("".join(json.dumps(line) + "\n" for line in (header, *entries)))
    target_args = ("--db", tmp_path / "new.db")
    assert (
        "no such"
        in run_chap("import", export, *target_args, "--workspace", "wsp_other", status=1).stderr
    )
    assert header["chain_head"] in run_chap("import", export, *target_args).stdout
