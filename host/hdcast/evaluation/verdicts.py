"""Scores as sentences: whether the model beats the baselines, and whether its intervals hold."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from hdcast.evaluation.scores import BASELINES, LEARNING_MODEL, MODES, TOTAL, Sheet
from hdcast.tables import figure

Grade = Literal["good", "mixed", "bad"]
_LEAST_MISS = 0.03  # of the readings; coverage that is nearer than this to its aim is never named
_FEWEST_JUDGED = 10  # readings


class Verdict(NamedTuple):
    text: str
    grade: Grade


def beats_baselines(sheet: Sheet, method: str) -> bool:
    return bool((sheet.ratios(method)[:TOTAL] < 1).all())


def judge(overall: Sheet, series: Sequence[Sheet], method: str, aim: float) -> Verdict:
    """`aim` is the share of readings that intervals should hold."""
    ratios, several = overall.ratios(method), len(overall.horizons) > 1
    wins = ratios[TOTAL] < 1
    outcome = "beats every baseline" if wins else "does NOT beat the baselines"
    if several:
        outcome += " at every horizon" if beats_baselines(overall, method) else " overall"
    subject = method.split()[-1].capitalize()
    lead = f"{subject}, the model {outcome}: {_against(overall, method, TOTAL)}."
    doubts = []
    if several and (lost := np.count_nonzero(ratios[:TOTAL] >= 1)):
        worst = int(ratios[:TOTAL].argmax())
        doubts.append(
            f"A baseline does as well or better at {lost:,} of {len(overall.horizons):,} horizons; "
            f"most at {overall.horizons[worst]:,}: {_against(overall, method, worst)}."
        )
    if len(series) > 1 and (losers := [s for s in series if s.ratios(method)[TOTAL] >= 1]):
        loser = max(losers, key=lambda sheet: sheet.ratios(method)[TOTAL])
        doubts.append(
            f"A baseline does as well or better on {len(losers):,} of {len(series):,} series; "
            f"most on {loser.name}: {_against(loser, method, TOTAL)}."
        )
    doubts += _misses(overall, series, method, aim)
    sentences = [lead, *doubts]
    if method == LEARNING_MODEL:
        own = [each for each in overall.methods if each not in (*MODES, *BASELINES)]
        sentences += filter(None, (_beside(overall, each) for each in own))
    return Verdict(" ".join(sentences), "bad" if not wins else "mixed" if doubts else "good")


def _against(sheet: Sheet, method: str, column: int, rival: str | None = None) -> str:
    rival = rival or sheet.best_baseline(column)
    own, other = sheet.errors(method)[column], sheet.errors(rival)[column]
    if sheet.relative_to:
        return f"RMSE {own / other:.3f} times that of {rival}, averaged over the series"
    return f"RMSE {figure(own)} against {figure(other)} for {rival}"


def _beside(sheet: Sheet, rival: str) -> str | None:
    """Over all horizons if the user's own forecasts have them all, or else at their last."""
    columns = np.flatnonzero(~np.isnan(sheet.errors(rival)))
    if not len(columns):
        return None
    column = int(columns[-1])
    where = f" at horizon {sheet.horizons[column]:,}" if column < len(sheet.horizons) else ""
    return f"Beside your forecasts{where}: {_against(sheet, LEARNING_MODEL, column, rival)}."


def _misses(overall: Sheet, series: Sequence[Sheet], method: str, aim: float) -> list[str]:
    held, margin = _coverage(overall, method, aim)
    should = f"where they should hold {aim:.0%}"
    if held[TOTAL] < aim - margin[TOTAL]:
        return [f"Its intervals are TOO NARROW: they hold {held[TOTAL]:.0%} of readings, {should}."]
    # Among many, some stray further by chance alone: series more than horizons, which go together.
    leeway = 1 + np.log10(len(series)) / 2.5
    shortfalls = [
        (aim - 1.25 * margin[column] - held[column], held[column], f"at horizon {horizon:,}")
        for column, horizon in enumerate(overall.horizons)
    ]
    for sheet in series if len(series) > 1 else ():
        own, own_margin = (each[TOTAL] for each in _coverage(sheet, method, aim))
        shortfalls.append((aim - leeway * own_margin - own, own, f"on {sheet.name}"))
    if short := [each for each in shortfalls if each[0] > 0]:
        _, share, where = max(short)
        return [f"Its intervals are TOO NARROW {where}: they hold {share:.0%}, {should}."]
    if held[TOTAL] > aim + 2 * margin[TOTAL]:
        return [f"Its intervals may be too wide: they hold {held[TOTAL]:.0%}, {should}."]
    return []


def _coverage(sheet: Sheet, method: str, aim: float) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the share held and how far that may stray from the aim by chance."""
    # Forecasts h steps ahead overlap, so about one in h of them is fresh evidence.
    fresh = np.clip(sheet.rows[:TOTAL].max() / np.array(sheet.horizons), 1, sheet.rows[:TOTAL])
    margin = np.maximum(2 * np.sqrt(aim * (1 - aim) / fresh), _LEAST_MISS)
    margin[sheet.rows[:TOTAL] < _FEWEST_JUDGED] = 1
    return sheet.coverage[sheet.methods.index(method)], np.append(margin, margin.mean())
