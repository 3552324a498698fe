"""Abuse each learner for a long time, then see whether it recovers and still learns."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hdcast import training
from hdcast.model import Model
from hdcast.run.emulator.bare import Words, emulate
from hdcast.run.emulator.unicorn_machine import UnicornMachine
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FORECAST, FROZEN_AT, MISSING, PREDICTION, TIME_AT
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from trials.samples import rmse, weather

Steps = NDArray[np.int64]

RECOVERY = 2000  # good readings allowed for recovering, and as many again are scored
TOLERANCE = 1.1
INTERVAL_TOLERANCE = 1.2
COVERAGE = training.Settings.coverage
_CHUNK = 250_000

# The presets are kept small, so that 100 million of their steps take minutes. The default model
# would choose only a few dimensions for this log, and leave little to upset.
LEARNERS: dict[str, dict[str, Any]] = {
    "default": {"dimensions": 128},
    "reghd": {"preset": "reghd", "dimensions": 128, "window": 4},
    "kalmanhd": {"preset": "kalmanhd", "dimensions": 128, "window": 4},
    "day": {"horizon": 24},
    "cold day": {"horizon": 24, "every_ms": 3_600_000},
}
COLD_RANGES = {"cold day": (-30.0, 50.0)}  # of the learners that start with no log
# From the real readings and the numbers of the steps to the readings to send.
ABUSES: dict[str, Callable[[Words, Steps], NDArray[Any]]] = {
    "real": lambda real, steps: real,
    "constant": lambda real, steps: np.full(len(steps), 1234),
    "alternating": lambda real, steps: np.where(steps % 2, INT_MAX, INT_MIN),
    "drifting": lambda real, steps: real + 25 * steps,
    "mostly missing": lambda real, steps: np.where(steps * 2654435761 % 997 < 100, real, MISSING),
}


class Outcome(NamedTuple):
    """Each ratio is to a fresh model on the same readings."""

    broken_word: str | None  # the first that was found out of its bounds
    error_ratio: float = np.nan  # RMSE over the horizon, after recovering
    interval_ratio: float = np.nan  # the interval score over the horizon
    new_day_ratio: float = np.nan  # RMSE over the horizon, once the day has another shape
    learning_ratio: float = np.nan  # what learning saves on a new pattern, one step ahead

    @property
    def passed(self) -> bool:
        return (
            not self.broken_word
            and self.error_ratio <= TOLERANCE
            and self.interval_ratio <= INTERVAL_TOLERANCE
            and self.new_day_ratio <= TOLERANCE
            and self.learning_ratio >= 0.5
        )


@cache
def trained(learner: str) -> Model:
    settings = training.Settings(**LEARNERS[learner])
    if learner in COLD_RANGES:
        return training.untrained(*COLD_RANGES[learner], "temperature", settings)
    return training.train(weather().take(np.arange(len(weather().target) - 2 * RECOVERY)), settings)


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


def late_scores(model: Model, rows: Words) -> tuple[float, float]:
    """The RMSE and the interval score of all steps ahead, once the recovery is over."""
    outputs = Simulator(model).run(rows)[RECOVERY : -model.horizon, FORECAST:].astype(float)
    forecast, low, high = np.split(outputs, 3, axis=1)
    came = sliding_window_view(rows[RECOVERY + 1 :, -1], model.horizon)
    outside = np.maximum(low - came, 0) + np.maximum(came - high, 0)
    return rmse(forecast - came), np.mean(high - low + 2 / (1 - COVERAGE) * outside)


def with_wave(good: Words, radians_a_step: float) -> Words:
    """A strong one, because KalmanHD ignores errors under a tenth of the range."""
    rows = good.copy()
    rows[:, -1] += (good[:, -1].std() * np.sin(np.arange(len(rows)) * radians_a_step)).astype(int)
    return rows


def saved_by_learning(model: Model, good: Words) -> float:
    """The share of the frozen error that learning removes once a quick wave joins the data."""
    rows = with_wave(good, 1.3)
    learning = late_error(model, rows)
    rows[:, FROZEN_AT] = 1
    return 1 - learning / late_error(model, rows)


def abilities(start: Model, recovered: Model, good: Words) -> NDArray[np.float64]:
    """What the ratios of `Outcome` compare."""
    new_day = late_scores(recovered, with_wave(good, 2 * np.pi / 12))[0]
    return np.array([*late_scores(start, good), new_day, saved_by_learning(recovered, good)])


def soak(model: Model, abuse: str, steps: int) -> Outcome:
    """The worst recovery after any chunk: a short abuse can do more harm than a long one."""
    good = model.rows(weather())[-2 * RECOVERY :]
    simulator, ratios, fresh = Simulator(model), [], abilities(model, model, good)
    for rows in abusive_rows(model, abuse, steps):
        simulator.watch(rows, [])
        if (invalid := model.program.first_invalid(simulator.words)) is not None:
            return Outcome(model.program.describe_word(invalid))
        abused = model.with_state(simulator.words)
        recovering = Simulator(abused)
        recovering.watch(good[:RECOVERY], [])
        ratios.append(abilities(abused, model.with_state(recovering.words), good) / fresh)
    error, interval, new_day, learning = np.transpose(ratios)
    return Outcome(None, error.max(), interval.max(), new_day.max(), learning.min())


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
