"""Cycles, memory and import time of the default mitv model on the emulated Pico.

With HDCAST_PICO_UF2 set, the MicroPython forms are measured inside that firmware.
"""

import argparse
import os
from pathlib import Path

import numpy as np

import hdcast_boards
from bench import on_firmware, protocol
from bench.studies import print_table
from hdcast import footprint
from hdcast.emulator.bare import Words
from hdcast.model import Model
from hdcast_firmware.kernel.frame import FROZEN_AT

PICO = hdcast_boards.load("pico")
PEER_CYCLES = 56_200  # emlearn-micropython 0.10.1's linear regression: predict, then learn


def estimates(model: Model, rows: Words) -> list[list[str]]:
    table = []
    for form, size in footprint.footprint(model, PICO).items():
        learning = footprint.cycles(model, form, rows)
        frozen = footprint.cycles(model, form, rows, frozen=True)
        counts = (learning.mean, learning.worst, frozen.mean, size.ram, size.flash)
        table.append([form, *(f"{count:,.0f}" for count in counts)])
    return table


def measurements(image: Path, model: Model, rows: Words) -> list[list[str]]:
    frozen_rows = rows.copy()
    frozen_rows[:, FROZEN_AT] = 1
    settled = slice(model.program.shape.warm_up + model.horizon, None)
    table = []
    for form in ("viper", "native"):
        learning = on_firmware.step_cycles(image, model, form, rows)[settled]
        frozen = on_firmware.step_cycles(image, model, form, frozen_rows)[settled]
        floats = on_firmware.step_cycles(image, model, form, rows, "model.step(reading)")[settled]
        heap = on_firmware.heap_bytes(image, model, form)
        counts = (learning.mean(), learning.max(), frozen.mean(), floats.mean(), heap)
        starts = 1000 * np.array(on_firmware.start_cycles(image, model, form)) / PICO.clock_hz
        cells = [f"{count:,.0f}" for count in (*counts, *starts)]
        table.append([form, *cells, f"{PEER_CYCLES / learning.mean():.1f}"])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=protocol.DATA)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    model, rows = protocol.mitv(arguments.data)
    rows = rows[: arguments.steps]
    values = protocol.load_series(arguments.data, "mitv")
    error = protocol.rmse(protocol.test_errors(model, values, values))
    print(f"mitv: RMSE {error:.4f} frozen, {model.notes['dimensions']} dimensions\n")
    header = ["Form", "Learning", "Worst", "Frozen"]
    print_table("Without firmware", [*header, "RAM", "Flash"], estimates(model, rows))
    if image := os.environ.get("HDCAST_PICO_UF2"):
        header += ["`step` on floats", "Heap", "Import, ms", "`Model()`, ms", "Times the peer"]
        print_table("Inside stock MicroPython", header, measurements(Path(image), model, rows))
    else:
        print("Set HDCAST_PICO_UF2 to measure inside stock MicroPython too.")


if __name__ == "__main__":
    main()
