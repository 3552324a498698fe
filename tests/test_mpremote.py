"""The oldest mpremote that we allow and the newest, which `make test` installs beside its own."""

import os
import sys
from pathlib import Path

import pytest
from device_models import plain_model
from unix_board import UnixBoard

from hdcast.deploy.pico import deploy, pull, time_board
from hdcast.deploy.pico.remote import Remote


@pytest.fixture(params=["oldest", "newest"], autouse=True)
def mpremote(request, monkeypatch):
    folder = Path(sys.prefix, "mpremote", request.param)
    if not (folder / "mpremote").is_dir():
        pytest.skip(f"`make test` installs the {request.param} mpremote in {folder}")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def test_each_deploy_and_timing_runs_its_own_module(unix_micropython, tmp_path):
    first, second = plain_model(), plain_model(high=4000)
    with UnixBoard(unix_micropython, tmp_path) as board:
        for model in (first, second):
            deploy(model, board.port)
            assert pull(board.port).identity == model.identity
        assert time_board(first, board.port).identical


def test_a_call_does_not_see_the_modules_of_the_one_before(unix_micropython, tmp_path):
    with UnixBoard(unix_micropython, tmp_path) as board:
        remote = Remote(board.port)
        remote.interrupt()
        for value in (1, 2):
            (board.folder / "timed.py").write_text(f"def value(): return {value}")
            assert remote.call("__import__('timed').value") == value
