"""Draws docs/images/performance.svg from the rows of docs/performance.md that have a target ratio.

With `--check` it writes nothing, and exits with 1 if the chart is out of date.
"""

import math
import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"
ROW_PATTERN = re.compile(r"^\| ([^|]+) \|.*\| (\**)([\d.,]+)x\** \| ([\d.,]+)x \|$", re.MULTILINE)
LEFT_MARGIN, DECADE_WIDTH, TOP_MARGIN, ROW_HEIGHT = 350, 120, 44, 24
MET_COLOUR, MISSED_COLOUR = "#2563a8", "#c2570c"


def scale_ratio(ratio: str) -> int:
    """Returns the x coordinate of `ratio` on the logarithmic axis."""
    return round(LEFT_MARGIN + DECADE_WIDTH * math.log10(float(ratio.replace(",", ""))))


def render_svg(markdown: str) -> Iterator[str]:
    rows = ROW_PATTERN.findall(markdown)
    bottom = TOP_MARGIN + ROW_HEIGHT * len(rows)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 {bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    yield '<rect width="100%" height="100%" fill="#fff"/>'
    legend = "Times better than the peer. Black is the target; orange misses it."
    yield f'<text x="{LEFT_MARGIN}" y="24">{legend}</text>'
    for tick in ("1", "10", "100", "1,000"):
        tick_x = scale_ratio(tick)
        yield f'<path d="M{tick_x} {TOP_MARGIN - 4}V{bottom}" stroke="#d0d7de"/>'
        yield f'<text x="{tick_x}" y="{bottom + 18}" text-anchor="middle">{tick}x</text>'
    for index, (measure, bold_marker, ratio, target) in enumerate(rows):
        y, label = TOP_MARGIN + ROW_HEIGHT * index, escape(measure.replace("`", ""))
        yield f'<text x="{LEFT_MARGIN - 10}" y="{y + 13}" text-anchor="end">{label}</text>'
        colour = MISSED_COLOUR if bold_marker else MET_COLOUR
        bar_x, target_x = scale_ratio(ratio), scale_ratio(target)
        yield f'<path d="M{LEFT_MARGIN} {y + 8}H{bar_x}" stroke="{colour}" stroke-width="14"/>'
        yield f'<path d="M{target_x} {y - 2}v20" stroke="#000" stroke-width="2"/>'
        yield f'<text x="{max(bar_x, target_x) + 8}" y="{y + 13}">{ratio}x</text>'
    yield "</svg>\n"


def main() -> int:
    chart_path = DOCS_DIRECTORY / "images" / "performance.svg"
    text = "\n".join(render_svg((DOCS_DIRECTORY / "performance.md").read_text(encoding="utf-8")))
    if sys.argv[1:] != ["--check"]:
        chart_path.write_text(text, encoding="utf-8", newline="\n")
    elif chart_path.read_text(encoding="utf-8") != text:
        print(f"{chart_path} is out of date: run tools/chart.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
