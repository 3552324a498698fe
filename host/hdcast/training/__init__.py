"""From a log to an integer model."""

import dataclasses
from functools import cache

from threadpoolctl import threadpool_limits

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training import room
from hdcast.training.dataset import Dataset, prepare
from hdcast.training.findings import findings
from hdcast.training.levels import cold
from hdcast.training.settings import Settings

__all__ = ["Progress", "Settings", "train", "untrained"]

_WORD_BITS = 32


def train(
    log: Log, settings: Settings, progress: Progress | None = None, audit: Progress | None = None
) -> Model:
    """The same log and settings give the same model. `progress` is told of each stage, and
    `audit` of what was found in the log."""
    report = progress or (lambda stage: None)
    if settings.preset:
        trainer = _preset_that_fits
    else:
        from hdcast.training.levels.default import train_default as trainer
    report("scaling")
    # Threads would add in another order, and so make the model depend on the number of cores.
    with threadpool_limits(1, "blas"):
        data = prepare(log, settings)
        model = trainer(data, settings, report)
    if audit:
        for line in findings(log, data, model):
            audit(line)
    return room.noting_shortfall(model, settings)


def untrained(low: float, high: float, target: str, settings: Settings) -> Model:
    return room.noting_shortfall(cold.untrained(low, high, target, settings), settings)


def _preset_that_fits(data: Dataset, settings: Settings, progress: Progress) -> Model:
    """With the preset's usual dimensions or, if the board lacks the room, as many as fit."""
    from hdcast.training.presets.training import train_preset

    @cache
    def build(dimensions: int) -> Model:
        return train_preset(data, dataclasses.replace(settings, dimensions=dimensions), progress)

    usual = train_preset(data, settings, progress)
    is_chosen = settings.dimensions is not None or "dimensions" in settings.options
    if is_chosen or not room.shortfall(usual, settings):
        return usual
    fewer = range(_WORD_BITS, usual.notes["dimensions"], _WORD_BITS)
    largest = room.largest_that_fits(fewer, build, settings)
    return usual if largest is None else build(largest)
