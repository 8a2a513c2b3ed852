"""An SVG bar chart of each row's ratio to its best peer.

The scale is logarithmic, so that half and twice are equally far from a tie. The chart paints its
own background, since a page's theme need not be the one that the browser reports.
"""

import math
from html import escape

from results import Result

# Within this factor of the peer, a row is a tie.
TIE = 1.05
# The scale runs from 1/REACH to REACH. A bar past that is cut short, and its figure tells the rest.
TICKS = {0.25: "¼", 0.5: "½", 1: "1", 2: "2", 4: "4"}
REACH = 5

COLUMNS, COLUMN_WIDTH, MARGIN, TOP, LINE = 2, 450, 20, 84, 19
# Within a column: where names end, the tie line, the longest bar, and where the peers' names begin.
NAMES_END, MIDDLE, LONGEST, PEERS_START = 132, 240, 96, 362

STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 } .quiet { fill: #59636e; font-size: 11px }
.page { fill: #fff } .grid { stroke: #e4e8ec } .axis { stroke: #59636e }
.ahead { fill: #1f77c4 } .tie { fill: #8c959f } .behind { fill: #d9660b }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .quiet { fill: #9aa4af }
  .page { fill: #0d1117 } .grid { stroke: #262c36 } .axis { stroke: #9aa4af }
  .ahead { fill: #58a6ff } .behind { fill: #f0883e }
}
"""


def offset(ratio: float) -> float:
    return LONGEST * max(-1, min(1, math.log(ratio, REACH)))


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return (
        f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" class="{style}">{escape(words)}</text>'
    )


def scale(height: int) -> list[str]:
    parts = [text(PEERS_START, -8, "best peer", style="quiet")]
    for ratio, label in TICKS.items():
        x, style = MIDDLE + offset(ratio), "axis" if ratio == 1 else "grid"
        parts.append(f'<path d="M{x:.1f} -2v{height + 2}" class="{style}"/>')
        parts.append(text(x, -8, label, "middle", "quiet"))
    return parts


def bar(y: int, name: str, result: Result) -> list[str]:
    peer, ratio = result.against_best()
    length = offset(ratio)
    verdict = "ahead" if ratio > TIE else "behind" if ratio < 1 / TIE else "tie"
    box = f'x="{MIDDLE + min(length, 0):.1f}" y="{y + 3}" width="{abs(length):.1f}" height="12"'
    # The figure stands across the line from its bar, where there is always room.
    figure_x, anchor = (MIDDLE - 6, "end") if length >= 0 else (MIDDLE + 6, "start")
    return [
        text(NAMES_END, y + 13, name, "end"),
        f'<rect {box} class="{verdict}"/>',
        text(figure_x, y + 13, f"{ratio:.2f}", anchor),
        text(PEERS_START, y + 13, peer.split()[0].split("_")[0], style="quiet"),
    ]


def draw(results: dict[str, Result]) -> str:
    rows, per_column = list(results.items()), math.ceil(len(results) / COLUMNS)
    width, height = COLUMNS * COLUMN_WIDTH + MARGIN, TOP + per_column * LINE + MARGIN
    key = "The peer's cost divided by tidewheel's. To the right is better, and grey is a tie."
    key += f" Bars stop at {REACH} times."
    size = f'width="{width}" height="{height}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}">',
        f"<style>{STYLE}</style>",
        f'<rect {size} rx="6" class="page"/>',
        text(MARGIN, 30, "tidewheel beside the best peer", style="title"),
        text(MARGIN, 48, key, style="quiet"),
    ]
    for column in range(COLUMNS):
        if own := rows[column * per_column :][:per_column]:
            parts.append(f'<g transform="translate({MARGIN + column * COLUMN_WIDTH} {TOP})">')
            parts += scale(len(own) * LINE)
            for line, (name, result) in enumerate(own):
                parts += bar(line * LINE, name, result)
            parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])
