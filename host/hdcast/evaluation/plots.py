"""Pictures of an evaluation."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from hdcast.evaluation.scores import FROZEN_MODEL, LEARNING_MODEL, Evaluation, Trace
from hdcast_firmware.kernel.frame import IS_REPEAT, IS_SPIKE

MOST_SERIES = 4
_CLOSE_UP = 200  # readings
_OVERVIEW_POINTS = 600
_INK, _BLUE, _PALE_BLUE, _RED, _GREY = "#1f2933", "#1668c9", "#8db8ea", "#d1372c", "#9aa5b1"
_BASELINE_COLOURS = (_GREY, "#b9975b", "#52606d")
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "date.converter": "concise",
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "hdcast",
    "text.parse_math": False,  # a column may be called "cost ($)"
    "text.usetex": False,
}


def forecast_picture(evaluation: Evaluation, file_format: str) -> bytes:
    """The whole span and a close-up of its end, for each of the first few series."""
    trace = evaluation.trace
    codes = np.flatnonzero(np.bincount(trace.log.series))[:MOST_SERIES]
    with _figure(10, 4.6 if len(codes) == 1 else 3.4 * len(codes)) as figure:
        panels = figure.subplots(2 * len(codes), height_ratios=[2, 3] * len(codes))
        for code, overview, close_up in zip(codes, panels[::2], panels[1::2], strict=True):
            accepted = trace.status & IS_REPEAT == 0
            entries = np.flatnonzero((trace.log.series == code) & accepted)
            name = trace.log.series_names[code] if trace.log.series_names else evaluation.target
            name = "".join(filter(str.isprintable, name))[:80]
            _draw(overview, trace, entries, thin=True)
            overview.set_title(f"{name}: all scored readings")
            _draw(close_up, trace, entries[-_CLOSE_UP:], thin=False)
            close_up.set_title(
                f"The last {len(entries[-_CLOSE_UP:])}, as predicted before each came"
            )
        panels[1].legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4)
        return _render(figure, file_format)


def error_picture(evaluation: Evaluation, file_format: str) -> bytes:
    """RMSE of each method: lines over the horizons, or bars if there is one."""
    horizons = evaluation.by_horizon()
    methods = [score.method for score in next(iter(horizons.values()))]
    colours = {FROZEN_MODEL: _PALE_BLUE, LEARNING_MODEL: _BLUE}
    colours |= zip(methods[len(colours) :], _BASELINE_COLOURS, strict=False)
    errors = {m: [evaluation.score(m, horizon).rmse for horizon in horizons] for m in methods}
    with _figure(5, 2.7) as figure:
        axes = figure.subplots()
        if len(horizons) == 1:
            axes.barh(methods, [errors[m][0] for m in methods], color=[colours[m] for m in methods])
            axes.invert_yaxis()
            axes.set_xlabel("RMSE")
        else:
            for method in methods:
                axes.plot(list(horizons), errors[method], ".-", c=colours[method], label=method)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set(xlabel="steps ahead", ylabel="RMSE", ylim=(0, None))
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        return _render(figure, file_format)


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # In SVG the browser's fonts draw the text, so a name in any script is fine.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height))


def _render(figure: Figure, file_format: str) -> bytes:
    picture = io.BytesIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"]) if file_format == "svg" else {}
    figure.savefig(picture, format=file_format, dpi=120, metadata=metadata)
    return picture.getvalue()


def _draw(axes: Axes, trace: Trace, entries: NDArray[np.int64], thin: bool) -> None:
    log = trace.log
    if not len(entries):
        return
    x = log.row[entries] + 1 if log.time is None else log.time[entries].astype("datetime64[ms]")
    actual = log.target[entries]
    prediction, low, high = trace.band[entries].T
    spikes = np.flatnonzero(trace.status[entries] & IS_SPIKE)
    spikes = spikes[:: 1 + len(spikes) // _OVERVIEW_POINTS]
    if thin and len(entries) > _OVERVIEW_POINTS:
        # Envelopes keep every extreme in view at any length, in a page of bounded size.
        edges = np.linspace(0, len(entries), _OVERVIEW_POINTS, endpoint=False).astype(int)
        for bottom, top, colour in ((low, high, _PALE_BLUE), (actual, actual, _INK)):
            envelope = np.fmin.reduceat(bottom, edges), np.fmax.reduceat(top, edges)
            axes.fill_between(x[edges], *envelope, color=colour, linewidth=0.5)
    else:
        axes.fill_between(x, low, high, color=_PALE_BLUE, alpha=0.5, lw=0, label="interval")
        axes.plot(x, prediction, color=_BLUE, linewidth=1.2, label="prediction")
        axes.plot(x, actual, ".", color=_INK, markersize=3, label="reading")
    if len(spikes):
        axes.plot(x[spikes], actual[spikes], "x", color=_RED, markersize=5, label="spike")
    axes.margins(x=0.005)
