"""The command line against unix MicroPython."""

import subprocess

import numpy as np
from commands import PROGRAM, forecast_model, hourly, saved, succeed
from device_models import simulate
from unix_board import UnixBoard

import hdcast
from hdcast.logs import sources


def test_deploy_check_predict_and_pull(unix_micropython, tmp_path):
    model, log = forecast_model(), hourly()[-300:].drop(index=range(1000, 1005))
    model_path, log_path = saved(tmp_path, model, log)
    expected = succeed("predict", model_path, log_path).out
    with UnixBoard(unix_micropython, tmp_path) as board:
        port = board.port
        assert "identical" in succeed("deploy", model_path, "--port", port).out
        assert succeed("predict", model_path, log_path, "--on", port).out == expected
        assert "identical" in succeed("check", model_path, log_path, "--on", port).out
        succeed("pull", "--port", port, "-o", tmp_path / "pulled.hdc")
        (state_file,) = board.folder.glob("hdcast/*.state")
        succeed("pull", "--model", model_path, "--state", state_file, "-o", tmp_path / "read.hdc")

        succeed("deploy", model_path, "--port", port, "--discard-learning")
        live = [*PROGRAM, "predict", model_path, "-", "--on", port]
        done = subprocess.run(live, input=log_path.read_bytes(), capture_output=True, check=True)
        assert done.stdout.decode() == expected
    rows = model.rows(sources.read_for(model, log_path, {}, need_target=True))
    for name in ("pulled.hdc", "read.hdc"):
        assert np.array_equal(hdcast.load(tmp_path / name).state, simulate(model, rows)[1])
