"""Rows like those that a model will meet, drawn at random: a model file keeps no real ones."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import (
    FROZEN_AT,
    INPUTS_AT,
    LIMIT,
    MISSING,
    SPREAD_BITS,
    TIME_AT,
    TIME_WRAP,
)

_QUANTILES = 16
_FACTORS = 6
_RANKED_ROWS = 2000
_MOST_NOTED = 256


def input_notes(inputs: Words) -> dict[str, object]:
    """What a model's `notes` keep of its inputs, for `typical_rows`."""
    quantiles = [_quantiles(column[column != MISSING]) for column in inputs.T]
    return {"input_quantiles": quantiles, "input_loadings": input_loadings(inputs)}


def _quantiles(values: Words) -> list[int]:
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.quantile(values, shares).astype(int).tolist() if len(values) else [0] * _QUANTILES


def input_loadings(inputs: Words) -> list[list[float]]:
    """Each input's part in the main factors of their rank correlation."""
    sample = inputs[:: len(inputs) // _RANKED_ROWS + 1]
    ranks = np.zeros(sample.shape)
    for ranked, column in zip(ranks.T, sample.T, strict=True):
        ranked[:] = np.searchsorted(np.sort(column), column)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1)
    variances, factors = np.linalg.eigh(ranks.T @ ranks)
    return (factors * np.sqrt(variances.clip(0)))[:, -_FACTORS:].round(2).tolist()


def typical_rows(model: Model, count: int) -> Words:
    """Each reading is the model's own prediction, plus an error of the usual size."""
    random, shape = np.random.default_rng(0), model.program.shape
    rows = np.zeros((count, model.outputs.start + 1), np.int32)
    rows[:, FROZEN_AT] = 1
    timed = model.task == "forecast" and shape.ticks_per_second
    rows[:, TIME_AT] = np.arange(count) * shape.period % TIME_WRAP if timed else MISSING
    rows[:, INPUTS_AT:-1] = _inputs(model, random, count)
    usual_error = model.program.view(model.state, "tracks", "spread")[0] >> SPREAD_BITS
    if model.task == "forecast":
        zoom_in, zoom_out = (model.program.view(model.state, n)[0] for n in ("zoom_in", "zoom_out"))
        usual_error = int(usual_error) << int(zoom_out) >> int(zoom_in)
    errors = random.laplace(0, max(usual_error, 1), count).astype(int).tolist()
    simulator, forecast = Simulator(model), 0
    for row, error in zip(rows, errors, strict=True):
        simulator.words[: len(row) - 1] = row[:-1]
        if model.task == "regress":
            forecast = simulator.step_fixed(MISSING)
        row[-1] = reading = min(max(forecast + error, -LIMIT), LIMIT)
        if model.task == "forecast":
            forecast = simulator.step_fixed(reading)
    return rows


def _inputs(model: Model, random: np.random.Generator, count: int) -> Words:
    """Values from each input's quantiles, which rise and fall together as they did in training."""
    quantiles, loadings = (_note(model, name) for name in ("input_quantiles", "input_loadings"))
    own_share = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0))
    scores = random.normal(size=(count, loadings.shape[1])) @ loadings.T
    scores += random.normal(size=scores.shape) * own_share
    places = scores.argsort(axis=0).argsort(axis=0) * quantiles.shape[1] // count
    return np.take_along_axis(quantiles.T, places, axis=0).astype(np.int32)


def _note(model: Model, name: str) -> NDArray[np.float64]:
    """Some numbers for each input, or else zeros: notes come from a file, and may hold anything."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        table = np.array(model.notes[name], float).reshape(len(model.inputs), -1)
        if table.size and (np.abs(table) <= LIMIT).all():
            return table[:, :_MOST_NOTED]
    return np.zeros((len(model.inputs), 1))
