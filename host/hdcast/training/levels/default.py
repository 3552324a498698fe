"""Training the default model: guard, fit, size, quantize."""

import dataclasses
from collections import Counter

import numpy as np

from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training.blueprint import Blueprint, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples
from hdcast.training.head_start import with_head_start
from hdcast.training.levels.drafts import draft
from hdcast.training.levels.fitting import Fit
from hdcast.training.levels.recipe import Recipe
from hdcast.training.levels.sizing import chosen_sizes
from hdcast.training.planning import is_led_by_inputs, planned, step_by_step
from hdcast.training.settings import Settings
from hdcast_firmware.kernel import frame


def describe_signal(blueprint: Blueprint, signal: Signal, lag: int = 0) -> str:
    if signal.source < 0:
        return "time of day" if signal.source == frame.TIME_OF_DAY else "weekday"
    if signal.source == blueprint.deviation:
        return "distance from the usual reading"
    name = blueprint.inputs[signal.source - 1].name if signal.source else blueprint.target
    if signal.source or not blueprint.forecasts:
        return name
    steps = lag + signal.depth + 1
    return f"{name}, {steps} {'step' if steps == 1 else 'steps'} before"


def _importance(recipe: Recipe, examples: Examples) -> dict[str, float]:
    """Each input's share of the movement that the model puts into its next forecast."""
    blueprint, shares = examples.data.blueprint, Counter[str]()
    sample = examples.take(slice(None, None, len(examples) // 2000 + 1))
    moves = sample.term_matrix(list(recipe.terms)).std(1) * np.abs(recipe.term_weights[0])
    for term, move in zip(recipe.terms[1:], moves[1:], strict=True):
        shares[describe_signal(blueprint, term.signal)] += move
    moves = sample.node_matrix(list(recipe.nodes)).std(1) * np.abs(recipe.node_weights[0])
    for node, move in zip(recipe.nodes, moves, strict=True):
        for test in node:
            shares[describe_signal(blueprint, *test.binding)] += move / len(node)
    if examples.history.usual:
        shares["usual change at this time"] = (sample.changes() - sample.targets())[:, 0].std()
    total = sum(shares.values())
    return {name: float(move / total) for name, move in shares.items() if move}


def train_default(data: Dataset, settings: Settings, progress: Progress) -> Model:
    trained = draft(planned(data), settings, progress)
    if is_led_by_inputs(trained.blueprint):
        trained = draft(step_by_step(data), settings, progress)
    sizes = chosen_sizes(trained.fits, trained.model, settings, progress)
    model, recipes = with_head_start(trained.model(sizes), data.rows), trained.recipes(sizes)
    shares = Counter[str]()
    for recipe, part in zip(recipes, trained.parts, strict=True):
        shares.update(_importance(recipe, part.examples))
    notes = {
        "dimensions": max(len(recipe.nodes) for recipe in recipes),
        "terms": len(model.program.shape.terms),
        "window": max(recipe.window for recipe in recipes) + 1 if data.blueprint.forecasts else 0,
        "spikes": int((data.present & ~trained.parts[0].examples.history.trusted).sum()),
        # Held-out RMSE over that of the last value or, in regression, of the median.
        "validation_ratio": round(float(np.mean([*map(Fit.error_ratio, trained.fits, sizes)])), 3),
        "importance": {name: round(share / len(sizes), 3) for name, share in shares.most_common()},
    }
    return dataclasses.replace(model, notes=model.notes | notes)
