"""The canvas and styles of all charts. Shape, dash and text carry meaning, as well as colour."""

import base64
import io
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairgauge.base.errors import InputError

INK, GREY, BAND = "#1c2430", "#6b7480", "#e4efe6"
MARKS = {
    "breach": ("X", "#b3261e", 9),
    "watch": ("^", "#9a6700", 7),
    "ok": ("o", "#1b6e3c", 6),
    "unsure": ("o", GREY, 6),
    "reference": ("+", GREY, 9),
    "reported": ("s", GREY, 5),
    "unknown": ("$?$", GREY, 7),
}
"""The marker, colour and size that show each status."""
LINES = [
    {"color": colour, "linestyle": dash, "marker": marker}
    for colour, dash, marker in (
        ("#0b5cad", "-", "o"),
        ("#c4501b", "--", "s"),
        ("#1b6e3c", "-.", "^"),
        ("#7b3fa0", ":", "D"),
        ("#8a6d00", (0, (5, 1, 1, 1, 1, 1)), "v"),
        (INK, (0, (8, 3)), "P"),
    )
]
"""The styles of the lines of one chart, which can tell so many apart."""
WIDTH = 8.6
_TITLE_WIDTH = 100
"""In characters. The other sizes are in inches."""
_LINE_HEIGHT = 0.17
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # A group may be named $5-$10.
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "timezone": "UTC",
    "date.converter": "concise",
    "svg.fonttype": "none",
    "svg.hashsalt": "fairgauge",
}
_LOCK = threading.RLock()  # Matplotlib's settings and fonts are shared by all threads.


@contextmanager
def _styled() -> Iterator[None]:
    import matplotlib

    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # In an SVG the viewer's fonts draw the text, so a glyph missing here does not matter.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@dataclass(frozen=True)
class Chart:
    """A drawn chart, which shows itself in a notebook. `figure` is a Matplotlib figure."""

    title: str
    figure: Any
    _svg: str = field(default="", repr=False)

    def save(self, path: str | Path) -> None:
        """Write SVG, PNG or PDF, by the file's ending."""
        if Path(path).suffix.lower() not in (".svg", ".png", ".pdf"):
            raise InputError(f"{path}: a chart is saved as .svg, .png or .pdf")
        with _styled():
            self.figure.savefig(path, dpi=150)

    def drawn(self) -> "Chart":
        """The chart as SVG only. That takes a second, and far less memory than the figure."""
        return Chart(self.title, None, self._repr_svg_())

    def _repr_svg_(self) -> str:
        if self._svg:
            return self._svg
        text = io.StringIO()
        with _styled():
            self.figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    @property
    def data_url(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self._repr_svg_().encode()).decode()


@contextmanager
def drawing(title: str, height: float) -> Iterator[tuple[Chart, Any]]:
    """A new chart and its axes."""
    with _styled():
        from matplotlib.figure import Figure

        lines = textwrap.wrap(label(title, 2 * _TITLE_WIDTH - 20), _TITLE_WIDTH)
        figure = Figure((WIDTH, height + _LINE_HEIGHT * len(lines[1:])), layout="constrained")
        figure.suptitle("\n".join(lines), x=0.005, ha="left", fontsize=10, fontweight="bold")
        yield Chart(title, figure), figure.add_subplot()


def label(text: str, length: int = 44) -> str:
    """Users' text, short and safe for XML."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}\u2026{text[-length // 2 :]}"


def legend(axes: Any, handles: list[Any]) -> None:
    """Put the legend below the plot, where it hides nothing."""
    labels = [handle.get_label() for handle in handles]
    columns = 2 if max(map(len, labels), default=0) > 24 else 4
    axes.figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, handlelength=3.2, fontsize=8.5
    )
