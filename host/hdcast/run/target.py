"""What every running kernel offers, and feeding it rows in batches."""

import time
from collections.abc import Iterator
from typing import Protocol, Self

from hdcast_codegen.program import Words

_BATCH_SECONDS = 0.25
_BATCH_WORDS = 1 << 17


class Target(Protocol):
    """A running kernel. For the same state and rows, every target gives the same words."""

    def run(self, rows: Words) -> Words:
        """Step through rows from `Model.rows`, and return the frame's outputs after each."""

    def state(self) -> Words: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...


def run_in_batches(target: Target, rows: Words) -> Iterator[tuple[slice, Words]]:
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
