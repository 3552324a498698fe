"""Running a module on a board against the simulator, before anything depends on it."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from hdcast.deploy.pico.remote import Remote
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.model.stored import state_crc
from hdcast.progress import Progress
from hdcast.run.simulator import Simulator
from hdcast.run.target import Words
from hdcast_firmware.kernel.frame import FROZEN_AT, INPUTS_AT, LIMIT, MISSING, SERIES_AT

_BLOCK = 4096


@dataclass(frozen=True)
class Rehearsal:
    identical: bool
    step_microseconds: Words
    import_microseconds: int
    free_ram: int
    clock_hz: int | None


def make_vectors(model: Model, count: int, rough: bool = True) -> Words:
    """Seeded rows that wander about the model's own forecasts, so that it learns from them.

    If `rough`, a few are frozen, missing or extreme.
    """
    rng = np.random.default_rng(0)
    rows = np.full((count, 4 + len(model.inputs)), MISSING, np.int32)
    rows[:, FROZEN_AT] = rough & (rng.random(count) < 0.1)
    rows[:, SERIES_AT] = np.arange(count) * min(max(len(model.series), 1), 2) // count
    for at, column in enumerate(model.inputs, INPUTS_AT):
        if column.categories:
            rows[:, at] = column.scale.to_fixed(rng.integers(0, len(column.categories), count))
        else:
            rows[:, at] = rng.integers(-4096, 4096, count)
    centre, spread = 0, 256
    with Simulator(model) as simulator:
        for row in rows:
            row[-1] = np.clip(centre + int(rng.normal() * spread), -LIMIT, LIMIT)
            if rough and rng.random() < 0.1:
                row[rng.integers(INPUTS_AT, len(row))] = rng.choice([MISSING, LIMIT, -LIMIT])
            forecast, low, high = simulator.run(row[None])[0, 4 :: model.horizon].tolist()
            if MISSING not in (forecast, low, high):
                centre, spread = forecast, (high - low) // 4 + 1
    return rows


def expected_crc(model: Model, rows: Words) -> int:
    """Of the simulator's outputs for each row, followed by its final state."""
    with Simulator(model) as simulator:
        return state_crc(np.append(simulator.run(rows), simulator.state()))


def rehearse(
    remote: Remote,
    slot: str,
    files: dict[str, bytes],
    model: Model,
    name: str,
    rows: Words,
    progress: Progress,
    also_import: tuple[str, ...] = (),
    spare_bytes: int = 0,
) -> Rehearsal:
    """Replace the contents of `slot` by `files`, and run `rows` through the module among them."""
    vectors = f"{slot}/vectors.bin"
    files = files | {vectors: rows.astype("<i4").tobytes()}
    free = remote.call("prepare", slot, sorted({str(PurePosixPath(path).parent) for path in files}))
    needed = spare_bytes + sum(flash_bytes(len(data)) for data in files.values())
    if free < needed:
        raise HdcastError(
            f"the board on {remote.port} has {free // 1024} KB of flash free and needs "
            f"{needed // 1024} KB; remove some of its files"
        )
    progress(f"uploading {sum(map(len, files.values())) // 1024 + 1} KB")
    remote.upload(files)
    progress(f"running {len(rows)} test rows on the board")
    result = remote.call("rehearse", slot, name, vectors, list(also_import))
    return Rehearsal(
        identical=result["crc"] == expected_crc(model, rows),
        step_microseconds=np.array(result["step_us"], np.int32),
        import_microseconds=result["import_us"],
        free_ram=result["free_ram"],
        clock_hz=result["clock_hz"],
    )


def flash_bytes(file_bytes: int) -> int:
    return (file_bytes // _BLOCK + 1) * _BLOCK
