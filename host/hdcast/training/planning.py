"""Choosing a model's rhythm and outlook, from the period, the horizon and the log."""

import dataclasses

from hdcast.model.rhythm import MOST_SLOTS, Rhythm
from hdcast.training.blueprint import Blueprint
from hdcast.training.dataset import Dataset
from hdcast.training.outlooks import Outlook, anchors_for
from hdcast.training.seasons import strongest_season

MOST_NEAR = 4  # a core learns a horizon this short step by step, given a long log
LONG_LOG_CYCLES = 28
HINT_HORIZONS = 28  # the readings, in horizons, that the core needs to add to far forecasts


def _clock_rhythm(blueprint: Blueprint) -> Rhythm:
    return Rhythm.of_clock(blueprint.ticks(blueprint.period_ms), blueprint.ticks_per_second)


def without_log(blueprint: Blueprint) -> Blueprint:
    rhythm = _clock_rhythm(blueprint)
    if not rhythm.cycle and blueprint.horizon == 1:
        return blueprint
    return dataclasses.replace(
        blueprint,
        rhythm=rhythm if rhythm.cycle else Rhythm.of_level(blueprint.horizon),
        outlook=Outlook.at(anchors_for(blueprint.horizon)),
    )


def planned(data: Dataset, most_near: int = MOST_NEAR, can_hint: bool = True) -> Dataset:
    blueprint = data.blueprint
    if not blueprint.forecasts:
        return data
    horizon, readings = blueprint.horizon, int(data.present.sum())
    rhythm, outlook = _clock_rhythm(blueprint), Outlook()
    if data.clock is not None:
        rhythm = rhythm.centred_on(data.clock[data.present])
    is_short = readings / len(blueprint.scales) < LONG_LOG_CYCLES * rhythm.cycle_steps
    if horizon > most_near or (rhythm.cycle and is_short and horizon > 1):
        if not rhythm.cycle:
            season = strongest_season(data.readings, len(blueprint.scales), MOST_SLOTS)
            rhythm = Rhythm.of_steps(season) if season else Rhythm.of_level(horizon)
        has_hints = can_hint and readings >= HINT_HORIZONS * horizon
        outlook = Outlook.at(anchors_for(horizon))._replace(has_hints=has_hints)
    blueprint = dataclasses.replace(blueprint, rhythm=rhythm, outlook=outlook)
    return dataclasses.replace(data, blueprint=blueprint)


def without_hints(data: Dataset) -> Dataset:
    outlook = data.blueprint.outlook._replace(has_hints=False)
    return dataclasses.replace(data, blueprint=dataclasses.replace(data.blueprint, outlook=outlook))
