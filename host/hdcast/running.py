"""Feeding rows to a target in batches, and the names of what comes back."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from hdcast_codegen.program import Words
from hdcast_firmware.kernel.frame import FORECAST, STATUS_NAMES

if TYPE_CHECKING:
    from hdcast.targets import Target

Progress = Callable[[str], None]

_BATCH_SECONDS = 0.25
_BATCH_WORDS = 1 << 17


def silent(_message: str) -> None:
    """Progress that nobody watches."""


def status_text(status: int) -> str:
    return "+".join(name for bit, name in enumerate(STATUS_NAMES) if status >> bit & 1) or "ok"


def forecast_columns(horizon: int, ahead: int) -> list[int]:
    """Where an output holds the forecast `ahead` steps on, and its low and high ends."""
    return [FORECAST + part * horizon + ahead - 1 for part in range(3)]


def output_names(horizon: int) -> list[str]:
    steps = range(1, horizon + 1)
    later = [f"{part}_{ahead}" for part in ("forecast", "low", "high") for ahead in steps]
    return ["status", "prediction", "low", "high", *later]


def run_in_batches(target: "Target", rows: Words) -> Iterator[tuple[slice, Words]]:
    """Outputs in batches that grow with the target's speed, so that a slow one shows progress."""
    done, size = 0, 16
    while done < len(rows):
        batch = slice(done, min(done + size, len(rows)))
        began = time.monotonic()
        outputs = target.run(rows[batch])
        if time.monotonic() - began < _BATCH_SECONDS:
            size = max(size, min(4 * size, _BATCH_WORDS // outputs.shape[1]))
        done = batch.stop
        yield batch, outputs
