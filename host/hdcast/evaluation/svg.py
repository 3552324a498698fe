"""A chart as HTML and SVG that fills any width.

Only the data is stretched. Text and lines keep their size, so that a phone shows them as clearly
as a desktop, which no picture of a fixed size does.
"""

import datetime
import math
from collections.abc import Iterable
from html import escape

import numpy as np

from hdcast.evaluation.charts import Chart, Layer
from hdcast.evaluation.scores import LARGEST
from hdcast.evaluation.timeline import Floats
from hdcast.model.times import DAY_MS, HOUR_MS, MONTH_MS

Ticks = list[tuple[float, str]]
Range = tuple[float, float]

_GRID = 2000  # the data's square, in SVG units
_MOST_TICKS = 5
_TIME_STEPS = (
    *(count * unit for unit in (1000, 60_000) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR_MS for count in (1, 2, 3, 6, 12, 24, 48, 96, 168, 336)),
)
_MONTH_STEPS = (1, 2, 3, 6, *(12 * size * 10**power for power in range(9) for size in (1, 2, 5)))
_STROKES = {
    "line": 'fill="none" stroke-width="1.7"',
    "dashes": 'fill="none" stroke-width="1" stroke-dasharray="4 4"',
    "dots": 'fill="none" stroke-width="3.6"',
    "band": 'fill-opacity=".45" stroke-width="0"',
    "envelope": 'fill-opacity=".7" stroke-opacity=".7" stroke-width=".8"',
}
STYLE = """
.hdcast-charts { display: grid; gap: 1em 2.5em; margin: 1em 0; max-width: 1000px;
                 grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)) }
.hdcast-charts figure { margin: 0; min-width: 0 }
.hdcast-charts figcaption { font-weight: 600; font-size: .92em; text-align: left }
.hdcast-charts .plot { display: block; width: 100%; height: 190px; margin: 0; overflow: visible }
.hdcast-charts text { font-size: 12px; fill: currentColor; opacity: .75 }
.hdcast-charts .axis { stroke: currentColor; stroke-opacity: .12 }
.hdcast-charts path { vector-effect: non-scaling-stroke; stroke-linecap: round;
                      stroke-linejoin: round }
.hdcast-charts .key { font-size: .8em; display: flex; flex-wrap: wrap; gap: 0 1em }
.hdcast-charts .key i { display: inline-block; width: .8em; height: .8em; margin-right: .35em }
"""


def charts_html(charts: Iterable[Chart]) -> str:
    figures = "".join(map(_figure, charts))
    return f'<div class="hdcast-charts">{figures}</div>' if figures else ""


def _figure(chart: Chart) -> str:
    layers = chart.layers
    heights = [y for layer in layers for y in (layer.y, layer.top) if y is not None]
    across = _extent([layer.x for layer in layers], 0.01)
    up = _extent([*heights, np.array(chart.y_range, float)], 0.03)
    y_ticks = [(at, text + chart.y_suffix) for at, text in _number_ticks(up)]
    marks = []
    for at, text in y_ticks:
        y = f"{1 - _share(at, up):.1%}"
        marks.append(f'<line class="axis" x2="100%" y1="{y}" y2="{y}"/>')
        marks.append(f'<text x="-6" y="{y}" dy="4" text-anchor="end">{text}</text>')
    for at, text in _x_ticks(chart, across):
        x = f"{_share(at, across):.1%}"
        marks.append(f'<line class="axis" y2="100%" x1="{x}" x2="{x}"/>')
        marks.append(f'<text x="{x}" y="100%" dy="15" text-anchor="middle">{text}</text>')
    marks.append(f'<text x="50%" y="100%" dy="31" text-anchor="middle">{chart.x_label}</text>')
    paths = "".join(_path(layer, across, up) for layer in layers)
    keys = "".join(
        f'<span><i style="background: {layer.colour}"></i>{escape(layer.label)}</span>'
        for layer in layers
        if layer.label
    )
    left, below = 10 + 8 * max(len(text) for _, text in y_ticks), 38 if chart.x_label else 22
    return (
        f"<figure><figcaption>{escape(chart.title)}</figcaption>"
        f'<div style="padding: 10px 16px {below}px {left}px">'
        f'<svg class="plot" role="img" aria-label="{escape(chart.title)}">{"".join(marks)}'
        f'<svg viewBox="0 0 {_GRID} {_GRID}" preserveAspectRatio="none">{paths}</svg></svg>'
        f'</div><div class="key">{keys}</div></figure>\n'
    )


def _extent(parts: list[Floats], margin: float) -> Range:
    values = np.concatenate(parts)
    values = values[np.isfinite(values)].clip(-LARGEST, LARGEST)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    pad = max((high - low) * margin, abs(low) * 1e-12) if high > low else abs(low) * 1e-3 or 1.0
    return low - pad, high + pad


def _share(value: float, extent: Range) -> float:
    return (value - extent[0]) / (extent[1] - extent[0])


def _path(layer: Layer, across: Range, up: Range) -> str:
    def points(x: Floats, y: Floats) -> list[str]:
        columns = np.interp(x, across, (0, _GRID)), np.interp(y, up, (_GRID, 0))
        return [f"{left:.0f} {down:.0f}" for left, down in zip(*columns, strict=True)]

    known = np.isfinite(layer.y) & np.isfinite(layer.y if layer.top is None else layer.top)
    strokes = []
    for run in np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2):
        part = slice(*run)
        corners = points(layer.x[part], layer.y[part])
        if layer.top is not None:
            corners += points(layer.x[part], layer.top[part])[::-1]
        if layer.kind == "dots" or len(corners) == 1:
            strokes += [f"M{corner}h.01" for corner in corners]
        else:
            strokes.append("M" + "L".join(corners) + "z" * (layer.top is not None))
    fill = "" if layer.top is None else f' fill="{layer.colour}"'
    return f'<path stroke="{layer.colour}"{fill} {_STROKES[layer.kind]} d="{"".join(strokes)}"/>'


def _multiples(step: float, extent: Range) -> list[float]:
    first, last = math.ceil(extent[0] / step), math.floor(extent[1] / step)
    return [count * step for count in range(first, last + 1)]


def _number_ticks(extent: Range, least_step: float = 1e-300) -> Ticks:
    rough = max((extent[1] - extent[0]) / _MOST_TICKS, least_step)
    power = math.floor(math.log10(rough))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= rough)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    plain = decimals <= 6 and max(map(abs, extent)) < 1e10
    return [
        (at, f"{at:,.{decimals}f}" if plain else f"{at:.9g}") for at in _multiples(step, extent)
    ]


def _x_ticks(chart: Chart, extent: Range) -> Ticks:
    if chart.x_kind == "number":
        return _number_ticks(extent, least_step=1)
    rough = (extent[1] - extent[0]) / _MOST_TICKS
    if chart.x_kind == "time of week":
        step, form = (DAY_MS, "%a") if rough > DAY_MS / 2 else (6 * HOUR_MS, "%H:%M")
        return [(at, _time_text(at, form)) for at in _multiples(step, extent)]
    if rough > _TIME_STEPS[-1]:
        months = next(n for n in _MONTH_STEPS if n * MONTH_MS >= rough)
        counts = _multiples(months, (extent[0] / MONTH_MS, extent[1] / MONTH_MS))
        firsts = np.array(counts, "M8[M]").astype("M8[ms]").astype(float).tolist()
        return [(at, _time_text(at, "%b %Y" if months < 12 else "%Y")) for at in firsts]
    step = next(step for step in _TIME_STEPS if step >= rough)
    clock = "%H:%M" if step >= 60_000 else "%H:%M:%S"
    return [
        (at, _time_text(at, clock if at % DAY_MS else "%b %d")) for at in _multiples(step, extent)
    ]


def _time_text(ms: float, form: str) -> str:
    moment = np.datetime64(int(ms), "ms").item()
    return moment.strftime(form) if isinstance(moment, datetime.datetime) else ""
