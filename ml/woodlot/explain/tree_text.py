"""One tree as rules to read."""

from woodlot.explain.outline import Outline, View
from woodlot.explain.wording import condition, heading, outcome, size

DEFAULT_NODES, MAX_NODES = 1_023, 10_000


def tree_text(outline: Outline, view: View) -> str:
    lines, margins, last_depth = [heading(outline), ""], [""], -1
    way = outline.way_to(view.highlight)
    for shown in outline.show(view, MAX_NODES, DEFAULT_NODES):
        node, depth, is_left = shown.node, shown.depth, shown.depth > last_depth
        branch = ""
        if depth:
            branch = margins[depth - 1] + ("├─ " if is_left else "└─ ")
            margins[depth:] = [margins[depth - 1] + ("│  " if is_left else "   ")]
        more = f" … continues at node={outline.id_of(node)}" if shown.is_truncated else ""
        rule = f"{condition(outline, node)} → {outcome(outline, node)} ({size(outline, node)})"
        lines.append(branch + rule + more + (" ◀" if node in way else ""))
        last_depth = depth
    return "\n".join(lines) + "\n"
