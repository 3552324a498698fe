"""What an evaluation found, and how it is put in words."""

from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast.logs import Log
from hdcast.tables import Table, aligned, figure

FROZEN_MODEL = "hdcast, frozen"
LEARNING_MODEL = "hdcast, learning"
MODES = (LEARNING_MODEL, FROZEN_MODEL)


@dataclass(frozen=True)
class Score:
    method: str
    horizon: int
    rows: int
    rmse: float
    mae: float
    coverage: float | None  # the share of readings inside the interval


@dataclass(frozen=True)
class Trace:
    """The learning model's predictions for the scored span."""

    log: Log
    band: NDArray[np.float64]  # prediction, low and high for each entry
    status: NDArray[np.int32]


@dataclass(frozen=True)
class Evaluation:
    target: str
    span: str
    noise: str | None
    scores: list[Score]
    flagged: dict[str, int]
    warnings: list[str]
    trace: Trace = field(repr=False, compare=False)

    def score(self, method: str = LEARNING_MODEL, horizon: int = 1) -> Score:
        for score in self.scores:
            if (score.method, score.horizon) == (method, horizon):
                return score
        methods = sorted({score.method for score in self.scores})
        raise KeyError(f"no score for {method!r} at horizon {horizon}; the methods are {methods}")

    def by_horizon(self) -> dict[int, list[Score]]:
        return {key: list(group) for key, group in groupby(self.scores, lambda s: s.horizon)}

    def beats_baselines(self, method: str = LEARNING_MODEL) -> bool:
        return all(own.rmse < rival.rmse for own, rival in self._contests(method))

    def heading(self) -> str:
        noise = f", with {self.noise} noise, against the clean readings" if self.noise else ""
        return f"{self.target} {self.span}{noise}"

    def table(self) -> Table:
        table = [["method", "horizon", "rows", "RMSE", "MAE", "in interval"]]
        for score in self.scores:
            coverage = "" if score.coverage is None else f"{score.coverage:.1%}"
            errors = figure(score.rmse), figure(score.mae)
            table.append([score.method, str(score.horizon), f"{score.rows:,}", *errors, coverage])
        return table

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "span": self.span,
            "noise": self.noise,
            "scores": [asdict(score) for score in self.scores],
            "beats_baselines": {
                "learning": self.beats_baselines(LEARNING_MODEL),
                "frozen": self.beats_baselines(FROZEN_MODEL),
            },
            "flagged": self.flagged,
            "verdicts": [self.verdict(mode) for mode in MODES],
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        lines = [self.heading(), "", aligned(self.table()), "", *map(self.verdict, MODES)]
        if self.flagged:
            counts = ", ".join(f"{name} {number:,}" for name, number in self.flagged.items())
            lines.append(f"Flagged readings: {counts}.")
        return "\n".join(lines + self.warnings)

    def _contests(self, method: str) -> list[tuple[Score, Score]]:
        """At each horizon, the method's score and the best baseline's."""
        contests = []
        for horizon, scores in self.by_horizon().items():
            rivals = [s for s in scores if s.method not in MODES]
            contests.append((self.score(method, horizon), min(rivals, key=lambda s: s.rmse)))
        return contests

    def verdict(self, method: str = LEARNING_MODEL) -> str:
        contests = self._contests(method)
        lost = [(own, rival) for own, rival in contests if own.rmse >= rival.rmse]
        own, rival = max(lost or contests, key=lambda pair: pair[0].rmse / (pair[1].rmse or 1e-300))
        subject = f"{method.split()[-1].capitalize()}, the model"
        errors = f"RMSE {figure(own.rmse)} against {figure(rival.rmse)} for {rival.method}"
        if len(contests) == 1:
            outcome = "does NOT beat the baselines" if lost else "beats every baseline"
            return f"{subject} {outcome}: {errors}."
        if lost:
            where = f"{len(lost)} of {len(contests)} horizons; worst at {own.horizon}"
            return f"{subject} does NOT beat the baselines at {where}: {errors}."
        return (
            f"{subject} beats every baseline at every horizon; closest at {own.horizon}: {errors}."
        )
