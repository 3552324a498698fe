"""Programs that sleep between readings: the cost of a wake, its wear, and the example node."""

import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rp2040py.peripherals.ssi import CMD_SECTOR_ERASE

import hdcast
import hdcast_boards
from hdcast.compile.code import module_binary
from hdcast.deploy import saved
from hdcast.deploy.pico import layout
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model
from hdcast.run.emulator.chip import STOPWATCH
from hdcast.run.emulator.firmware import Pico
from hdcast_boards import Board

TEN_YEARS_OF_MINUTES = 5_259_600
NODE = Path(__file__).parents[1] / "examples/frost/main.py"
_PICO = hdcast_boards.load("pico")
_SHORT_SLEEP_MS = 1  # the emulator would sit through the real period
_WAKE_SECONDS = 60

_TIMED_WAKE = """\
from machine import deepsleep, disable_irq, enable_irq, mem32
reading, time = {rows}[mem32[{scratch}]]
mem32[{scratch}] += 1
interrupts = disable_irq()  # or the emulated USB host would be timed too
mem32[{stopwatch}] = 0
import model as module
mem32[{stopwatch}] = 0
from hdcast_firmware.store import Store
mem32[{stopwatch}] = 0
model = module.Model()
store = Store(model, module.IDENTITY)
mem32[{stopwatch}] = 0
store.changed()
model.step(reading, time=time)
mem32[{stopwatch}] = 0
assert store.save_if_due()
mem32[{stopwatch}] = 0
enable_irq(interrupts)
deepsleep({sleep})
"""
WAKE_PARTS = ("import the model", "import the store", "load", "step", "save")
_WATCHDOG_SCRATCH = 0x4005800C  # keeps its value through a deep sleep

# Mounts afresh at each wake, as a board does: littlefs chooses its blocks by what it finds then.
_WEAR = """\
import json, os, sys, vfs
sys.path.append("lib")
import model as module
from hdcast_firmware import checkpoints, store
blocks, free, wakes, endurance, stamps = json.loads(sys.argv[1])

class Flash:
    image, erases, blank = memoryview(bytearray(4096 * blocks)), [0] * blocks, b"\\xff" * 4096
    def readblocks(self, block, buffer, offset=0):
        at = 4096 * block + offset
        buffer[:] = self.image[at : at + len(buffer)]
    def writeblocks(self, block, data, offset=0):
        at = 4096 * block + offset
        self.image[at : at + len(data)] = data
    def ioctl(self, operation, block):
        if operation == 6:
            self.erases[block] += 1
            self.writeblocks(block, self.blank)
        return blocks if operation == 4 else 4096 if operation == 5 else 0

def mount():
    vfs.mount(vfs.VfsLfs2(Flash(), progsize=256, mtime=stamps), "/flash")
    os.chdir("/flash")

vfs.VfsLfs2.mkfs(Flash(), progsize=256)
mount()
own = 2 + 2 * (4 * module.STATE_WORDS // 4096 + 1)
with open("filler", "wb") as file:
    file.write(bytes((blocks - 2 - own - free) * 4088))
kept = 0
for wake in range(wakes):
    vfs.umount("/flash")
    mount()
    model = module.Model()
    saver = store.Store(model, module.IDENTITY, medium=(4096, endurance))
    for series in range(max(len(module.SERIES), 1)):
        saver.changed()
        time = wake * 60 if module.TICKS_PER_SECOND else None
        model.step(20 + wake * 7 % 13 / 4, time=time, series=series)
    kept += saver.save_if_due()
(name,) = [name for name in os.listdir("hdcast-state") if name.endswith(".state")]
wear = int.from_bytes(open("hdcast-state/" + name, "rb").read()[-8:-4], "little")
print(json.dumps([kept, sum(Flash.erases), max(Flash.erases), wear >> 12]))
"""


class Wear(NamedTuple):
    saved: int  # wakes whose save succeeded
    erases: int
    most_erases: int  # of any one block
    estimate: int  # the store's own, of that


def library_files(models: Mapping[str, Model], board: Board, form: str) -> dict[str, bytes]:
    """What `deploy --library --with-store` installs for each model."""
    files = {f"lib/{name}.mpy": module_binary(m, name, board, form) for name, m in models.items()}
    return files | layout.store_files(board)


def wear(
    micropython: str,
    model: Model,
    free_blocks: int,
    wakes: int,
    endurance: int = 100_000,
    stamps: bool = True,
) -> Wear:
    """On a Pico's littlefs, with `free_blocks` beside the store's folder and its two states.

    Without time `stamps` on the files, each run gives the same result.
    """
    blocks = (_PICO.filesystem_bytes or 0) // 4096
    with tempfile.TemporaryDirectory() as folder:
        files = library_files({"model": model}, hdcast_boards.load("unix"), "viper")
        for path, data in (files | {"wear.py": _WEAR.encode()}).items():
            write_atomically(Path(folder, path), data)
        settings = json.dumps([blocks, free_blocks, wakes, endurance, stamps])
        command = [micropython, "-X", "heapsize=8M", "wear.py", settings]
        return Wear(*json.loads(subprocess.check_output(command, cwd=folder)))


def run_wakes(pico: Pico, count: int, before: Callable[[int], None]) -> dict[str, bytes]:
    """Call `before` ahead of each wake and after the last, and return the files at that time."""
    done, number = threading.Event(), 0

    def reset() -> None:
        nonlocal number
        number += 1
        if number < count:
            pico.chip.restart(by_watchdog=True)
        if number <= count:
            before(number)
        if number >= count:
            done.set()

    pico.chip.rp2040.watchdog.on_watchdog_trigger = reset
    before(0)
    pico.run("import os; os.rename('wake.py', 'main.py')")
    pico.power_cycle()
    seen = -1
    while not done.wait(_WAKE_SECONDS):
        if seen == number:
            raise TimeoutError(f"wake {number} did not end: {pico.usb.read_all()[-500:]!r}")
        seen = number
    return pico.files()


def stored(model: Model, files: Mapping[str, bytes]) -> Model:
    found = saved.latest(model, [saved.stem(model)], files)
    assert found is not None
    return found.model


def wake_costs(
    image: PathLike, model: Model, form: str, rows: list[tuple[float, int]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For a wake with each reading and time: the cycles of its `WAKE_PARTS`, and its erases."""
    program = _TIMED_WAKE.format(
        rows=rows, stopwatch=STOPWATCH, scratch=_WATCHDOG_SCRATCH, sleep=_SHORT_SLEEP_MS
    )
    own = {"wake.py": program.encode()}
    erases: list[int] = []
    with Pico(image, library_files({"model": model}, _PICO, form) | own, 1000) as pico:
        flash = pico.chip.rp2040.ssi
        apply = flash._apply_command

        def count_erases() -> None:
            erases[-1] += flash._tx_buffer[:1] == bytes([CMD_SECTOR_ERASE])
            apply()

        def before(number: int) -> None:
            erases.append(0)
            flash._apply_command = count_erases

        run_wakes(pico, len(rows), before)
        marks = np.reshape(pico.chip.marks, (len(rows), len(WAKE_PARTS) + 1))
    return np.diff(marks), np.array(erases[:-1])


def node_models() -> dict[str, Model]:
    """As docs/deploy.md makes them."""
    ranges = {"temperature": (-20, 40), "humidity": (0, 100)}
    return {
        name: hdcast.untrained(low, high, name, every="15min", horizon=24)
        for name, (low, high) in ranges.items()
    }


def run_node(image: PathLike, wakes: int) -> NDArray[np.float64]:
    """Run the example through cooling days, and raise unless it equals the simulator throughout.

    Returns for each wake the temperature, the humidity, their forecasts and the chance of frost.
    """
    models, rng = node_models(), np.random.default_rng(0)
    days = np.arange(wakes) / 96
    swing = np.cos(2 * np.pi * days)
    celsius = 9 - 2 * np.minimum(days, 3) + 6 * swing + rng.normal(0, 0.2, wakes)
    percent = 70 - 20 * swing + rng.normal(0, 1, wakes)
    counts = np.round(4096 * np.array([(celsius + 50) / 330, 0.1515 + 0.00636 * percent]))
    own = {
        "wake.py": NODE.read_bytes().replace(b"900_000", b"%d" % _SHORT_SLEEP_MS),
        "boot.py": b"import machine, os; os.dupterm(machine.UART(0))",  # USB starts too late
    }
    with Pico(image, library_files(models, _PICO, "native") | own, 1000) as pico:

        def before(number: int) -> None:
            pico.chip.rp2040.adc.channel_values[:2] = map(int, counts[:, min(number, wakes - 1)])

        files = run_wakes(pico, wakes, before)
        lines = re.findall(r"now .*", pico.uart.read_all().decode())
    printed = np.array([re.findall(r"-?\d+\.\d+", line) for line in lines], float)
    np.testing.assert_allclose(printed[:, :2], np.column_stack([celsius, percent]), atol=0.2)
    air, damp = map(hdcast.Forecaster, models.values())
    for row in printed:
        for forecaster, reading in ((air, row[0]), (damp, row[1])):
            forecaster.learn_one(round(16 * reading) / 16)
        expected = [air.forecast(24)[-1], damp.forecast(24)[-1], air.chance(below=0)]
        np.testing.assert_allclose(row[2:], np.array(expected, float), atol=0.00501, rtol=0)
    for model, forecaster in zip(models.values(), (air, damp), strict=True):
        np.testing.assert_array_equal(stored(model, files).state, forecaster.model.state)
    return printed
