"""An evaluation as one self-contained HTML page."""

from collections.abc import Iterable
from html import escape

import numpy as np

from hdcast.cost.describing import Info
from hdcast.evaluation import plots
from hdcast.evaluation.scores import MODES, Evaluation
from hdcast.logs.timeline import describe_time
from hdcast.model import Model
from hdcast.model.outputs import status_text
from hdcast.model.summary import importance
from hdcast.tables import Table, figure
from hdcast_firmware.kernel.frame import IS_CLIPPED, IS_GAP, IS_MISSING, IS_SPIKE

_MOST_FLAGGED = 20
_MOST_INPUTS = 10
_MEANINGS = {
    "missing": "no reading; the forecast stood in for it",
    "spike": "too far from the forecast; not learned from",
    "gap": "came after skipped periods",
    "repeat": "came too early; ignored and not scored",
    "clipped": "beyond what the fixed point holds",
    "fallback": "predicted from the last value",
    "input-missing": "another input had no value",
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 1000px; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.6em; margin: 0 } h2 { font-size: 1.1em; margin: 1.1em 0 .4em }
.quiet { color: #616e7c; margin: .2em 0 .8em }
.good, .bad { border-left: 4px solid; padding: .3em .8em; margin: .3em 0 }
.good { border-color: #2f8132; background: #eef7ee }
.bad { border-color: #d1372c; background: #fdf0ef }
.pair { display: grid; gap: 0 2.5em;
        grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)) }
svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-size: .92em;
        font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2em .4em; border-bottom: 1px solid #e4e7eb }
th:first-child, td:first-child, .text th, .text td { text-align: left }
.numbers td, .numbers th, .text td:first-child { white-space: nowrap }
section { overflow-x: auto }
.bar { background: #1668c9; height: .7em }
summary { cursor: pointer; margin: .5em 0; color: #1668c9 }
"""


def html_report(model: Model, evaluation: Evaluation, info: Info) -> str:
    title = escape(f"hdcast: {model.target}")
    notices = [(evaluation.verdict(mode), evaluation.beats_baselines(mode)) for mode in MODES]
    notices += [(warning, False) for warning in evaluation.warnings]
    boxes = (f'<p class="{"good" if good else "bad"}">{escape(text)}</p>' for text, good in notices)
    series = np.count_nonzero(np.bincount(evaluation.trace.log.series))
    shown = (
        f", first {plots.MOST_SERIES} of {series:,} series" if series > plots.MOST_SERIES else ""
    )
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p class="quiet">{escape(evaluation.heading())}</p>
{"".join(boxes)}
<h2>Predictions and intervals{shown}</h2>
{_inline(plots.forecast_picture(evaluation, "svg"))}
<div class="pair">
<section><h2>Error by horizon</h2>{_inline(plots.error_picture(evaluation, "svg"))}</section>
<section><h2>Inputs that matter</h2>{_importance(model)}</section>
<section><h2>Scores</h2>{_scores(evaluation)}</section>
<section><h2>On the {escape(info.board.title)}</h2>{_table(info.cost_table())}
<p class="quiet">{escape(info.cost_note())}</p></section>
<section><h2>Flagged readings</h2>{_flagged(evaluation)}</section>
<section><h2>The model</h2>{_table([["", ""], *info.summary.table()], "text")}</section>
</div>
</body>
</html>
"""


def _inline(svg: bytes) -> str:
    text = svg.decode()
    return text[text.index("<svg") :]


def _row(cells: Iterable[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"


def _table(table: Table, style: str = "numbers") -> str:
    header = _row(table[0], "th") if any(table[0]) else ""
    return f'<table class="{style}">{header}{"".join(map(_row, table[1:]))}</table>'


def _scores(evaluation: Evaluation) -> str:
    table = evaluation.table()
    first = 1 + len(next(iter(evaluation.by_horizon().values())))
    later = (
        f"<details><summary>Later horizons</summary>{_table(table[:1] + table[first:])}</details>"
    )
    return _table(table[:first]) + (later if table[first:] else "")


def _importance(model: Model) -> str:
    shares = importance(model)
    if not shares:
        return '<p class="quiet">Training ranked no inputs for this model.</p>'
    rows = (
        f'<tr><td>{escape(name)}</td><td>{share:.0%}</td><td style="width: 40%">'
        f'<div class="bar" style="width: {share / shares[0][1]:.0%}"></div></td></tr>\n'
        for name, share in shares[:_MOST_INPUTS]
    )
    return f"<table>{''.join(rows)}</table>"


def _flagged(evaluation: Evaluation) -> str:
    if not evaluation.flagged:
        return '<p class="quiet">None.</p>'
    counts = [[name, f"{number:,}", _MEANINGS[name]] for name, number in evaluation.flagged.items()]
    summary = _table([["flag", "readings", "meaning"], *counts], "text")
    trace, log = evaluation.trace, evaluation.trace.log
    suspect = IS_MISSING | IS_SPIKE | IS_GAP | IS_CLIPPED
    listed = [["when", "reading", "predicted", "status"]]
    for entry in np.flatnonzero(trace.status & suspect)[:_MOST_FLAGGED]:
        when = f"row {log.row[entry] + 1:,}" if log.time is None else describe_time(log.time[entry])
        if log.series_names:
            when += f", {log.series_names[log.series[entry]]}"
        values = log.target[entry], trace.band[entry, 0]
        texts = ["" if np.isnan(value) else figure(value) for value in values]
        listed.append([when, *texts, status_text(trace.status[entry])])
    if len(listed) == 1:
        return summary
    label = f"The first {len(listed) - 1} that were missing, spikes, clipped or after a gap"
    return f"{summary}<details><summary>{label}</summary>{_table(listed)}</details>"
