"""A bootstrap's distribution as a density plot, with its estimate and interval."""

import math
from collections.abc import Callable
from textwrap import wrap
from xml.etree.ElementTree import Element

import numpy as np

from woodlot.evaluate.bootstrap import Bootstrap, Resampling
from woodlot.explain.svg import BLUE, FAINT, INK, RED, add, new_page, shorten, text_width, to_bytes
from woodlot.explain.wording import number, printable

WIDTH, LEFT, RIGHT, PLOT_HEIGHT, LINE = 760, 40, 720, 240, 18
CHARACTERS_PER_LINE = 92


def bootstrap_svg(request: Resampling, result: Bootstrap) -> bytes:
    title, spread = _title(request, result), result.upper - result.lower
    estimate, lower, upper = (number(each, spread) for each in (result.estimate, result.lower, result.upper))
    summary = (
        f"Estimate {estimate}. The {100 * result.confidence:g}% interval, {lower} to {upper}, "
        f"{'excludes' if result.excludes_zero else 'includes'} zero. {result.n_resamples:,} resamples."
    )
    titles, summaries = wrap(title, CHARACTERS_PER_LINE), wrap(summary, CHARACTERS_PER_LINE)
    notes = [
        line for warning in result.warnings for line in wrap(printable(warning.message), CHARACTERS_PER_LINE)
    ]
    top = LINE * (len(titles + summaries) + 2)
    floor = top + PLOT_HEIGHT
    page = new_page(WIDTH, floor + LINE * (len(notes) + 2.5), title)
    for row, line in enumerate(titles + summaries):
        add(
            page,
            "text",
            line,
            x=LEFT,
            y=LINE * (row + 1.5),
            font_weight="bold" if row < len(titles) else "normal",
        )
    for row, line in enumerate(notes):
        add(page, "text", line, x=LEFT, y=floor + LINE * (row + 2.7), font_style="italic")

    x, density = result.distribution.x, result.distribution.density
    first, last = min(x[0], result.estimate), max(x[-1], result.estimate)

    def place(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * ((value - first) / (last - first) if last > first else 0.5)

    if density:
        _draw_density(page, list(map(place, x)), density, place(result.lower), place(result.upper), floor)
    _draw_axis(page, first, last, place, floor)
    for value, label, colour, dashes in [
        (0.0, "zero", RED, "5 4"),
        (result.estimate, "estimate", INK, "none"),
    ]:
        if first <= value <= last:
            at = place(value)
            add(page, "line", x1=at, x2=at, y1=top, y2=floor, stroke=colour, stroke_dasharray=dashes)
            add(page, "text", label, x=at + 4, y=top + (10 if colour == INK else 26), fill=colour)
    return to_bytes(page)


def _title(request: Resampling, result: Bootstrap) -> str:
    names = {"std": "Standard deviation", "quantile": f"{request.quantile:g} quantile"}
    statistic = names.get(request.statistic, request.statistic.title())
    title = f"{statistic} of {shorten(printable(request.column), 60)}"
    if request.group_by is None:
        return title
    levels = [shorten(printable(group.level), 40) for group in result.groups if group.level is not None]
    return f"{title} by {shorten(printable(request.group_by), 60)}: {' minus '.join(levels)}"


def _draw_density(
    page: Element, x: list[float], density: list[float], low: float, high: float, floor: float
) -> None:
    y = floor - 0.88 * PLOT_HEIGHT * (np.array(density) / max(density))

    def outline(places: list[float]) -> str:
        curve = [f"{at:.1f},{height:.1f}" for at, height in zip(places, np.interp(places, x, y), strict=True)]
        return " ".join([f"{places[0]:.1f},{floor}", *curve, f"{places[-1]:.1f},{floor}"])

    interval = [low, *(at for at in x if low < at < high), high]
    add(page, "polygon", points=outline(interval), fill=BLUE, fill_opacity=0.3)
    add(page, "polyline", points=outline(x), fill="none", stroke=BLUE, stroke_width=1.5)


def _draw_axis(
    page: Element, first: float, last: float, place: Callable[[float], float], floor: float
) -> None:
    add(page, "line", x1=LEFT, x2=RIGHT, y1=floor, y2=floor, stroke=FAINT)
    ticks, span = [first], last - first
    if span > 1e-300:
        least = span * max(70, text_width(number(last, span)) + 20) / (RIGHT - LEFT)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        ticks = [step * k for k in range(math.ceil(first / step), math.floor(last / step) + 1)]
    for tick in ticks:
        add(page, "line", x1=place(tick), x2=place(tick), y1=floor, y2=floor + 5, stroke=FAINT)
        add(page, "text", number(tick, span), x=place(tick), y=floor + LINE, text_anchor="middle")
