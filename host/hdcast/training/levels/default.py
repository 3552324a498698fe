"""Training the default model: guard, fit, size, quantize."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training.blueprint import Blueprint, Errors, Guard, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.guarding import choose_guard
from hdcast.training.head_start import with_head_start
from hdcast.training.levels.fitting import Fit, fit
from hdcast.training.levels.profiles import with_profile
from hdcast.training.levels.recipe import Recipe, quantize
from hdcast.training.levels.sizing import chosen_size
from hdcast.training.planning import planned, without_hints
from hdcast.training.settings import Settings
from hdcast_firmware.kernel import frame

MOST_EXAMPLES = 100_000
USUAL_DIMENSIONS = {"forecast": 256, "regress": 768}  # the most, with no budget given
BUDGETED_DIMENSIONS = 1024
# Far errors overlap, so held-out steps flatter a fit to them: it must take this share off.
HINT_GAIN = 0.15


@dataclass(frozen=True)
class Draft:
    """A trained model whose size is still open."""

    examples: Examples
    fit: Fit
    guard: Guard
    warm_up: int

    def model(self, size: int) -> Model:
        blueprint, recipe = self.examples.data.blueprint, self.fit.recipe(size)
        if usual := self.examples.history.usual:
            recipe = dataclasses.replace(recipe, rhythm_weights=usual.weights)
        errors = Errors.of(self.fit.held_out_errors(size)[:, : blueprint.near], blueprint.coverage)
        return quantize(
            recipe, blueprint, errors, self.guard, warm_up=min(self.warm_up, recipe.window)
        )


def draft(
    data: Dataset, settings: Settings, progress: Progress, earlier: Draft | None = None
) -> Draft:
    if earlier:
        guard, known = earlier.guard, earlier.examples.history
        history = History(known.values, known.trusted, known.age)
    elif data.blueprint.forecasts:
        progress("choosing the guard")
        guard, history = choose_guard(data)
    else:
        guard, history = (
            Guard(),
            History(data.readings, data.present, np.ones(len(data.readings), int)),
        )
    examples, warm_up = usable_examples(data, history, MOST_EXAMPLES)
    examples = with_profile(examples)
    dimensions = settings.dimensions
    if dimensions is None:
        has_budget = settings.max_cycles or settings.max_ram
        dimensions = BUDGETED_DIMENSIONS if has_budget else USUAL_DIMENSIONS[settings.task]
        dimensions = min(dimensions, len(examples) // 2)
    return Draft(examples, fit(examples, dimensions, settings.seed, progress), guard, warm_up)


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
    return {name: round(float(move / total), 3) for name, move in shares.most_common() if move}


def train_default(data: Dataset, settings: Settings, progress: Progress) -> Model:
    data = planned(data)
    trained = draft(data, settings, progress)
    if data.blueprint.outlook.has_hints:
        best = trained.fit.best_size(len(trained.fit.losses), 0)
        if trained.fit.far_ratio(best) > 1 - HINT_GAIN:
            trained = draft(without_hints(data), settings, progress, trained)
    size = chosen_size(trained.fit, trained.model, settings, progress)
    model, recipe = with_head_start(trained.model(size), data.rows), trained.fit.recipe(size)
    history = trained.examples.history
    notes = {
        "dimensions": len(recipe.nodes),
        "terms": len(recipe.terms),
        "window": recipe.window + 1 if data.blueprint.forecasts else 0,
        "spikes": int((data.present & ~history.trusted).sum()),
        # Held-out RMSE over that of the last value or, in regression, of the median.
        "validation_ratio": round(trained.fit.error_ratio(size), 3),
        "importance": _importance(recipe, trained.examples),
    }
    return dataclasses.replace(model, notes=model.notes | notes)
