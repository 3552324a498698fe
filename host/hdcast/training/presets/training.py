"""Training a preset for a board: fit it in floating point, then put its core into the frame."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training.blueprint import Errors, Guard, Signal
from hdcast.training.dataset import Dataset
from hdcast.training.examples import Examples, History, usable_examples
from hdcast.training.guarding import choose_guard
from hdcast.training.head_start import with_head_start
from hdcast.training.planning import planned
from hdcast.training.presets.compact import CompactOptions, fit_compact
from hdcast.training.presets.encoders import Floats
from hdcast.training.presets.kalmanhd import KalmanHD
from hdcast.training.presets.options import (
    CompactKalmanHDOptions,
    KalmanHDOptions,
    Options,
    RegHDOptions,
    preset_options,
)
from hdcast.training.presets.quantizing import (
    EXTREME_SHARE,
    Parts,
    compact_parts,
    kalmanhd_parts,
    reghd_parts,
)
from hdcast.training.presets.reghd import RegHD
from hdcast.training.settings import Settings
from hdcast_firmware.kernel.frame import TARGET
from hdcast_firmware.kernel.ratios import REACH, UNIT_MAX

WINDOW = 20
MOST_SOURCES = 128  # readings of the window and other inputs, together
MOST_EXAMPLES = 100_000


class Scaling(NamedTuple):
    """See `ratios.Scaling`."""

    origin: int
    unit: int

    @classmethod
    def of(cls, values: Floats, standardise: bool) -> "Scaling":
        """To a mean of 0 and a deviation of 1, or else to the range 0 to 1."""
        low, high = np.quantile(values, (EXTREME_SHARE, 1 - EXTREME_SHARE), method="nearest")
        if low == high:
            low, high = values.min(), values.max()
        usual = np.clip(values, low, high)
        origin, unit = (usual.mean(), usual.std()) if standardise else (low, high - low)
        return cls(round(origin), int(np.clip(round(unit), 1, UNIT_MAX)))

    def normalised(self, values: Floats) -> Floats:
        return np.clip((values - self.origin) / self.unit, -REACH, REACH)

    def restored(self, values: Floats) -> Floats:
        return values * self.unit + self.origin


class Core(NamedTuple):
    """A fitted core, what it reads, and its errors on the examples that were held back."""

    parts: Parts
    signals: list[Signal]
    scalings: list[Scaling]
    target: Scaling
    misses: Floats


def _options(settings: Settings) -> Options:
    size = {} if settings.dimensions is None else {"dimensions": settings.dimensions}
    return preset_options(str(settings.preset), settings.options | size)


def _signals(data: Dataset, settings: Settings) -> list[Signal]:
    """The window, oldest reading first, and then the other inputs."""
    window = (settings.window or WINDOW) if data.blueprint.forecasts else 0
    signals = [Signal(TARGET, lag) for lag in reversed(range(window))]
    signals += [Signal(index + 1) for index in range(len(data.blueprint.inputs))]
    if len(signals) > MOST_SOURCES:
        raise HdcastError(
            f"a preset takes {MOST_SOURCES} values in its window and inputs, not {len(signals)}; "
            "shorten --window, or name fewer --inputs"
        )
    if settings.preset == "kalmanhd" and (window or len(signals)) < 2:
        raise HdcastError(
            "KalmanHD learns from the variance of two or more values; "
            "give a longer --window or, for regression, more --inputs"
        )
    return signals


def _examples(data: Dataset, settings: Settings, depth: int) -> tuple[Examples, Guard, int]:
    """The steps to learn from, the guard, and the steps that fill the history after a restart."""
    if data.blueprint.forecasts:
        guard, history = choose_guard(data)
        data = dataclasses.replace(data, lags=(depth,))
        examples, warm_up = usable_examples(data, history, MOST_EXAMPLES)
        return examples, guard, warm_up
    history = History(data.readings, data.present, np.ones(len(data.readings), int))
    examples, _ = usable_examples(data, history, MOST_EXAMPLES)
    return (
        examples.take(np.random.default_rng(settings.seed).permutation(len(examples))),
        Guard(),
        0,
    )


def _fit_reghd(
    rows: Floats, targets: Floats, cut: int, options: RegHDOptions, seed: int, progress: Progress
) -> tuple[Parts, Floats]:
    """The core, and forecasts for the rows from `cut` on by a model that has not seen them."""
    trial = RegHD(rows[:cut], options, seed).fit(rows[:cut], targets[:cut], progress)
    final = RegHD(rows, options, seed).fit(rows, targets, progress)
    return reghd_parts(final, rows, targets), trial.predict(rows[cut:])


def _fit_kalmanhd(
    rows: Floats, targets: Floats, cut: int, options: KalmanHDOptions, seed: int, window: int
) -> tuple[Parts, Floats]:
    """The same, within the one pass that the method makes."""
    model = KalmanHD(rows.shape[1], options, seed, window)
    with np.errstate(over="ignore", invalid="ignore"):
        forecasts = model.fit([(rows[:cut], targets[:cut])]).predict(rows[cut:])
        model.learn(rows[cut:], targets[cut:])
        if not np.abs(model.learner.weights).mean() < 1:
            raise HdcastError("KalmanHD as published diverged on this log; use form=stable")
    return kalmanhd_parts(model), forecasts


def _published(
    examples: Examples,
    signals: list[Signal],
    options: RegHDOptions | KalmanHDOptions,
    seed: int,
    progress: Progress,
) -> Core:
    """The window and the target are the readings themselves, on one scale."""
    window = len(signals) - len(examples.data.blueprint.inputs)
    columns = [examples.signal(signal).astype(float) for signal in signals]
    outcomes = examples.targets()[:, 0] + (columns[window - 1] if window else 0)
    standardise = isinstance(options, RegHDOptions)
    target = Scaling.of(outcomes, standardise)
    scalings = [target] * window + [Scaling.of(column, standardise) for column in columns[window:]]
    rows = np.column_stack(list(map(Scaling.normalised, scalings, columns)))
    targets, cut = target.normalised(outcomes), _cut(examples)
    if isinstance(options, RegHDOptions):
        parts, forecasts = _fit_reghd(rows, targets, cut, options, seed, progress)
    else:
        parts, forecasts = _fit_kalmanhd(rows, targets, cut, options, seed, window or len(signals))
    return Core(parts, signals, scalings, target, target.restored(forecasts) - outcomes[cut:])


def _compact(examples: Examples, signals: list[Signal], options: CompactOptions, seed: int) -> Core:
    """The older readings and the target are taken relative to the last reading."""
    older = [Signal(TARGET, each.lag, 0) for each in signals if each.lag]
    signals = older + signals[len(older) :]
    columns = [examples.signal(signal).astype(float) for signal in signals]
    scalings = [Scaling.of(column, standardise=True) for column in columns]
    emphasis = np.array([max(signal.lag, 1) ** -0.5 for signal in signals])
    emphases = [emphasis / np.linalg.norm(emphasis)]
    if examples.data.blueprint.forecasts:
        # The level saturates at the ends of its range, beyond which nothing is known of it. It
        # may also be left out, as for a meter.
        level, span = len(older), Scaling.of(columns[len(older)], standardise=False)
        narrow = Scaling(span.origin + span.unit // 2, max(span.unit // (2 * REACH), 1))
        emphases.append(emphases[0] * (np.arange(len(signals)) != level))
        emphases[0][level] *= narrow.unit / scalings[level].unit
        scalings[level] = narrow
    changes = examples.targets()[:, 0]
    target, cut = Scaling.of(changes, standardise=True), _cut(examples)
    rows = np.column_stack(list(map(Scaling.normalised, scalings, columns)))
    noisy = (len(older) or len(signals)) if isinstance(options, CompactKalmanHDOptions) else 0
    model, forecasts = fit_compact(
        rows, target.normalised(changes), cut, emphases, noisy, options, seed
    )
    misses = target.restored(forecasts) - changes[cut:]
    parts = compact_parts(model, options, noisy, len(examples.data.blueprint.scales))
    return Core(parts, signals, scalings, target, misses)


def _cut(examples: Examples) -> int:
    """The examples from here on are held back."""
    return len(examples) * 4 // 5


def train_preset(data: Dataset, settings: Settings, progress: Progress) -> Model:
    if settings.horizon > 1:  # the outlook forecasts the steps after the first
        data = planned(data, most_near=1, can_hint=False)
    options, signals, blueprint = _options(settings), _signals(data, settings), data.blueprint
    window = len(signals) - len(blueprint.inputs)
    progress("choosing the examples")
    examples, guard, warm_up = _examples(data, settings, max(window - 1, 0))
    progress("fitting")
    if isinstance(options, CompactOptions):
        core = _compact(examples, signals, options, settings.seed)
    else:
        core = _published(examples, signals, options, settings.seed, progress)
    parts, signals, scalings, target, misses = core
    # The rival is the last value or, in regression, the median.
    rival_misses = -examples.targets()[_cut(examples) :, 0]
    ratio = float(np.linalg.norm(misses) / np.maximum(np.linalg.norm(rival_misses), 1))
    starts_behind = blueprint.forecasts and ratio > 1
    errors = Errors.of((rival_misses if starts_behind else misses)[:, None], blueprint.coverage)
    sources = [
        s._asdict() | scaling._asdict() for s, scaling in zip(signals, scalings, strict=True)
    ]
    model = blueprint.model(
        parts.core,
        parts.constants | {"sources": sources, "target": target._asdict()},
        {
            name: table.astype(np.int32) if table.itemsize > 4 else table
            for name, table in parts.tables.items()
        },
        signals,
        errors,
        guard,
        warm_up=warm_up,
    )
    for (field, lane), values in parts.state.items():
        model.program.view(model.state, field, lane)[:] = values
    if starts_behind:
        # It starts out giving the last value, until it has done better than that.
        model.program.view(model.state, "tracks", "trust")[:] = -model.program.tables[
            "usual_margin"
        ][0]
    model = with_head_start(model, data.rows)
    notes = {
        "dimensions": parts.constants["dimensions"],
        "window": window,
        "options": {"form": "compact" if isinstance(options, CompactOptions) else "published"}
        | dataclasses.asdict(options),
        "validation_ratio": round(ratio, 3),
    }
    return dataclasses.replace(model, notes=model.notes | notes)
