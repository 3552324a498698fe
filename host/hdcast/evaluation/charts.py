"""What each picture shows. `svg` draws a chart for a page, and `plots` with matplotlib."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hdcast.evaluation.outlooks import Outlook
from hdcast.evaluation.scores import FROZEN_MODEL, LEARNING_MODEL, MODES, TOTAL, Sheet
from hdcast.evaluation.timeline import Floats, Indexes
from hdcast.logs import Log
from hdcast.model.rhythm import UsualReadings
from hdcast.model.times import DAY_MS, describe_duration

BLUE, PALE_BLUE, RED, GREY = "#1668c9", "#8db8ea", "#d1372c", "#8793a1"
INK = "currentColor"  # the text's, so that it also shows in a dark notebook
_RIVAL_COLOURS = (GREY, "#b9975b", "#2f8132", "#a23bb8", RED, "#0f9ba8")
_CLOSE_UP = 120  # readings
_MOST_POINTS = 400
_FIRST_MONDAY_MS = 4 * DAY_MS


@dataclass(frozen=True, eq=False)
class Layer:
    kind: Literal["line", "dashes", "dots", "band", "envelope"]
    label: str
    colour: str
    x: Floats
    y: Floats
    top: Floats | None = None  # of a band or an envelope, whose bottom is `y`


@dataclass(frozen=True, eq=False)
class Chart:
    """Dates and times of the week are in milliseconds since 1970."""

    title: str
    layers: list[Layer]
    x_kind: Literal["number", "date", "time of week"] = "number"
    x_label: str = ""
    y_range: tuple[float, ...] = ()  # values that the vertical axis must include
    y_suffix: str = ""


def outlook_chart(outlook: Outlook, aim: float) -> Chart:
    forecast, low, high = outlook.band.T
    at = outlook.forecast_at
    if len(at) == 1:  # one step has no width of its own
        at = at + np.array([-0.4, 0.4]) * (at - outlook.origin)
        forecast, low, high = np.repeat(outlook.band, 2, axis=0).T
    before = outlook.read_at <= outlook.origin
    layers = [
        Layer("band", f"{aim:.0%} interval", PALE_BLUE, at, low, high),
        Layer("line", "readings so far", GREY, outlook.read_at[before], outlook.readings[before]),
    ]
    if not before.all():
        came = outlook.read_at[~before], outlook.readings[~before]
        layers.append(Layer("dots", "what came", INK, *came))
    layers.append(Layer("line", "forecast", BLUE, at, forecast))
    if outlook.timed:
        return Chart(outlook.title, layers, "date")
    return Chart(outlook.title, layers, x_label="steps ahead")


def horizon_charts(sheet: Sheet, period_ms: int | None, aim: float) -> list[Chart]:
    """Error and coverage against how far ahead the forecast was."""
    if len(sheet.horizons) == 1:
        return []
    x = np.array(sheet.horizons, float)
    label = f"steps of {describe_duration(period_ms)} ahead" if period_ms else "steps ahead"
    rivals = [method for method in sheet.methods if method not in MODES]
    colours = dict(zip(rivals, np.resize(_RIVAL_COLOURS, len(rivals)).tolist(), strict=True))
    colours |= {FROZEN_MODEL: PALE_BLUE, LEARNING_MODEL: BLUE}
    errors = []
    held = [Layer("dashes", "aim", INK, x[[0, -1]], np.full(2, 100 * aim))]
    for method, colour in colours.items():
        errors.append(Layer("line", method, colour, x, sheet.errors(method)[:TOTAL]))
        coverage = sheet.coverage[sheet.methods.index(method), :TOTAL]
        if np.isfinite(coverage).any():
            held.append(Layer("line", method, colour, x, 100 * coverage))
    unit = f", as a multiple of {sheet.relative_to}'s" if sheet.relative_to else ""
    shares = (100 * aim - 15, 100)
    return [
        Chart(f"Error by horizon: RMSE{unit}", errors, x_label=label, y_range=(0,)),
        Chart("Readings in the interval", held, x_label=label, y_range=shares, y_suffix="%"),
    ]


def rhythm_chart(usual: UsualReadings, series: int) -> Chart:
    values = usual.values[series]
    length = len(values) * usual.slot_ms
    since_monday = (
        usual.first_time - _FIRST_MONDAY_MS + np.arange(len(values)) * usual.slot_ms
    ) % length
    order = np.argsort(since_monday)
    x = (_FIRST_MONDAY_MS + since_monday[order]).astype(float)
    title = f"The usual {'week' if length > DAY_MS else 'day'}, as the model has learned it"
    return Chart(title, [Layer("line", "", BLUE, x, values[order])], "time of week")


def overview_chart(log: Log, entries: Indexes, band: Floats, spikes: Indexes) -> Chart:
    """All of one series' scored readings. `band` has a row for each entry of the log."""
    title = "All scored readings, with the intervals given just before them"
    if len(entries) <= _MOST_POINTS:
        return _predictions(title, log, entries, band, spikes)
    # Envelopes keep every extreme in view at any length, in a page of bounded size.
    edges = np.linspace(0, len(entries), _MOST_POINTS, endpoint=False).astype(int)
    x, actual = _places(log, entries[edges]), log.target[entries]
    lows, highs = (
        np.fmin.reduceat(band[entries, 1], edges),
        np.fmax.reduceat(band[entries, 2], edges),
    )
    extremes = np.fmin.reduceat(actual, edges), np.fmax.reduceat(actual, edges)
    layers = [
        Layer("band", "interval", PALE_BLUE, x, lows, highs),
        Layer("envelope", "readings", INK, x, *extremes),
    ]
    return _over_log(title, layers, log, spikes[:: 1 + len(spikes) // _MOST_POINTS])


def close_up_chart(log: Log, entries: Indexes, band: Floats, spikes: Indexes) -> Chart:
    last = entries[-_CLOSE_UP:]
    title = f"The last {len(last)} readings, as predicted just before each came"
    return _predictions(title, log, last, band, spikes[spikes >= last[0]])


def _predictions(title: str, log: Log, entries: Indexes, band: Floats, spikes: Indexes) -> Chart:
    x, (prediction, low, high) = _places(log, entries), band[entries].T
    layers = [
        Layer("band", "interval", PALE_BLUE, x, low, high),
        Layer("line", "prediction", BLUE, x, prediction),
        Layer("dots", "reading", INK, x, log.target[entries]),
    ]
    return _over_log(title, layers, log, spikes)


def _over_log(title: str, layers: list[Layer], log: Log, spikes: Indexes) -> Chart:
    if len(spikes):
        layers.append(Layer("dots", "spike", RED, _places(log, spikes), log.target[spikes]))
    return Chart(title, layers, x_label="row") if log.time is None else Chart(title, layers, "date")


def _places(log: Log, entries: Indexes) -> Floats:
    return (log.row[entries] + 1 if log.time is None else log.time[entries]).astype(float)
