"""The exported module and header, used as docs/device-api.md and docs/c.md say."""

import ast
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from commands import hourly, regress_model, table, wide, wide_model
from conformance_targets import run_c

import hdcast
import hdcast_boards
from hdcast.compile import code


@cache
def log():
    frame = hourly(1300).assign(door=np.random.default_rng(1).choice(["Open", "shut"], 1300))
    frame["level"] += 2 * (frame["door"].shift(1) == "Open")
    frame.loc[[1230, 1240], "level"] = np.nan, 1e30
    return frame.drop([1250, 1251])


@cache
def door_model():
    return hdcast.train(log()[:1200], "level", inputs=["wind", "door"], horizon=2)


def later_rows():
    later = log()[1200:]
    seconds = later["time"].to_numpy().astype("M8[s]").astype(int)
    return later, zip(seconds.tolist(), later["level"], later["wind"], later["door"], strict=True)


@pytest.fixture(params=["micropython", "cpython"])
def run_with(request, tmp_path):
    """Runs a program beside the model's module, and returns the values that it prints."""

    def run(model, program):
        if request.param == "micropython":
            python, unix = request.getfixturevalue("unix_micropython"), hdcast_boards.load("unix")
            source = code.module_source(model, "room", unix, "viper")
        else:
            python, pi = sys.executable, hdcast_boards.load("pi")
            source = code.module_source(model, "room", pi, "ctypes")
            (tmp_path / "libroom.so").write_bytes(code.shared_library(model, "room", None))
        (tmp_path / "room.py").write_text(source)
        preamble = "import room\nmodel = room.Model()\nnan = float('nan')\n"
        (tmp_path / "program.py").write_text(preamble + program)
        done = subprocess.run([python, "program.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return [ast.literal_eval(line) for line in done.stdout.splitlines()]

    return run


def test_floats_inputs_and_time_give_what_predict_gives(run_with):
    later, rows = later_rows()
    printed = run_with(
        door_model(),
        f"for time, level, wind, door in {list(rows)}:\n"
        "    first = model.step(level, {'wind': wind, 'door': door}, time)\n"
        "    print((first, model.forecast(2), model.interval(2)[0], model.status()))",
    )
    expected = hdcast.predict(door_model(), later)
    numbers = expected[["forecast_1", "forecast_2", "low_2"]].to_numpy()
    np.testing.assert_allclose([row[:3] for row in printed], numbers, rtol=1e-12)
    assert ["+".join(row[3]) or "ok" for row in printed] == expected["status"].tolist()
    assert {"missing", "spike+clipped", "gap"} <= set(expected["status"])


def test_series_are_chosen_by_name(run_with):
    frame = wide()[:40]
    printed = run_with(
        wide_model(),
        f"for north, south in {frame[['north', 'south']].to_numpy().tolist()}:\n"
        "    print((model.step(north, series='north'), model.step(south, series=1)))",
    )
    forecaster, expected = hdcast.Forecaster(wide_model()), []
    for name, reading in frame[["north", "south"]].stack().droplevel(0).items():
        forecaster.learn_one(reading, series=name)
        expected += forecaster.forecast(1)
    np.testing.assert_allclose(np.ravel(printed), expected, rtol=1e-12)


def test_regression_predicts_without_learning(run_with):
    rows = table(20, seed=1).drop(columns="y")
    program = f"for row in {rows.to_numpy().tolist()}:\n    print(model.predict(row))"
    expected = hdcast.predict(regress_model(), rows)["prediction"]
    np.testing.assert_allclose(run_with(regress_model(), program), expected, rtol=1e-12)


def test_a_mistake_raises_and_a_state_is_checked_before_use(run_with):
    program = """
from array import array
print(model.step(None))
model.step(20)
saved = array("i", model.words)
damaged = array("i", [-(1 << 31)] * len(saved))
for mistake in (
    lambda: model.step("warm"),
    lambda: model.step(20, [1]),
    lambda: model.step(20, {"rain": 1}),
    lambda: model.step(20, series="hall"),
    lambda: model.forecast(3),
    lambda: model.load(damaged),
    lambda: model.load(saved[1:]),
):
    try:
        mistake()
    except (TypeError, ValueError):
        print(list(model.words) == list(saved))
model.reset()
print(model.forecast())
model.load(saved)
print(model.forecast() is not None)
"""
    assert run_with(door_model(), program) == [None, *[True] * 7, None, True]


def test_the_header_takes_floats_inputs_and_time():
    model, (later, rows) = door_model(), later_rows()
    doors = model.inputs[1].categories
    steps = "".join(
        f"room_set_time(&state, {time}u); room_set_input(&state, 0, {wind});"
        f"room_set_input(&state, 1, {doors.index(door.lower())});"
        f'printf("%.17g\\n", room_step(&state, {str(level).upper()}));\n'
        for time, level, wind, door in rows
    )
    source = (
        f"#include <math.h>\n#include <stdio.h>\n{code.c_header(model, 'room')}"
        f"static room_state state;\nint main(void) {{ room_init(&state);\n{steps}"
        "if (!room_valid(&state)) return 1;\nstate.head = -1;\nreturn room_valid(&state); }"
    )
    printed = np.array(run_c(source, ["-std=c99"]).split(), float)
    assert printed.tolist() == hdcast.predict(model, later)["forecast_1"].tolist()
