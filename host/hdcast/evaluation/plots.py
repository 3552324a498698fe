"""Charts as a matplotlib figure, which a user can change, save or show in a notebook."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from hdcast.evaluation.charts import INK, Chart

_LINES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.6},
    "dashes": {"linewidth": 1, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": ".", "markersize": 5},
}


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def png(self) -> bytes:
        picture = io.BytesIO()
        with warnings.catch_warnings():
            # A name in a script that the font lacks is no reason to alarm the user.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(picture, format="png")
        return picture.getvalue()

    _repr_png_ = png


def picture(charts: Sequence[Chart]) -> Picture:
    figure = Picture((8, 3.2 * len(charts)), dpi=110, layout="constrained")
    for chart, axes in zip(charts, figure.subplots(len(charts), squeeze=False).flat, strict=True):
        _draw(chart, axes)
    return figure


def _draw(chart: Chart, axes: Axes) -> None:
    for layer in chart.layers:
        x = layer.x.astype("datetime64[ms]") if chart.x_kind == "date" else layer.x
        colour = matplotlib.rcParams["text.color"] if layer.colour == INK else layer.colour
        if layer.top is None:
            axes.plot(x, layer.y, color=colour, label=layer.label, **_LINES[layer.kind])
        else:
            axes.fill_between(
                x, layer.y, layer.top, color=colour, alpha=0.45, lw=0, label=layer.label
            )
    if chart.x_kind == "date":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    title = "".join(filter(str.isprintable, chart.title))[:120]
    axes.set_title(title, loc="left", size=11, parse_math=False, usetex=False)  # as "cost ($)"
    axes.set_xlabel(chart.x_label)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    axes.margins(x=0.01)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
