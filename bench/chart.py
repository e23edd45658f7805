"""Rates as an SVG bar chart, in multiples of libzmq."""

import math
from html import escape

from results import Result
from rows import BARE, ZLINK

LABEL_WIDTH, PLOT_WIDTH, MARGIN, ROW_HEIGHT, TOP = 330, 520, 60, 20, 56
OURS, LIMIT, TARGET = "#1f6feb", "#d0d7de", "#cf222e"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(results: list[Result]) -> str:
    bars = [
        (result.row, ratio, result.ratio(BARE.name, "rate") or 0)
        for result in results
        if result.row.figure == "rate" and (ratio := result.ratio(ZLINK.name, "rate"))
    ]
    goals = [
        [goal.bound for goal in row.targets if (goal.figure, goal.against) == ("rate", "libzmq")]
        for row, _, _ in bars
    ]
    lengths = [length for _, *pair in bars for length in pair] + [
        max(row, default=1) for row in goals
    ]
    longest = max(lengths, default=1)

    def reach(ratio: float) -> float:
        """On a square-root scale, so that 1.5x stays readable beside 50x."""
        return PLOT_WIDTH * math.sqrt(ratio / longest)

    width, height = LABEL_WIDTH + PLOT_WIDTH + MARGIN, TOP + ROW_HEIGHT * len(bars) + 10
    shapes = [box(0, 0, width, height, "white"), text(10, 22, "Messages a second; libzmq is 1x")]
    for index, (name, colour) in enumerate(
        (("libzlink", OURS), ("bare socket", LIMIT), ("target", TARGET))
    ):
        left = LABEL_WIDTH + 110 * index
        shapes += [box(left, 12, 12, 12, colour), text(left + 18, 22, name)]
    for mark in (mark for mark in (1, 2, 4, 8, 16, 32, 64, 128) if mark <= longest):
        x = LABEL_WIDTH + reach(mark)
        shapes += [
            box(x, TOP - 4, 1, height - TOP, "#eaeef2"),
            text(x, TOP - 10, f"{mark}x", "middle"),
        ]
    for index, ((row, ratio, limit), bounds) in enumerate(zip(bars, goals, strict=True)):
        y = TOP + ROW_HEIGHT * index
        shapes += [
            text(LABEL_WIDTH - 8, y + 12, row.label, "end"),
            box(LABEL_WIDTH, y, reach(limit), 16, LIMIT),
            box(LABEL_WIDTH, y + 3, reach(ratio), 10, OURS),
            *(box(LABEL_WIDTH + reach(bound), y, 2, 16, TARGET) for bound in bounds),
            text(LABEL_WIDTH + reach(max(ratio, limit, *bounds)) + 6, y + 12, f"{ratio:.1f}x"),
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        f' width="{width}" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *shapes, "</svg>\n"])
