"""An evaluation as one self-contained HTML page."""

from html import escape

import numpy as np

from hdcast.cost.describing import Info
from hdcast.evaluation import charts, svg
from hdcast.evaluation.results import FEW_SERIES, Evaluation
from hdcast.evaluation.scores import MODES
from hdcast.evaluation.verdicts import Verdict
from hdcast.model import Model
from hdcast.model.outputs import status_text
from hdcast.model.rhythm import usual_readings
from hdcast.model.summary import importance
from hdcast.model.times import describe_time
from hdcast.tables import Table, figure, html_table
from hdcast_firmware.kernel.frame import IS_CLIPPED, IS_GAP, IS_MISSING, IS_REPEAT, IS_SPIKE

_MOST_FLAGGED = 20
_MOST_INPUTS = 10
_MOST_SERIES = 15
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
       max-width: 1000px; margin: 1.5em auto; padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.6em; margin: 0 } h2 { font-size: 1.2em; margin: 1.3em 0 .4em }
.quiet { color: #616e7c; margin: .2em 0 .8em }
.good, .mixed, .bad { border-left: 4px solid; padding: .3em .8em; margin: .3em 0 }
.good { border-color: #2f8132; background: #eef7ee }
.mixed { border-color: #c98a00; background: #fdf7e6 }
.bad { border-color: #d1372c; background: #fdf0ef }
.pair { display: grid; gap: 0 2.5em;
        grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)) }
table { border-collapse: collapse; width: 100%; font-size: .92em;
        font-variant-numeric: tabular-nums }
th, td { padding: .2em .4em; border-bottom: 1px solid #e4e7eb; vertical-align: top }
section, .numbers { overflow-x: auto }
.numbers { margin: .5em 0; white-space: nowrap }
.numbers tr > :first-child { position: sticky; left: 0; background: #fff; max-width: 45vw;
                             overflow: hidden; text-overflow: ellipsis }
@media (max-width: 620px) { /* the charts give the horizons between the first and all */
  .scores tr > :nth-child(n+3):nth-last-child(n+4) { display: none }
  .numbers th { white-space: normal; vertical-align: bottom } .numbers table { font-size: .82em } }
.bar { background: #1668c9; height: .7em; margin-top: .4em }
summary { cursor: pointer; margin: .5em 0; color: #1668c9 }
"""


def html_report(model: Model, evaluation: Evaluation, info: Info) -> str:
    title = escape(f"hdcast: {evaluation.pooled.name}")
    notices = [evaluation.judged(mode) for mode in MODES]
    notices += [Verdict(warning, "bad") for warning in evaluation.warnings]
    boxes = (f'<p class="{grade}">{escape(text)}</p>' for text, grade in notices)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{_STYLE}{svg.STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p class="quiet">{escape(evaluation.heading())}</p>
{"".join(boxes)}
{_all_series(evaluation) if len(evaluation.sheets) > FEW_SERIES else ""}
{_shown_series(evaluation)}
<div class="pair">
<section><h2>The model</h2>{info.summary.html()}</section>
<section><h2>On the {escape(info.board.title)}</h2>{_numbers(info.cost_table())}
<p class="quiet">{escape(info.cost_note())}</p></section>
<section><h2>Inputs that matter</h2>{_importance(model)}</section>
<section><h2>Flagged readings</h2>{_flagged(evaluation)}</section>
</div>
</body>
</html>
"""


def _numbers(table: Table, text_columns: int = 1) -> str:
    return f'<div class="numbers">{html_table(table, text_columns)}</div>'


def _scores(table: Table) -> str:
    return f'<div class="numbers scores">{html_table(table)}</div>'


def _all_series(evaluation: Evaluation) -> str:
    overall = evaluation.overall
    by_horizon = charts.horizon_charts(overall, evaluation.period_ms, evaluation.aim)
    return (
        f"<h2>{escape(evaluation.caption(overall))}</h2>{_scores(evaluation.table(overall))}"
        f"{svg.charts_html(by_horizon)}{_numbers(evaluation.series_table(_MOST_SERIES), 2)}"
    )


def _shown_series(evaluation: Evaluation) -> str:
    trace, parts = evaluation.trace, []
    usual = usual_readings(trace.learned)
    roles = [""] * FEW_SERIES
    if len(evaluation.sheets) > FEW_SERIES:
        roles = ["The worst series: ", "A typical series: ", "The best series: "]
    for role, series in zip(roles, trace.outlooks, strict=False):
        sheet = evaluation.sheets[series]
        entries = np.flatnonzero((trace.series == series) & (trace.status & IS_REPEAT == 0))
        shown = trace.log, entries, trace.band, entries[trace.status[entries] & IS_SPIKE != 0]
        pictures = evaluation.forecast_charts(series)
        if not trace.outlooks[series]:
            pictures.append(charts.close_up_chart(*shown))
        if usual is not None:
            pictures.append(charts.rhythm_chart(usual, series))
        if trace.outlooks[series] or len(entries) > len(pictures[0].layers[0].x):
            pictures.append(charts.overview_chart(*shown))
        heading = f"{role}{sheet.name}" if evaluation.has_series else "Scores and forecasts"
        parts += [f"<h2>{escape(heading)}</h2>", _scores(evaluation.table(sheet))]
        parts.append(svg.charts_html(pictures))
    return "\n".join(parts)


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
    counts = [
        [name, f"{number:,}", _MEANINGS.get(name, "")]
        for name, number in evaluation.flagged.items()
    ]
    summary = html_table([["flag", "readings", "meaning"], *counts], text_columns=3)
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
    return f"{summary}<details><summary>{label}</summary>{_numbers(listed)}</details>"
