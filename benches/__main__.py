import argparse
import json
import sys
import traceback
from pathlib import Path

from . import table
from .config import FULL, QUICK
from .groups import GROUPS


def main() -> int:
    group_help = "\n".join(f"  {name:<11}{group.__doc__}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benches",
        description="Benchmark against the reference coordinator. Exits with 1 if a group fails.",
        epilog=f"groups:\n{group_help}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="all by default")
    parser.add_argument("--quick", action="store_true", help="one short run, on small stores")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows to FILE")
    arguments = parser.parse_args()
    if unknown_groups := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"unknown GROUP: {', '.join(unknown_groups)}")

    rows, failed_groups = [], []
    print(table.HEADER)
    for name in arguments.groups or GROUPS:
        print(f"\n{name}", flush=True)
        try:
            for row in GROUPS[name](QUICK if arguments.quick else FULL):
                print(table.format_row(row), flush=True)
                rows.append({"group": name, **row.to_dict()})
        except Exception:
            traceback.print_exc()
            failed_groups.append(name)
    target_results = [row["met"] for row in rows if row["met"] is not None]
    print(f"\n{sum(target_results)} of {len(target_results)} targets met.")
    if arguments.quick:
        print("--quick is a smoke test. The targets apply only to full-size runs.")
    if failed_groups:
        print(f"Failed to run: {', '.join(failed_groups)}.")
    if arguments.json:
        report = {"quick": arguments.quick, "failed": failed_groups, "rows": rows}
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if failed_groups else 0


sys.exit(main())
