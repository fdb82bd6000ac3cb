"""What the report's figures share: colours, axes, and the way to SVG."""

import contextlib
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence

import matplotlib.style
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from p2pdml.wording import shortened

WIDTH_IN = 11.0
INK, FAINT, RULE = "#1f2933", "#7b8794", "#e4e7eb"
# The first six are Okabe and Ito's, which most colour-blind readers tell apart.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#5b3a9b", "#52606d", "#8c6d31", "#a3b117", "#b2182b", "#00b7b7"),
)
LONGEST_LABEL = 44

_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    # Users' names are text, even with dollar signs in them.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "p2pdml",
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_svg(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", dpi=160, metadata={"Date": None})
    return text.getvalue()


def fitted(label: str) -> str:
    return shortened(label, LONGEST_LABEL)


def spans_decades(values: Sequence[float], ratio: float = 20) -> bool:
    """Whether these read better on a logarithmic axis."""
    finite = [value for value in values if math.isfinite(value)]
    return bool(finite) and 0 < ratio * min(finite) < max(finite)


def number(value: float) -> str:
    """
    >>> number(12000.0), number(0.25), number(3e12)
    ('12,000', '0.25', '3e+12')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.6g}"


def label_ticks(axis: Axis, spell: Callable[[float], str], *, most: int = 6) -> None:
    """Call once the axis has its scale and its data."""
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        decades = math.log10(high / low)
        steps = (1, 2, 5) if 3 * decades <= most else (1, 3) if 2 * decades <= most else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=most + 1))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: spell(value)))


def byte_tick(value: float) -> str:
    """
    >>> byte_tick(2e6), byte_tick(1250)
    ('2 MB', '1.25 kB')
    """
    return ticker.EngFormatter(unit="B").format_data(float(f"{value:.4g}"))
