import io
import os
import select
import subprocess

import numpy as np
import pandas as pd
import pytest
from commands import (
    PROGRAM,
    forecast_model,
    hourly,
    regress_model,
    saved,
    succeed,
    table,
    wide,
    wide_model,
)

import hdcast
from hdcast.logs import sources
from hdcast.progress import silent
from hdcast.run import predicting


def predicted(folder, model, frame, *options):
    return pd.read_csv(io.StringIO(succeed("predict", *saved(folder, model, frame), *options).out))


def later():
    return hourly()[744:].reset_index(drop=True)


def test_each_row_gets_what_was_forecast_before_it(tmp_path):
    found = predicted(tmp_path, forecast_model(), later())
    horizons = [f"{part}_{ahead}" for ahead in (1, 2, 3) for part in ("forecast", "low", "high")]
    assert list(found) == ["prediction", "low", "high", "status", *horizons, "surprise"]
    assert len(found) == len(later())
    assert found["prediction"][1:].tolist() == found["forecast_1"][:-1].tolist()
    assert (found["prediction"] - later()["level"])[200:].std() < 0.5
    assert 0.8 < later()["level"].between(found["low"], found["high"]).mean() < 0.97


def test_a_prediction_does_not_see_its_own_row():
    changed = later()
    changed.loc[100:, ["level", "wind"]] += 1
    before, after = (hdcast.predict(forecast_model(), frame) for frame in (later(), changed))
    assert before["prediction"][:101].equals(after["prediction"][:101])
    assert before["prediction"][101] != after["prediction"][101]


def test_frozen_does_not_learn():
    drifted = table(seed=1).assign(y=lambda frame: frame["y"] + 2)
    frozen, learning = (hdcast.predict(regress_model(), drifted, frozen=f) for f in (True, False))
    blind = hdcast.predict(regress_model(), drifted.drop(columns="y"))
    assert frozen["prediction"].equals(blind["prediction"])
    errors = [
        (found["prediction"] - drifted["y"])[-100:].abs().mean() for found in (frozen, learning)
    ]
    assert errors[1] < errors[0]


def test_output_follows_the_files_order_and_keeps_a_row_for_skipped_rows(tmp_path):
    expected = predicted(tmp_path, forecast_model(), later())
    order = np.random.default_rng(0).permutation(len(expected))
    stray = pd.DataFrame({"time": [pd.NaT], "level": [1.0], "wind": [0.0]})
    found = predicted(tmp_path, forecast_model(), pd.concat([later().iloc[order], stray]))
    pd.testing.assert_frame_equal(found[:-1], expected.iloc[order].reset_index(drop=True))
    assert found["status"].iloc[-1] == "skipped"
    assert np.isnan(found["prediction"].iloc[-1])


def test_status_names_what_happened(tmp_path):
    frame = later()
    frame.loc[50, "level"] = np.nan
    frame = pd.concat([frame[:100], frame[99:200], frame[203:]])
    status = predicted(tmp_path, forecast_model(), frame)["status"]
    assert [status[at].split("+")[0] for at in (50, 100, 201)] == ["missing", "repeat", "gap"]


@pytest.mark.parametrize(("offset", "size"), [(101_325, 0.1), (0, 1e-9), (0, 1e15), (-50, 1)])
def test_text_keeps_every_fixed_point_value(offset, size, tmp_path):
    frame = pd.DataFrame({"level": offset + size * hourly(300)["level"]})
    model = hdcast.untrained(frame["level"].min(), frame["level"].max(), "level")
    printed = predicted(tmp_path, model, frame)["forecast_1"]
    exact = hdcast.predict(model, tmp_path / "log.csv")["forecast_1"]
    assert exact.nunique() > 100
    assert (printed - exact).abs().max() <= 2.0 ** -model.scales[0].shift / 2


def test_wide_form_has_a_group_of_columns_for_each_series(tmp_path):
    found = predicted(tmp_path, wide_model(), wide()[["south", "time", "north"]])
    assert len(found) == 400
    for name in ("north", "south"):
        assert (found[f"{name}:prediction"] / wide()[name])[50:].between(0.8, 1.2).all()
    assert list(hdcast.predict(wide_model(), wide())) == list(found)


def test_text_does_not_depend_on_block_size(tmp_path, monkeypatch):
    files = saved(tmp_path, wide_model(), wide())
    whole = succeed("predict", *files).out
    monkeypatch.setattr(predicting, "_BLOCK_WORDS", 50)
    assert succeed("predict", *files).out == whole


def test_series_names_are_not_formulas(tmp_path):
    names = ["=1+1", "@SUM(A1);-2"]
    frame = wide(names)
    found = predicted(tmp_path, hdcast.train(frame, names), frame)
    assert {column.split(":")[0] for column in found} == {"'" + name for name in names}


@pytest.mark.parametrize("on", ["emu:viper", "emu:native", "emu:c"])
def test_emulated_targets_print_the_same_bytes(on, tmp_path):
    files = saved(tmp_path, forecast_model(), later()[:60])
    assert succeed("predict", *files, "--on", on).out == succeed("predict", *files).out


def test_standard_input_is_answered_line_by_line(tmp_path):
    model, log = saved(tmp_path, forecast_model(), later()[:5])
    expected = succeed("predict", model, log).out.encode().splitlines(keepends=True)
    header, first, *rest = log.read_bytes().splitlines(keepends=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*PROGRAM, "predict", model, "-"], **pipes) as child:
        child.stdin.write(header)
        for line, answers in zip([first, *rest], [expected[:2], *zip(expected[2:])], strict=True):
            child.stdin.write(line)
            for answer in answers:
                assert select.select([child.stdout], [], [], 60)[0]
                assert child.stdout.readline() == answer
        child.stdin.close()
        assert child.wait() == 0


def test_a_closed_pipe_is_quiet(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*PROGRAM, "predict", *saved(tmp_path, forecast_model(), later())]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_appending_to_the_input_is_refused(tmp_path):
    model, log = saved(tmp_path, forecast_model(), later())
    before = log.read_bytes()
    with log.open("ab") as same:
        assert subprocess.run([*PROGRAM, "predict", model, log], stdout=same).returncode == 2
    assert log.read_bytes() == before


def test_a_file_read_in_parts_gives_what_the_whole_does(tmp_path):
    frame = hourly(200_000)
    _, log = saved(tmp_path, forecast_model(), frame)
    assert len(list(sources.stream_for(forecast_model(), log, {}, silent))) > 1
    pd.testing.assert_frame_equal(
        *(hdcast.predict(forecast_model(), data) for data in (log, frame))
    )
