"""Flipped bits in a model's weights as they are stored, while the simulator runs it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FROZEN_AT, MISSING, PREDICTION
from trials.samples import rmse

HEALING = 1000  # readings after a single flip that are not scored

# By core: each table, and each field and lane of the state, that holds the dimensions' weights.
DIMENSION_WEIGHTS = {
    "levels": ("bit_weights", "bit_cells.weight"),
    "compact": ("weights.", "centre_bits."),
    "reghd": ("weights.",),
    "kalmanhd": ("cells.weight",),
}
OTHER_WEIGHTS = {"levels": ("term_weights", "term_checks", "term_cells.weight")}


class Stored(NamedTuple):
    """Live weights, and how many of the bits of each may flip."""

    values: NDArray[np.integer]
    bits: int

    @classmethod
    def of(cls, simulator: Simulator, name: str) -> "Stored":
        """A lane that does not fill its word is safe only within its bounds: flips stay there."""
        program = simulator.model.program
        if name in program.tables:
            table = program.tables[name]
            return cls(simulator.table(name).view(table.dtype)[: len(table)], 8 * table.itemsize)
        field, lane = name.split(".")
        [high] = (each.high for each in program.layout[field].field.lanes if each.name == lane)
        return cls(program.view(simulator.words, field, lane), high.bit_length() + 1)

    def flip(self, flipped: NDArray[np.bool_]) -> None:
        """`flipped` is weight by bit. The top one is the sign."""
        places = 1 << np.arange(self.bits)
        places[-1] *= -1
        self.values[:] = self.values ^ (flipped @ places)


def running(model: Model, rows: Words) -> Model:
    """The model once it has learned from the rows."""
    simulator = Simulator(model)
    simulator.run(rows)
    return model.with_state(simulator.words)


def _error(simulator: Simulator, rows: Words, skipped: int = 0) -> float:
    predicted, readings = simulator.run(rows)[skipped:, PREDICTION], rows[skipped:, -1]
    simulator.model.with_state(simulator.words)  # raises if the state has left its bounds
    return rmse((predicted.astype(float) - readings)[readings != MISSING])


def error_with_flips(model: Model, rows: Words, share: float, frozen: bool, seed: int) -> float:
    """The RMSE, in fixed units, once each bit of the dimensions' weights has had that chance."""
    simulator, random, rows = Simulator(model), np.random.default_rng(seed), rows.copy()
    rows[:, FROZEN_AT] = frozen
    for name in DIMENSION_WEIGHTS[model.program.core]:
        stored = Stored.of(simulator, name)
        stored.flip(random.random((len(stored.values), stored.bits)) < share)
    return _error(simulator, rows)


def single_flips(model: Model, rows: Words, count: int) -> Iterator[tuple[str, float]]:
    """For `count` flips in each kind of weight: its name, and the later RMSE over the intact one.

    Half of the flips hit the sign, which does most harm.
    """
    core, random = model.program.core, np.random.default_rng(0)
    intact = _error(Simulator(model), rows, HEALING)
    for name in DIMENSION_WEIGHTS[core] + OTHER_WEIGHTS.get(core, ()):
        for trial in range(count):
            simulator = Simulator(model)
            stored = Stored.of(simulator, name)
            if len(stored.values):
                flipped = np.zeros((len(stored.values), stored.bits), bool)
                bit = random.integers(stored.bits) if trial % 2 else -1
                flipped[random.integers(len(flipped)), bit] = True
                stored.flip(flipped)
                yield name, _error(simulator, rows, HEALING) / intact
