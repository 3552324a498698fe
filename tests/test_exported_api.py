"""The exported module and header, used as docs/device-api.md and docs/c.md say."""

import ast
import dataclasses
import subprocess
import sys
import zlib
from functools import cache

import numpy as np
import pytest
from commands import hourly, regress_model, table, wide, wide_model
from conformance_targets import run_c

import hdcast
import hdcast_boards
from hdcast.compile import code
from hdcast.model import Scale
from hdcast.run.emulator.firmware import GuestError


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
        "    print((first, model.forecast(2), model.interval(2)[0],"
        " model.chance(above=20), model.surprise(), model.status()))",
    )
    expected = hdcast.predict(door_model(), later, above=20)
    assert expected["chance"].between(0.05, 0.95).any()
    numbers = expected[["forecast_1", "forecast_2", "low_2", "chance", "surprise"]].to_numpy()
    np.testing.assert_allclose(np.array([row[:-1] for row in printed], float), numbers, rtol=1e-12)
    assert ["+".join(row[-1]) or "ok" for row in printed] == expected["status"].tolist()
    assert {"missing", "spike+clipped", "gap"} <= set(expected["status"])


def test_a_category_that_is_a_number_is_the_same_however_it_is_given(run_with):
    rng = np.random.default_rng(0)
    frame = table(300).assign(mode=rng.choice(["1", "1.0", "2", "off", "idle", "boost"], 300))
    frame["y"] = np.where(frame["mode"].str.startswith("1"), 50, 10) + rng.normal(size=300) / 10
    model = hdcast.train(frame, "y", inputs="mode", task="regress")
    assert len(model.inputs[0].categories) == 5
    spellings = [1, 1.0, "1", "1.00", True]
    printed = run_with(model, f"for mode in {spellings}:\n    print(model.predict([mode]))")
    forecaster = hdcast.Forecaster(model)
    found = [forecaster.predict_one({"mode": mode}) for mode in [*spellings, np.float32(1)]]
    found += hdcast.predict(model, {"mode": [1.0, 1.0]})["prediction"].tolist()
    assert printed + found == pytest.approx([50] * 13, abs=0.5)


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
    lambda: model.chance(),
    lambda: model.chance(above=1, below=2),
    lambda: model.chance(below=nan),
    lambda: model.chance(above=1, within=3),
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
    assert run_with(door_model(), program) == [None, *[True] * 11, None, True]


def test_the_header_takes_floats_inputs_and_time():
    model, (later, rows) = door_model(), later_rows()
    doors = model.inputs[1].categories
    steps = "".join(
        f"room_set_time(&state, {time}u); room_set_input(&state, 0, {wind});"
        f"room_set_input(&state, 1, {doors.index(door.lower())});"
        f'printf("%.17g\\n", room_step(&state, {str(level).upper()}));\n'
        'printf("%.17g %.17g\\n", room_chance_below(&state, 20, 2), room_surprise(&state));\n'
        for time, level, wind, door in rows
    )
    source = (
        f"#include <math.h>\n#include <stdio.h>\n{code.c_header(model, 'room')}"
        f"static room_state state;\nint main(void) {{ room_init(&state);\n{steps}"
        "if (!room_valid(&state)) return 1;\nstate.head = -1;\nreturn room_valid(&state); }"
    )
    printed = np.array(run_c(source, ["-std=c99"]).split(), float)
    expected = hdcast.predict(model, later, below=20)[["forecast_1", "chance", "surprise"]]
    np.testing.assert_array_equal(printed, expected.to_numpy().ravel())


@pytest.mark.firmware
@pytest.mark.parametrize("form", ["native", "viper"])
def test_a_pico_gives_the_floats_nearest_the_hosts(boot_pico, form):
    """Values travel as bits, since a Pico neither parses nor prints floats exactly."""
    later = later_rows()[0][:56].astype({"level": np.float32, "wind": np.float32})
    later.loc[1210, "wind"] = np.nan
    seconds = later["time"].to_numpy().astype("M8[s]").astype(int).tolist()
    floats = later[["level", "wind"]].to_numpy().tobytes()
    module = code.module_binary(door_model(), "room", hdcast_boards.load("pico"), form)
    program = f"""
        import room
        from array import array
        model, floats = room.Model(), array("f", {floats})
        for at, (time, door) in enumerate({list(zip(seconds, later["door"], strict=True))}):
            if at in (20, 30):
                model.intercept(model.step_fixed if at == 20 else None)
            first = model.step(floats[2 * at], [floats[2 * at + 1], door], time)
            answers = first, model.interval(2)[1], model.chance(above=20), model.surprise()
            answers = [float("nan") if answer is None else answer for answer in answers]
            print(bytes(array("f", answers)).hex())
        assert model.valid(model.words)
        model.words[room.OUTPUTS_AT] = -1
        assert not model.valid(model.words)
    """
    printed = np.frombuffer(bytes.fromhex(boot_pico({"room.mpy": module}).run(program)), np.float32)
    expected = hdcast.predict(door_model(), later.astype({"level": float, "wind": float}), above=20)
    expected = expected[["forecast_1", "high_2", "chance", "surprise"]].to_numpy(np.float32)
    np.testing.assert_array_equal(printed, expected.ravel())


@pytest.mark.firmware
@pytest.mark.parametrize("form", ["native", "viper"])
def test_a_pico_keeps_each_series_scale_and_a_counts_digits(boot_pico, form):
    scales = Scale(20.5, 10), Scale(float(1 << 27), 4)
    model = dataclasses.replace(wide_model(), scales=scales)
    steps = [(21, 0), ((1 << 27) + 1001, 1), (None, 1), (1e30, 0), (19.25, 0), ((1 << 27) + 999, 1)]
    module = code.module_binary(model, "room", hdcast_boards.load("pico"), form)
    program = f"""
        import room
        model = room.Model()
        for reading, series in {steps}:
            model.step(reading, series=room.SERIES[series])
        print(bytes(model.words).hex())
    """
    printed = np.frombuffer(bytes.fromhex(boot_pico({"room.mpy": module}).run(program)), np.int32)
    forecaster = hdcast.Forecaster(model)
    for reading, series in steps:
        forecaster.learn_one(reading, series=model.series[series])
    np.testing.assert_array_equal(printed, forecaster.model.state)


@pytest.mark.firmware
def test_a_pico_takes_inputs_in_any_form_and_keeps_none_of_a_mistake(boot_pico):
    names = ["a", "b"]
    model = hdcast.train(table(), "y", inputs=names, task="regress")
    row = [2.25, 7]
    given = [row, tuple(row), dict(zip(names, row, strict=True)), [None, *row[1:]], [1e9, *row[1:]]]
    given.append({names[1]: 2})
    module = code.module_binary(model, "room", hdcast_boards.load("pico"), "native")
    program = f"""
        import room
        from array import array
        model = room.Model()
        print(bytes(array("f", map(model.predict, {given}))).hex())
        before = bytes(model.words)
        for mistake in ({[*row[:-1], "high"]}, {row[1:]}, {dict.fromkeys([*names[:-1], "?"], 1)}):
            try:
                model.predict(mistake)
                print("accepted")
            except (TypeError, ValueError):
                assert bytes(model.words) == before
    """
    printed = np.frombuffer(bytes.fromhex(boot_pico({"room.mpy": module}).run(program)), np.float32)
    by_name = (x if isinstance(x, dict) else dict(zip(names, x, strict=True)) for x in given)
    expected = list(map(hdcast.Forecaster(model).predict_one, by_name))
    np.testing.assert_array_equal(printed, np.float32(expected))


@pytest.mark.firmware
def test_a_module_that_was_not_copied_whole_is_refused(boot_pico):
    module = code.module_binary(wide_model(), "room", hdcast_boards.load("pico"), "native")
    with pytest.raises(GuestError, match=r"ImportError.*copy it again"):
        boot_pico({"room.mpy": module[:-512]}).run("import room")


@pytest.mark.firmware
def test_reset_finds_the_exported_state_again_or_changes_nothing(boot_pico):
    module = code.module_binary(wide_model(), "room", hdcast_boards.load("pico"), "native")
    program = """
        import binascii, os, room
        model = room.Model()
        os.chdir("logs")
        model.step(20)
        model.reset()
        print(binascii.crc32(model.words))
        model.step(20)
        learned = bytes(model.words)
        with open("/room.mpy", "ab") as file:
            file.write(b"another model")
        try:
            model.reset()
        except ImportError:
            print(bytes(model.words) == learned)
    """
    printed = boot_pico({"room.mpy": module, "logs/empty": ""}).run(program)
    assert printed.split() == [str(zlib.crc32(wide_model().state)), "True"]
