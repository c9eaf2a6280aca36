"""Draws the README's chart from the first table of docs/performance.md.

    python scripts/chart.py [--check]

With --check it changes nothing, and fails if the chart is out of date.
"""

import math
import pathlib
import re
import sys

DOCS = pathlib.Path(__file__).parent.parent / "docs"
CHART = DOCS / "images" / "speed.svg"
LEFT, TOP, DECADE, ROW = 160, 64, 300, 26
INK, GRID, BAR = "#24292f", "#d8dee4", "#0b6e99"


def ratios() -> dict[str, str]:
    """The first ratio in each row of the table, as it is written there."""
    table = re.search(r"(^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)
    assert table is not None
    return dict(re.findall(r"^\| `(\w+)` .*?\*\*([\d,.]+)x\*\*", table[0], re.MULTILINE))


def text(x: float, y: float, words: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{extra}>{words}</text>'


def draw(written: dict[str, str]) -> str:
    decades = {name: math.log10(float(ratio.replace(",", ""))) for name, ratio in written.items()}
    bottom = TOP + ROW * len(decades)
    width, height = LEFT + round(DECADE * max(decades.values())) + 80, bottom + 34
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, "Times faster than TensorFlow 2.15", ' font-size="16" font-weight="bold"'),
        text(16, 46, "Whole jobs on two cores of one host. The scale is logarithmic."),
    ]
    for decade in range(int(max(decades.values())) + 1):
        x = LEFT + DECADE * decade
        parts.append(f'<path d="M{x} {TOP}V{bottom}" stroke="{GRID}"/>')
        parts.append(text(x, bottom + 18, f"{10**decade:,}x", ' text-anchor="middle"'))
    for row, name in enumerate(sorted(decades, key=decades.__getitem__, reverse=True)):
        y, length = TOP + ROW * row, DECADE * decades[name]
        parts.append(f'<path d="M{LEFT} {y + 13}h{length:.0f}" stroke="{BAR}" stroke-width="16"/>')
        parts.append(text(LEFT - 10, y + 17, name, ' text-anchor="end"'))
        parts.append(text(LEFT + max(length, 0) + 6, y + 17, f"{written[name]}x"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> int:
    current = draw(ratios())
    if "--check" not in sys.argv:
        CHART.write_text(current)
    elif CHART.read_text() != current:
        print(f"{CHART.name} is out of date: run scripts/chart.py")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
