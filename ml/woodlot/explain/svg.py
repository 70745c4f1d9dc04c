"""A page to draw on. ElementTree escapes whatever is written, so names stay text."""

from unicodedata import east_asian_width
from xml.etree.ElementTree import Element, SubElement, tostring

INK, FAINT, BLUE, RED = "#1f2933", "#8793a0", "#2b7bba", "#c2410c"
FONT_SIZE = 12
# In a monospaced font a text's width is known without the font at hand.
CHARACTER_WIDTH = 0.605 * FONT_SIZE


def new_page(width: float, height: float, title: str) -> Element:
    page = Element(
        "svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width:.0f} {height:.0f}", role="img"
    )
    page.attrib |= {"width": f"{width:.0f}", "height": f"{height:.0f}", "fill": INK}
    page.attrib |= {
        "font-family": "DejaVu Sans Mono, Menlo, Consolas, monospace",
        "font-size": str(FONT_SIZE),
    }
    add(page, "title", title)
    add(page, "rect", width=width, height=height, fill="white")
    return page


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    """An underscore in an attribute's name stands for a hyphen."""
    element = SubElement(parent, tag)
    element.text = text
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 2):g}")
    return element


def to_bytes(page: Element) -> bytes:
    return tostring(page, encoding="unicode").encode()


def text_width(text: str) -> float:
    return CHARACTER_WIDTH * sum(1 + (east_asian_width(character) in "WF") for character in text)


def shorten(text: str, most: int) -> str:
    """Cut out the middle, since long names often differ only at the end."""
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
