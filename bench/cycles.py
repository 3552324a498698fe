"""Cycles, memory and import time on the emulated Pico, and how near `hdcast info` comes to them.

The MicroPython forms are measured inside the firmware that HDCAST_PICO_UF2 names.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import hdcast_boards
from bench import protocol
from bench.studies import print_table
from hdcast import training
from hdcast.compile import freezing
from hdcast.compile.code import c_header
from hdcast.cost import footprint
from hdcast.model import Model
from hdcast.run.emulator.bare import BareKernel, Words, emulate
from hdcast.run.emulator.linking import link_c
from hdcast_firmware.kernel.frame import FROZEN_AT
from trials import on_firmware
from trials.samples import rmse, table_log, weather

PICO = hdcast_boards.load("pico")
MODULE_FORMS = ("viper", "native")
HEADER = ["Form", "Learning", "Worst", "Frozen", "`step` on floats", "RAM", "Flash"]
_FLOAT_ENTRY = """
typedef union { int32_t word; float real; } bits;
int32_t entry(model_state *state, int32_t word) {
    return (bits){.real = (float)model_step(state, (bits){.word = word}.real)}.word;
}
"""


def with_frozen(rows: Words) -> Words:
    frozen = rows.copy()
    frozen[:, FROZEN_AT] = 1
    return frozen


def warm_mean(model: Model, cycles: NDArray[np.int64]) -> float:
    return float(cycles[model.program.shape.warm_up + model.horizon :].mean())


def step_cells(model: Model, form: str, ram: int, *runs: NDArray[np.int64]) -> list[str]:
    learning, frozen, floats = (warm_mean(model, cycles) for cycles in runs)
    counts = (learning, runs[0].max(), frozen, floats, ram, footprint.size(model, PICO, form).flash)
    return [form, *(f"{count:,.0f}" for count in counts)]


def bare_c(model: Model, rows: Words) -> list[str]:
    float_rows = rows.copy()
    float_rows[:, -1] = model.from_fixed(rows[:, -1]).astype(np.float32).view(np.int32)
    on_floats = link_c(c_header(model, "model") + _FLOAT_ENTRY, PICO, runtime=True)
    runs = []
    for kernel, given in (
        (emulate(model, "c"), rows),
        (emulate(model, "c"), with_frozen(rows)),
        (BareKernel(on_floats, model.state, outputs=0), float_rows),
    ):
        kernel.run(given)
        runs.append(kernel.cycles)
    return step_cells(model, "c", model.state.nbytes, *runs)


def estimated(model: Model, form: str, rows: Words) -> list[str]:
    cycles, ram = footprint.cycles(model, form, rows), footprint.size(model, PICO, form).ram
    return [form, *(f"{count:,.0f}" for count in (cycles.mean, cycles.worst, ram))]


def in_firmware(image: Path, model: Model, form: str, rows: Words) -> list[str]:
    runs = (
        on_firmware.step_cycles(image, model, form, rows),
        on_firmware.step_cycles(image, model, form, with_frozen(rows)),
        on_firmware.step_cycles(image, model, form, rows, "model.step(reading)"),
    )
    starts = on_firmware.start_cycles(image, model, form)
    return [
        *step_cells(model, form, on_firmware.heap_bytes(image, model, form), *runs),
        *(f"{1000 * cycles / PICO.clock_hz:.0f}" for cycles in starts),
        f"{on_firmware.allocated_bytes(image, model, form, rows):,}",
    ]


def other_models(data: Path) -> Iterator[tuple[str, Model, Words]]:
    """Models of other shapes, each with rows that it was not trained on."""
    log = weather()
    early, late = log.take(slice(6000)), log.take(slice(6000, 7000))
    for name, settings in (
        ("weather, horizon 6", training.Settings(horizon=6)),
        (
            "weather, RegHD",
            training.Settings(
                preset="reghd", dimensions=64, window=4, options={"form": "published"}
            ),
        ),
    ):
        model = training.train(early, settings)
        yield name, model, model.rows(late)
    inputs, targets = protocol.load_table(data, "airfoil")
    taught, tested = next(protocol.folds(len(targets)))
    log = table_log(inputs, targets)
    model = training.train(log.take(taught), training.Settings(task="regress"))
    yield "airfoil, regression", model, model.rows(log.take(tested))


def info_errors(image: Path, name: str, model: Model, rows: Words) -> Iterator[list[str]]:
    costs = footprint.measure(model, PICO)
    for form in MODULE_FORMS:
        cycles, cost = on_firmware.step_cycles(image, model, form, rows), costs[form]
        measured = (
            warm_mean(model, cycles),
            cycles.max(),
            on_firmware.heap_bytes(image, model, form),
        )
        estimates = np.array([cost.mean_cycles, cost.worst_cycles, cost.ram], float)
        pairs = zip(estimates, measured, strict=True)
        yield [
            f"{name}, {form}",
            *(f"{true:,.0f} ({told / true - 1:+.1%})" for told, true in pairs),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=protocol.DATA)
    parser.add_argument("--steps", type=int, default=2000, help="of mitv's test readings")
    arguments = parser.parse_args()
    model, rows = protocol.mitv(arguments.data)
    rows = rows[: arguments.steps]
    values = protocol.load_series(arguments.data, "mitv")
    error = rmse(protocol.test_errors(model, values, values))
    print(f"mitv: RMSE {error:.4f} frozen, {model.notes['dimensions']} dimensions\n")
    print_table("Bare C", HEADER, [bare_c(model, rows)])
    forms = (*MODULE_FORMS, "c")
    reduced = [estimated(freezing.frozen(model, form), form, rows) for form in forms]
    print_table("`export --frozen`, without firmware", ["Form", "Mean", "Worst", "RAM"], reduced)
    if not os.environ.get("HDCAST_PICO_UF2"):
        estimates = [estimated(model, form, rows) for form in MODULE_FORMS]
        print_table("Without firmware, plus a call's cost", [*HEADER[:3], "RAM"], estimates)
        print("Set HDCAST_PICO_UF2 to measure inside stock MicroPython too.")
        return
    image = Path(os.environ["HDCAST_PICO_UF2"])
    header = [*HEADER, "Import, ms", "`Model()`, ms", "Bytes allocated"]
    table = [in_firmware(image, model, form, rows) for form in MODULE_FORMS]
    print_table("Inside stock MicroPython", header, table)
    cases = [("mitv", model, rows), *other_models(arguments.data)]
    table = [line for case in cases for line in info_errors(image, *case)]
    print_table("Measured, and the error of `info`", ["Model", "Mean", "Worst", "RAM"], table)


if __name__ == "__main__":
    main()
