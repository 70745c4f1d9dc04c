"""One tree as a drawing. It grows to the right, where long names have room."""

from dataclasses import dataclass
from itertools import accumulate
from xml.etree.ElementTree import Element

from woodlot.explain.outline import Outline, Shown, View
from woodlot.explain.svg import BLUE, FAINT, INK, RED, add, new_page, shorten, text_width, to_bytes
from woodlot.explain.wording import BRIEF, condition, heading, outcome, size

DEFAULT_NODES, MAX_NODES = 63, 2_047
MARGIN, TOP, BOX_HEIGHT, ROW_HEIGHT, GAP, PADDING = 16, 44, 38, 46, 28, 8
CLASS_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6bb1", "#a6a629")


@dataclass
class Box:
    shown: Shown
    rule: str
    result: str
    x: float = 0
    y: float = 0  # of the middle
    width: float = 0


def tree_svg(outline: Outline, view: View) -> bytes:
    boxes = {shown.node: _box(outline, shown) for shown in outline.show(view, MAX_NODES, DEFAULT_NODES)}
    _place(outline, boxes)
    title = heading(outline)
    width = max(max(box.x + box.width for box in boxes.values()) + GAP, MARGIN + text_width(title))
    bottom = max(box.y for box in boxes.values()) + BOX_HEIGHT / 2
    note = "… marks a branch that goes on. Set max_depth or node to see it."
    is_cut = any(box.shown.is_truncated for box in boxes.values())
    width = max(width, is_cut * (MARGIN + text_width(note)))
    page = new_page(width + MARGIN, bottom + MARGIN + is_cut * 24, title)
    add(page, "text", title, x=MARGIN, y=MARGIN + 10)
    if is_cut:
        add(page, "text", note, x=MARGIN, y=bottom + 24)
    way = outline.way_to(view.highlight)
    # The highlighted edges come last, to lie on top.
    for node, box in sorted(boxes.items(), key=lambda item: item[0] in way):
        if box.shown.depth:
            _draw_edge(page, boxes[int(outline.nodes.parent[node])], box, node in way)
    lowest = float(outline.tree.value.min())
    for node, box in boxes.items():
        _draw_box(page, outline, box, _colour(outline, node, lowest), node in way)
    return to_bytes(page)


def _box(outline: Outline, shown: Shown) -> Box:
    feature, test = condition(outline, shown.node, BRIEF)
    result = f"{shorten(outcome(outline, shown.node), 32)} · {size(outline, shown.node)}"
    return Box(shown, f"{shorten(feature, 28)} {shorten(test, 64)}", result)


def _place(outline: Outline, boxes: dict[int, Box]) -> None:
    """A column for each depth, a row for each end of a branch, and a split midway between its children."""
    widths = [0.0] * (1 + max(box.shown.depth for box in boxes.values()))
    for box in boxes.values():
        needed = max(text_width(box.rule), text_width(box.result)) + 2 * PADDING
        widths[box.shown.depth] = max(widths[box.shown.depth], needed)
    starts = list(accumulate((width + GAP for width in widths), initial=MARGIN + 0.0))
    for row, box in enumerate(box for box in boxes.values() if not box.shown.is_open):
        box.y = TOP + BOX_HEIGHT / 2 + row * ROW_HEIGHT
    for node, box in reversed(boxes.items()):
        box.x, box.width = starts[box.shown.depth], widths[box.shown.depth]
        if box.shown.is_open:
            box.y = sum(boxes[child].y for child in outline.tree.children[node].tolist()) / 2


def _colour(outline: Outline, node: int, lowest: float) -> tuple[str, float]:
    """The hue is the class, and its strength the share; for a number, the strength is its size."""
    value = outline.value(node)
    if not isinstance(value, list):
        return BLUE, (value - lowest) / (outline.spread or 1)
    strength = (max(value) * len(value) - 1) / (len(value) - 1) if outline.holds_shares else 0.5
    return CLASS_COLOURS[value.index(max(value)) % len(CLASS_COLOURS)], strength


def _draw_edge(page: Element, parent: Box, child: Box, is_marked: bool) -> None:
    route = f"M{parent.x + parent.width:.1f} {parent.y:.1f}h{GAP / 2:g}V{child.y:.1f}H{child.x:.1f}"
    add(
        page,
        "path",
        d=route,
        fill="none",
        stroke=RED if is_marked else FAINT,
        stroke_width=1 + 1.5 * is_marked,
    )


def _draw_box(page: Element, outline: Outline, box: Box, colour: tuple[str, float], is_marked: bool) -> None:
    node, (hue, strength) = box.shown.node, colour
    group = add(page, "g", data_node=str(outline.id_of(node)))
    add(group, "title", f"Node {outline.id_of(node)}: {condition(outline, node)} → {outcome(outline, node)}")
    add(
        group,
        "rect",
        x=box.x,
        y=box.y - BOX_HEIGHT / 2,
        width=box.width,
        height=BOX_HEIGHT,
        rx=5,
        fill=hue,
        fill_opacity=0.04 + 0.46 * strength,
        stroke=RED if is_marked else INK if node < 0 else FAINT,
        stroke_width=1 + 1.5 * is_marked,
    )
    add(group, "text", box.rule, x=box.x + PADDING, y=box.y - 4, font_weight="bold")
    add(group, "text", box.result, x=box.x + PADDING, y=box.y + 12)
    if box.shown.is_truncated:
        add(group, "text", "…", x=box.x + box.width + 5, y=box.y + 1, font_weight="bold")
