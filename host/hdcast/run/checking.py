"""Comparing a target with the simulator, bit for bit."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.model.outputs import output_names
from hdcast.progress import Progress, silent
from hdcast.run.simulator import Simulator
from hdcast.run.target import Target, run_in_batches
from hdcast_codegen.program import Words

Starter = Callable[[Model], Target]  # starts the target afresh from a model's state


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


def check_log(
    model: Model, log: Log, on: str, start: Starter, frozen: bool, progress: Progress = silent
) -> Check:
    rows = model.rows(log, frozen=frozen or not log.has_target)
    difference, _ = _compare(model, rows, start, progress)
    if difference and difference.field.startswith("state"):
        progress("looking for the step at which the state first differs")
        difference = _bisect(model, rows, start) or difference
    return Check(on, len(rows), difference)


def _compare(
    model: Model, rows: Words, start: Starter, progress: Progress = silent
) -> tuple[Difference | None, Words]:
    """The first output that differs, or else a word of the final state; and the right state."""
    with Simulator(model) as simulator, start(model) as target:
        for batch, found in run_in_batches(target, rows):
            expected = simulator.run(rows[batch])
            if (wrong := np.argwhere(found != expected)).size:
                step, word = wrong[0].tolist()
                name = output_names(model.horizon)[word]
                values = int(expected[step, word]), int(found[step, word])
                return Difference(batch.start + step + 1, name, *values), simulator.state()
            progress(f"checked {batch.stop:,} of {len(rows):,} steps")
        expected, found = simulator.state(), target.state()
    if (found != expected).any():
        word = int(np.argmax(found != expected))
        name = f"state.{model.program.describe_word(word)}"
        return Difference(len(rows), name, int(expected[word]), int(found[word])), expected
    return None, expected


def _bisect(model: Model, rows: Words, start: Starter) -> Difference | None:
    """Halve the rows down to the step that goes wrong. None if it does not go wrong again."""
    done = 0
    while len(rows):
        half = (len(rows) + 1) // 2
        difference, state = _compare(model, rows[:half], start)
        if difference is None:
            model, rows, done = model.with_state(state), rows[half:], done + half
        elif half == 1:
            return replace(difference, step=done + 1)
        else:
            rows = rows[:half]
    return None
