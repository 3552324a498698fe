"""Choosing a model's rhythm and outlook, from the period, the horizon and the log."""

import dataclasses

import numpy as np

from hdcast.model.rhythm import MOST_SLOTS, Rhythm
from hdcast.training.bends import bend, changes_left
from hdcast.training.blueprint import Blueprint
from hdcast.training.dataset import Dataset
from hdcast.training.outlooks import Outlook, anchors_for
from hdcast.training.seasons import strongest_season

MOST_NEAR = 4  # a core learns a horizon this short step by step, given a long log
MOST_DENSE = 32  # and this long, where anchors cannot follow the signal
MOST_BEND = 0.09  # daily sensor logs stay under 0.07
MOST_ANCHORS = 24
LONG_LOG_CYCLES = 28
HINT_HORIZONS = 28  # the readings, in horizons, that the core needs to add to far forecasts


def _clock_rhythm(blueprint: Blueprint) -> Rhythm:
    return Rhythm.of_clock(blueprint.ticks(blueprint.period_ms), blueprint.ticks_per_second)


def _centred_rhythm(data: Dataset) -> Rhythm:
    rhythm = _clock_rhythm(data.blueprint)
    return rhythm if data.clock is None else rhythm.centred_on(data.clock[data.present])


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
    rhythm, outlook = _centred_rhythm(data), Outlook()
    is_short = readings / len(blueprint.scales) < LONG_LOG_CYCLES * rhythm.cycle_steps
    if horizon > most_near or (rhythm.cycle and is_short and horizon > 1):
        has_hints = can_hint and readings >= HINT_HORIZONS * horizon
        own_rhythm, anchors = _fitting_rhythm(data, rhythm), anchors_for(horizon)
        if has_hints and bend(changes_left(data, own_rhythm), anchors) > MOST_BEND:
            if horizon <= MOST_DENSE:
                return step_by_step(data)
            even = np.linspace(1, horizon, MOST_ANCHORS - len(anchors)).round().astype(int)
            anchors = tuple(sorted({*anchors, *even.tolist()}))
        rhythm, outlook = own_rhythm, Outlook.at(anchors)._replace(has_hints=has_hints)
    blueprint = dataclasses.replace(blueprint, rhythm=rhythm, outlook=outlook)
    return dataclasses.replace(data, blueprint=blueprint)


def _fitting_rhythm(data: Dataset, of_clock: Rhythm) -> Rhythm:
    """The clock's, unless the log swings to a season of its own, such as the tide's."""
    horizon = data.blueprint.horizon
    if of_clock.cycle:
        left = changes_left(data, of_clock)
        if horizon <= MOST_DENSE or bend(left, anchors_for(horizon)) <= MOST_BEND:
            return of_clock
    season = strongest_season(data.readings, len(data.blueprint.scales), MOST_SLOTS)
    counted = Rhythm.of_steps(season) if season else Rhythm.of_level(horizon)
    if of_clock.cycle and 2 * changes_left(data, counted).sum() > left.sum():
        return of_clock
    return counted


def step_by_step(data: Dataset) -> Dataset:
    """With no outlook: the core learns each step of the horizon."""
    blueprint = dataclasses.replace(data.blueprint, rhythm=_centred_rhythm(data), outlook=Outlook())
    return dataclasses.replace(data, blueprint=blueprint)


def is_led_by_inputs(blueprint: Blueprint) -> bool:
    """Whether other inputs tell of far steps, which they may do at any step between anchors."""
    return (
        bool(blueprint.outlook.has_hints and blueprint.inputs) and blueprint.horizon <= MOST_DENSE
    )


def without_hints(data: Dataset) -> Dataset:
    outlook = data.blueprint.outlook._replace(has_hints=False)
    return dataclasses.replace(data, blueprint=dataclasses.replace(data.blueprint, outlook=outlook))
