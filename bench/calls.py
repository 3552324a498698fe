"""Emulated cycles of each call that users make of an exported module, in stock MicroPython.

HDCAST_PICO_UF2 names the firmware. The models are trained on the demo's weather.
"""

import argparse
import os
from collections.abc import Iterator
from importlib import resources

import numpy as np
import pandas as pd

import hdcast
import hdcast_boards
from bench.studies import print_table
from hdcast.deploy.pico.layout import SLOTS, board_files
from hdcast.logs import sources
from hdcast.model import Model
from hdcast.run.emulator.firmware import Pico
from hdcast.run.simulator import Simulator

FORMS = ("viper", "native")
TRAINED_UNTIL = "2021-09"
OTHERS = ["humidity", "pressure", "wind"]
WARM_UP = 30 * 24
PASSES = 7

# The readings are those that follow the training log, so that the model learns as it would.
_SETUP = """
model, rows, start, period = served.model, {rows}, {start}, {period}
name = module.SERIES and module.SERIES[-1]
model.reset()
model.select(name or 0)
"""
_SERVE = """
import model as module
from hdcast_firmware import session, store, typed
served = session.Session(module, ".", "", store.NOR_FLASH)
"""
_BEFORE = """
reading, inputs = row[0], row[1:]
q, line = model.to_fixed(reading), str(reading)
time = start = start + period * {periods}
"""


def cases(log: pd.DataFrame) -> Iterator[tuple[str, Model, list[tuple[str, int]]]]:
    """Models, and their calls, each with the periods that pass between two of them."""

    def trained(*target: str, **settings: object) -> Model:
        return hdcast.train(log, target, until=TRAINED_UNTIL, **settings)  # type: ignore[arg-type]

    steps = ["model.step_fixed(q)", "model.step(reading)", "model.step(reading, time=time)"]
    typed = "for _ in typed.answer(served, line): pass"
    states = ["model.valid(model.words)", "module.Model()"]
    questions = ["model.forecast(1)", "model.interval(1)", "model.chance(below=reading - 1)"]
    each = [(call, 1) for call in (*steps, *questions, typed, *states)]
    yield "1 hour ahead", trained("temperature"), each
    day_ahead = trained("temperature", horizon=24)
    gaps = [(steps[2], periods) for periods in (24, day_ahead.program.shape.longest_gap - 1)]
    yield "24 hours ahead", day_ahead, each + gaps
    with_inputs = [(steps[0], 1), ("model.step(reading, inputs)", 1)]
    yield "3 other inputs", trained("temperature", inputs=OTHERS), with_inputs
    by_name = [(steps[0], 1), ("model.step(reading, series=name)", 1)]
    yield "4 series", trained(*OTHERS, "temperature"), by_name


def warmed(model: Model, log: pd.DataFrame) -> Model:
    """With its history full, so that each step learns."""
    simulator = Simulator(model)
    simulator.run(model.rows(sources.read_for(model, log, {}, need_target=True)))
    return model.with_state(simulator.state())


def measured(model: Model, form: str, calls: list[tuple[str, int]], log: pd.DataFrame) -> list[str]:
    later = log[log["time"] >= pd.Period(TRAINED_UNTIL).end_time]
    model, later = warmed(model, later[:WARM_UP]), later[WARM_UP:][:PASSES]
    period = (model.period_ms or 0) // 1000
    start = int(later["time"].iloc[0].timestamp()) - period
    rows = later[["temperature", *OTHERS]].to_numpy().tolist()
    setup = _SETUP.format(rows=rows, start=start, period=period)
    files = board_files(model, "model", hdcast_boards.load("pico"), form)
    in_slot = {path.removeprefix(f"{SLOTS[0]}/"): data for path, data in files.items()}
    modules = {path: data for path, data in in_slot.items() if path.endswith(".mpy")}
    with Pico(os.environ["HDCAST_PICO_UF2"], modules) as pico:
        cycles = [pico.cycles("import model")]
        pico.run(_SERVE)
        for call, periods in calls:
            pico.run("import gc\ngc.collect()")
            loop = f"for row in rows[:{PASSES if periods == 1 else 1}]"
            cycles.append(pico.cycles(call, setup, loop, _BEFORE.format(periods=periods)))
    return [f"{np.median(each):,.0f}" for each in cycles]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    forms = parser.parse_args().forms
    with resources.as_file(resources.files("hdcast") / "demo_data/weather.csv.gz") as path:
        log = pd.read_csv(path, parse_dates=["time"])
    for title, model, calls in cases(log):
        labels = [f"`{call}`" + f", {periods} hours on" * (periods > 1) for call, periods in calls]
        columns = [measured(model, form, calls, log) for form in forms]
        lines = [list(line) for line in zip(["`import model`", *labels], *columns, strict=True)]
        print_table(f"Median cycles, {title}", ["Call", *forms], lines)


if __name__ == "__main__":
    main()
