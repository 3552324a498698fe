"""What an evaluation found, as numbers, text, JSON and a notebook's display."""

import textwrap
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any

import numpy as np

from hdcast.evaluation import charts, svg, verdicts
from hdcast.evaluation.outlooks import Outlook
from hdcast.evaluation.scores import FROZEN_MODEL, LEARNING_MODEL, MODES, TOTAL, Score, Sheet
from hdcast.evaluation.timeline import Floats
from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.times import describe_duration
from hdcast.tables import Table, aligned, count, figure, html_table
from hdcast_codegen.program import Words

FEW_SERIES = 4  # each gets its own table and pictures; of more, the worst, a typical and the best
_MOST_LISTED = 10_000  # series times horizons for which JSON lists every horizon of every series


@dataclass(frozen=True)
class Trace:
    """What the learning model did in the scored span, for pictures."""

    log: Log
    series: Words  # the model's index for each entry
    band: Floats  # prediction, low and high for each entry
    status: Words
    learned: Model
    outlooks: dict[int, list[Outlook]]  # whole forecasts of the series that are shown


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    target: str
    span: str
    noise: str | None
    period_ms: int | None
    aim: float  # the share of readings that intervals should hold
    pooled: Sheet
    overall: Sheet  # `pooled` for one series; for several, free of their units
    sheets: dict[int, Sheet]  # by the model's index of each series that has scores
    flagged: dict[str, int]
    warnings: list[str]
    trace: Trace = field(compare=False)

    @cached_property
    def scores(self) -> list[Score]:
        """Of each method at each horizon, with several series pooled."""
        return self.pooled.scores()

    @property
    def has_series(self) -> bool:
        return len(self.trace.learned.series) > 1

    def score(
        self, method: str = LEARNING_MODEL, horizon: int | None = 1, series: str | None = None
    ) -> Score:
        """`horizon=None` takes all horizons together. Without `series`, several are pooled."""
        sheet = self._sheet(series)
        columns: dict[int | None, int] = {each: at for at, each in enumerate(sheet.horizons)}
        columns[None] = TOTAL
        for score in sheet.scores([columns[horizon]] if horizon in columns else []):
            if score.method == method:
                return score
        methods = sorted(sheet.methods)
        raise KeyError(f"no score for {method!r} at horizon {horizon}; the methods are {methods}")

    def beats_baselines(self, method: str = LEARNING_MODEL, series: str | None = None) -> bool:
        """At every horizon. Of several series each counts alike, whatever its unit."""
        sheet = self.overall if series is None else self._sheet(series)
        return verdicts.beats_baselines(sheet, method)

    def verdict(self, method: str = LEARNING_MODEL) -> str:
        return self.judged(method).text

    def judged(self, method: str) -> verdicts.Verdict:
        return verdicts.judge(self.overall, list(self.sheets.values()), method, self.aim)

    def heading(self) -> str:
        noise = f", with {self.noise} noise, against the clean readings" if self.noise else ""
        readings = count(int(self.pooled.rows[:TOTAL].max()), "reading")
        return f"{self.pooled.name} {self.span}, {readings}{noise}"

    def table(self, sheet: Sheet) -> Table:
        """A row for each method: its RMSE at a few horizons, then its scores over all."""
        columns = sheet.few_columns(self.period_ms) if sheet.horizons != [1] else []
        steps = [self._ahead(sheet.horizons[column]) for column in columns]
        header = [f"RMSE at {steps[0]}", *steps[1:], "all"] if steps else ["RMSE"]
        table = [["method", *header, "MAE", "in interval"]]
        for at, method in enumerate(sheet.methods):
            errors = [*sheet.rmse[at, [*columns, TOTAL]], sheet.mae[at, TOTAL]]
            texts = [_error(error, sheet) for error in errors]
            table.append([method, *texts, _share(sheet.coverage[at, TOTAL])])
        return table

    def caption(self, sheet: Sheet) -> str:
        if sheet.relative_to:
            series = f"All {len(self.sheets):,} series"
            return f"{series}, as multiples of the error of {sheet.relative_to} (geometric mean)"
        return sheet.name if self.has_series else ""

    def series_table(self, most: int) -> Table:
        """Series in their own units, evenly from the worst against its baselines to the best."""
        ranked = by_standing(self.sheets)
        table = [["series, worst to best", "baseline", "its RMSE", "learning", "in interval"]]
        for place in np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round():
            sheet = self.sheets[ranked[int(place)]]
            rival = sheet.best_baseline(TOTAL)
            errors = (figure(sheet.errors(method)[TOTAL]) for method in (rival, LEARNING_MODEL))
            held = sheet.coverage[sheet.methods.index(LEARNING_MODEL), TOTAL]
            table.append([sheet.name, rival, *errors, _share(held)])
        return table

    def to_dict(self) -> dict[str, Any]:
        lists_all = len(self.sheets) * len(self.pooled.horizons) <= _MOST_LISTED
        series = {
            sheet.name: _findings(sheet, None if lists_all else sheet.few_columns(self.period_ms))
            for sheet in (self.sheets.values() if self.has_series else ())
        }
        return {
            "target": self.target,
            "span": self.span,
            "noise": self.noise,
            **_findings(self.pooled, None),
            "beats_baselines": _wins(self.overall),
            "series": series,
            "flagged": self.flagged,
            "verdicts": [self.verdict(mode) for mode in MODES],
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        few = len(self.sheets) <= FEW_SERIES
        parts = [self.heading()]
        for sheet in self.sheets.values() if few else [self.overall]:
            parts.append(f"{self.caption(sheet)}\n{aligned(self.table(sheet))}".lstrip("\n"))
        if not few:
            parts.append(aligned(self.series_table(5), text_columns=2))
        lines = [textwrap.fill(self.verdict(mode), 100, subsequent_indent="  ") for mode in MODES]
        if self.flagged:
            counts = ", ".join(f"{name} {number:,}" for name, number in self.flagged.items())
            lines.append(f"Flagged readings: {counts}.")
        return "\n\n".join([*parts, "\n".join(lines + self.warnings)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        lines = [self.heading(), *map(self.verdict, MODES), *self.warnings]
        parts = [f"<style>{svg.STYLE}</style>", *(f"<p>{escape(line)}</p>" for line in lines)]
        if len(self.sheets) > FEW_SERIES:
            parts.append(html_table(self.table(self.overall), caption=self.caption(self.overall)))
        for series in self.trace.outlooks:
            sheet = self.sheets[series]
            parts.append(html_table(self.table(sheet), caption=self.caption(sheet)))
            parts.append(svg.charts_html(self.forecast_charts(series)))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def forecast_charts(self, series: int) -> list[charts.Chart]:
        """Whole forecasts of one of the shown series, and its error and coverage by horizon."""
        wholes = [charts.outlook_chart(each, self.aim) for each in self.trace.outlooks[series]]
        return wholes + charts.horizon_charts(self.sheets[series], self.period_ms, self.aim)

    def _sheet(self, series: str | None) -> Sheet:
        if series is None:
            return self.pooled
        for sheet in self.sheets.values():
            if sheet.name == series:
                return sheet
        raise KeyError(f"no scores for the series {series!r}")

    def _ahead(self, steps: int) -> str:
        return describe_duration(steps * self.period_ms) if self.period_ms else f"{steps:,}"


def by_standing(sheets: dict[int, Sheet]) -> list[int]:
    """The series, from the one where the learning model stands worst against the baselines."""
    return sorted(sheets, key=lambda series: -sheets[series].ratios(LEARNING_MODEL)[TOTAL])


def shown_series(sheets: dict[int, Sheet]) -> list[int]:
    if len(sheets) <= FEW_SERIES:
        return list(sheets)
    ranked = by_standing(sheets)
    return [ranked[0], ranked[len(ranked) // 2], ranked[-1]]


def _findings(sheet: Sheet, columns: list[int] | None) -> dict[str, Any]:
    return {
        "scores": [vars(score) for score in sheet.scores(columns)],
        "totals": [vars(score) for score in sheet.scores([TOTAL])],
        "beats_baselines": _wins(sheet),
    }


def _wins(sheet: Sheet) -> dict[str, bool]:
    modes = {"learning": LEARNING_MODEL, "frozen": FROZEN_MODEL}
    return {name: verdicts.beats_baselines(sheet, mode) for name, mode in modes.items()}


def _error(error: float, sheet: Sheet) -> str:
    if np.isnan(error):
        return ""
    return f"{error:.3f}" if sheet.relative_to else figure(error)


def _share(share: float) -> str:
    return "" if np.isnan(share) else f"{share:.1%}"
