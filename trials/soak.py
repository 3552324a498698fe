"""Abuse each learner for a long time, then see whether it recovers and still learns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdcast import training
from hdcast.model import Model
from hdcast.run.emulator.bare import Words, emulate
from hdcast.run.emulator.unicorn_machine import UnicornMachine
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FROZEN_AT, MISSING, PREDICTION, TIME_AT
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from trials.samples import rmse, weather

Steps = NDArray[np.int64]

RECOVERY = 2000  # good readings allowed for recovering, and as many again are scored
TOLERANCE = 1.1
_CHUNK = 250_000

# The presets are kept small, so that 100 million of their steps take minutes. The default model
# would choose only a few dimensions for this log, and leave little to upset.
LEARNERS: dict[str, dict[str, Any]] = {
    "default": {"dimensions": 128},
    "reghd": {"preset": "reghd", "dimensions": 128, "window": 4},
    "kalmanhd": {"preset": "kalmanhd", "dimensions": 128, "window": 4},
}
# From the real readings and the numbers of the steps to the readings to send.
ABUSES: dict[str, Callable[[Words, Steps], NDArray[Any]]] = {
    "real": lambda real, steps: real,
    "constant": lambda real, steps: np.full(len(steps), 1234),
    "alternating": lambda real, steps: np.where(steps % 2, INT_MAX, INT_MIN),
    "drifting": lambda real, steps: real + 25 * steps,
    "mostly missing": lambda real, steps: np.where(steps * 2654435761 % 997 < 100, real, MISSING),
}


@dataclass(frozen=True)
class Outcome:
    broken_word: str | None  # the first that was found out of its bounds
    error_ratio: float  # RMSE after recovering, to a fresh model's on the same readings
    learning_ratio: float  # what learning saves on a new pattern, to what it saves a fresh model

    @property
    def passed(self) -> bool:
        return not self.broken_word and self.error_ratio <= TOLERANCE and self.learning_ratio >= 0.5


@cache
def trained(learner: str) -> Model:
    early = weather().take(np.arange(len(weather().target) - 2 * RECOVERY))
    return training.train(early, training.Settings(**LEARNERS[learner]))


def abusive_rows(model: Model, abuse: str, count: int) -> Iterator[Words]:
    """Growing chunks. Only the first row has a time, so the kernel's own clock runs, and wraps."""
    real, done = model.rows(weather()), 0
    while done < count:
        steps = np.arange(done, min(done + min(max(2 * done, 100), _CHUNK), count))
        done += len(steps)
        rows = real[steps % len(real)]
        rows[steps > 0, TIME_AT] = MISSING
        rows[:, -1] = ABUSES[abuse](rows[:, -1], steps).clip(INT_MIN, INT_MAX)
        yield rows


def late_error(model: Model, rows: Words) -> float:
    predictions = Simulator(model).run(rows)[RECOVERY:, PREDICTION]
    return rmse(predictions.astype(float) - rows[RECOVERY:, -1])


def saved_by_learning(model: Model, good: Words) -> float:
    """The share of the frozen error that learning removes once a new rhythm joins the data."""
    rows = good.copy()
    # A strong one, because KalmanHD ignores errors under a tenth of the range.
    rhythm = good[:, -1].std() * np.sin(np.arange(len(rows)) * 1.3)
    rows[:, -1] += rhythm.astype(np.int32)
    learning = late_error(model, rows)
    rows[:, FROZEN_AT] = 1
    return 1 - learning / late_error(model, rows)


def recovery(abused: Model, fresh: Model) -> tuple[float, float]:
    """The error ratio and the learning ratio of `Outcome`, for one state."""
    good = fresh.rows(weather())[-2 * RECOVERY :]
    simulator = Simulator(abused)
    simulator.watch(good[:RECOVERY], [])
    recovered = abused.with_state(simulator.words)
    return (
        late_error(abused, good) / late_error(fresh, good),
        saved_by_learning(recovered, good) / saved_by_learning(fresh, good),
    )


def soak(model: Model, abuse: str, steps: int) -> Outcome:
    """The worst recovery after any chunk: a short abuse can do more harm than a long one."""
    simulator, ratios = Simulator(model), []
    for rows in abusive_rows(model, abuse, steps):
        simulator.watch(rows, [])
        if (invalid := model.program.first_invalid(simulator.words)) is not None:
            return Outcome(model.program.describe_word(invalid), np.nan, np.nan)
        ratios.append(recovery(model.with_state(simulator.words), model))
    errors, learning = zip(*ratios, strict=True)
    return Outcome(None, max(errors), min(learning))


def identical_arm_steps(model: Model, form: str, steps: int) -> int:
    """How many steps, spread over the abuses, the Cortex-M0+ code agrees with the simulator."""
    simulator, arm = Simulator(model), emulate(model, form, UnicornMachine("pico"))
    done = 0
    for abuse in ABUSES:
        for rows in abusive_rows(model, abuse, steps // len(ABUSES)):
            same_outputs = np.array_equal(arm.run(rows), simulator.run(rows))
            if not (same_outputs and np.array_equal(arm.state(), simulator.words)):
                return done
            done += len(rows)
    return done
