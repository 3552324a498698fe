"""Comparing a target with the simulator, bit for bit."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.running import Progress, output_names, run_in_batches, silent
from hdcast.simulator import Simulator
from hdcast.targets import open_target
from hdcast_codegen.program import Words


@dataclass(frozen=True)
class Difference:
    step: int  # from 1
    field: str
    expected: int
    found: int


@dataclass(frozen=True)
class Check:
    """The outcome of a check. It is true if the target was identical to the simulator."""

    on: str
    steps: int
    difference: Difference | None

    def __bool__(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        if wrong := self.difference:
            return (
                f"{self.on} differs from the simulator at step {wrong.step:,}, in {wrong.field}: "
                f"{wrong.found} instead of {wrong.expected}"
            )
        return f"{self.on}: identical to the simulator over {self.steps:,} steps, final state too"

    def to_dict(self) -> dict[str, Any]:
        return {"identical": bool(self), **asdict(self)}


def check_log(model: Model, log: Log, on: str, frozen: bool, progress: Progress = silent) -> Check:
    rows = model.rows(log, frozen=frozen or not log.has_target)
    difference, _ = _compare(model, rows, on, progress)
    if difference and difference.field.startswith("state"):
        progress("looking for the step at which the state first differs")
        difference = _bisect(model, rows, on) or difference
    return Check(on, len(rows), difference)


def _compare(
    model: Model, rows: Words, on: str, progress: Progress = silent
) -> tuple[Difference | None, Words]:
    """The first output that differs, or else a word of the final state; and the right state."""
    with Simulator(model) as simulator, open_target(model, on, scratch=True) as target:
        for batch, found in run_in_batches(target, rows):
            expected = simulator.run(rows[batch])
            if (wrong := np.argwhere(found != expected)).size:
                step, word = wrong[0].tolist()
                name = output_names(model.horizon)[word]
                values = int(expected[step, word]), int(found[step, word])
                return Difference(batch.start + step + 1, name, *values), simulator.state()
            progress(f"checked {batch.stop:,} of {len(rows):,} steps on {on}")
        expected, found = simulator.state(), target.state()
    if (found != expected).any():
        word = int(np.argmax(found != expected))
        name = f"state.{model.program.describe_word(word)}"
        return Difference(len(rows), name, int(expected[word]), int(found[word])), expected
    return None, expected


def _bisect(model: Model, rows: Words, on: str) -> Difference | None:
    """Halve the rows down to the step that goes wrong. None if it does not go wrong again."""
    done = 0
    while len(rows):
        half = (len(rows) + 1) // 2
        difference, state = _compare(model, rows[:half], on)
        if difference is None:
            model, rows, done = model.with_state(state), rows[half:], done + half
        elif half == 1:
            return replace(difference, step=done + 1)
        else:
            rows = rows[:half]
    return None
