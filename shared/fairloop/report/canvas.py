"""Matplotlib, set up once, giving SVG that a strict content security policy allows inline."""

import hashlib
import io
import threading
import warnings
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import orjson
from cachetools import LRUCache
from markupsafe import Markup

INK, MUTED, RULE = "#17212b", "#566372", "#e3e8ee"
WIDTH = 410  # points; legible from a phone's width to half of a desktop's
LETTER = 6.6  # the width to allow for one letter of a label

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a group may be named "$5 to $10"
    "font.size": 11.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#aab4c0",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "xtick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
}
_drawn: LRUCache[str, Markup] = LRUCache(256)
_one_at_a_time = threading.Lock()  # Matplotlib's settings are global


def draw(paint: Callable[..., None], *data: Any, height: float = 236, left: float = 62, bottom: float = 46) -> Markup:
    """`paint(axes, *data)` as an SVG element. A chart whose data has not changed is not drawn again."""
    described = orjson.dumps([paint.__name__, data, height, left, bottom], option=orjson.OPT_SERIALIZE_NUMPY)
    key = hashlib.sha256(described).hexdigest()
    with _one_at_a_time:
        if key not in _drawn:
            _drawn[key] = _inline(_svg(lambda axes: paint(axes, *data), key, height, left, bottom))
        return _drawn[key]


def _svg(paint: Callable[[Any], None], salt: str, height: float, left: float, bottom: float) -> str:
    import matplotlib.style  # on use, since it takes half a second
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts set the text
        sheet = Figure((WIDTH / 72, height / 72), dpi=72, frameon=False)
        box = (left / WIDTH, bottom / height, (WIDTH - left - 20) / WIDTH, (height - bottom - 8) / height)
        paint(sheet.add_axes(box, facecolor="none"))
        sheet.savefig(text := io.StringIO(), format="svg")
    return text.getvalue()


def label(text: Any, max_length: int = 22) -> str:
    """One line that fits beside an axis."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= max_length else f"{line[: max_length // 2]}…{line[-((max_length - 1) // 2) :]}"


def _inline(document: str) -> Markup:
    """Turn styles into attributes, and leave the size and the typeface to the page."""
    root = ElementTree.fromstring(document)
    for element in list(root.iter()):
        element.tag = element.tag.partition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("}style", "}metadata"))]
        if element.tag == "g":
            element.attrib.pop("id", None)  # every chart has the same ones
        if target := element.attrib.pop("{http://www.w3.org/1999/xlink}href", None):
            element.set("href", target)
        for rule in filter(None, element.attrib.pop("style", "").split(";")):
            name, _, value = map(str.strip, rule.partition(":"))
            if name != "font-family":
                element.set(name, value)
    root.attrib = {"viewBox": root.attrib["viewBox"], "stroke-linejoin": "round", "aria-hidden": "true"}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
