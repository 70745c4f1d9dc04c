"""python -m benchmarks.chart draws the summary table of docs/reference/performance.md, for the README."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 400, 300, 28
LONGEST = 10.0  # a larger speed-up is drawn at this length
STYLE = "text{font:13px system-ui,sans-serif;fill:#1f2a24} .peer{fill:#66726b} .figure{font-weight:600}"


def draw(summary: str) -> str:
    rows = [
        [cell.strip() for cell in line.split("|")[1:4]]
        for line in summary.splitlines()
        if line.startswith("|")
    ][2:]
    height, unit, shapes = ROW_HEIGHT * (len(rows) + 2), BAR_WIDTH / LONGEST, []
    for index, (work, peer, speed_up) in enumerate(rows):
        figure = speed_up.split("×")[0]
        top, length = (
            ROW_HEIGHT * (index + 1.5),
            unit * min(float(figure), LONGEST),
        )
        shapes.append(
            f'<text x="{LABEL_WIDTH - 10}" y="{top + 14}" text-anchor="end">{escape(work)} '
            f'<tspan class="peer">· {escape(peer)}</tspan></text>'
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.0f}" height="19" rx="3" fill="#2f7d54"/>'
            f'<text class="figure" x="{LABEL_WIDTH + length + 6:.0f}" y="{top + 14}">{figure}×</text>'
        )
    width, even = LABEL_WIDTH + BAR_WIDTH + 60, LABEL_WIDTH + unit
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">'
        f"<title>Woodlot's speed-up over its fastest peers</title><style>{STYLE}</style>"
        f'<rect width="100%" height="100%" rx="8" fill="#fff"/>\n' + "\n".join(shapes) + "\n"
        f'<path d="M{even} {ROW_HEIGHT + 4}V{height - 12}" stroke="#1f2a24" stroke-dasharray="3 3"/>'
        f'<text class="peer" x="{even}" y="{ROW_HEIGHT - 2}" text-anchor="middle">the peer</text></svg>\n'
    )


if __name__ == "__main__":
    page = (DOCS / "reference/performance.md").read_text()
    (DOCS / "images/speed.svg").write_text(draw(page.split("## Summary")[1].split("\n## ")[0]))
