"""A line chart, in characters for a terminal and as SVG."""

import math
from dataclasses import dataclass
from html import escape
from itertools import count

import numpy as np

from everlearn.cli.showing import figure

COLUMNS, LINES = 60, 13
MARKS = "#", "-", "."
STROKES = ("#0b62c4", "none"), ("#555555", "7 4"), ("#b85c00", "2 4")  # colour and dashes
LEFT, TOP, WIDTH, HEIGHT = 90, 50, 620, 260  # of the plot within the SVG

Point = tuple[float, float]


@dataclass
class Chart:
    title: str
    figure: str
    rows: list[int]
    """The last row of each stretch."""
    lines: dict[str, list[float | None]]
    """A value for each stretch, or None where it has none."""

    def span(self) -> tuple[float, float]:
        """The bottom and top of the scale: four round steps that hold every value."""
        values = [value for line in self.lines.values() for value in line if value is not None]
        low, high = min(values, default=0), max(values, default=1)
        least = math.floor(math.log10(high - low or abs(high) or 1)) - 1
        steps = (size * 10.0**power for power in count(least) for size in (1, 2, 2.5, 5))
        step = next(s for s in steps if math.ceil(high / s) - math.floor(low / s) <= 4)
        bottom = (math.ceil(high / step) - 4) * step
        bottom = max(bottom, 0) if low >= 0 else bottom
        return bottom, bottom + 4 * step

    def points(self, name: str) -> list[Point]:
        """As shares of the way across and down the plot."""
        (low, high), pairs = self.span(), zip(self.rows, self.lines[name], strict=True)
        return [
            (row / self.rows[-1], (high - y) / (high - low)) for row, y in pairs if y is not None
        ]

    def level(self, down: float) -> str:
        low, high = self.span()
        return figure(self.figure, high * (1 - down) + low * down)


def as_text(chart: Chart) -> str:
    grid, marks = np.full((LINES, COLUMNS), " "), dict(zip(chart.lines, MARKS, strict=True))
    for name in reversed(marks):  # the first is drawn on top
        if points := chart.points(name):
            across, down = (np.array(points) * (COLUMNS - 1, LINES - 1)).T
            columns = np.arange(round(across[0]), round(across[-1]) + 1)
            grid[np.interp(columns, across, down).round().astype(int), columns] = marks[name]
    levels = [chart.level(n / (LINES - 1)) if n % 3 == 0 else "" for n in range(LINES)]
    margin, last = max(map(len, levels)), f"row {chart.rows[-1]:,}"
    plot = [
        f"{y:>{margin}} |{''.join(line)}".rstrip() for y, line in zip(levels, grid, strict=True)
    ]
    key = "   ".join(f"{mark * 3} {name}" for name, mark in marks.items())
    below = f"+{'-' * COLUMNS}", f"0{last:>{COLUMNS}}", key
    return "\n".join([chart.title, *plot, *(" " * (margin + 1) + line for line in below)])


def as_svg(chart: Chart) -> str:
    bottom, parts = TOP + HEIGHT, [_text(LEFT, 28, chart.title)]
    for share in 0, 0.25, 0.5, 0.75, 1:
        x, y = LEFT + share * WIDTH, TOP + share * HEIGHT
        parts.append(f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#dddddd"/>')
        parts.append(_text(LEFT - 8, y + 4, chart.level(share), "end"))
        parts.append(_text(x, bottom + 20, f"{share * chart.rows[-1]:,.0f}", "middle"))
    parts.append(_text(LEFT - 16, bottom + 20, "row", "end"))
    for n, (name, (colour, dashes)) in enumerate(zip(chart.lines, STROKES, strict=True)):
        points = [(LEFT + x * WIDTH, TOP + y * HEIGHT) for x, y in chart.points(name)]
        path, x = " ".join(f"{x:.1f},{y:.1f}" for x, y in points), LEFT + 200 * n
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        parts.append(f'<polyline points="{path}" {style}/>')
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>' for x, y in points]
        parts += [f'<path d="M{x} {bottom + 46}h28" {style}/>', _text(x + 36, bottom + 50, name)]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 40} {bottom + 70}" '
        f'role="img" font-family="sans-serif" font-size="13"><title>{escape(chart.title)}</title>'
        '<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
