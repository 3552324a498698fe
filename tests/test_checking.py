import json

import numpy as np
import pytest
from commands import command, forecast_model, hourly, saved, succeed

from hdcast.deploy import targets
from hdcast.run.simulator import Simulator

FAULTY_ROW = 137


@pytest.fixture
def files(tmp_path):
    return saved(tmp_path, forecast_model(), hourly(300))


def install_fault(monkeypatch, spoil):
    """Make every checked target a simulator that goes wrong at one row, known by its time."""
    time = (hourly()["time"][FAULTY_ROW].timestamp()) % 604_800_000

    class Faulty(Simulator):
        struck = False

        def run(self, rows):
            outputs = super().run(rows)
            for at in np.flatnonzero(rows[:, 2] == time):
                self.struck = True
                if spoil == "output":
                    outputs[at, 5] += 1
            return outputs

        def state(self):
            words = super().state().copy()
            words[-1] += self.struck
            return words

    monkeypatch.setattr(targets, "open_target", lambda model, on, scratch: Faulty(model))


def test_the_default_target_is_emulated_viper(files):
    result = json.loads(succeed("check", *files, "--until", "20%", "--json").out)
    assert result == {"identical": True, "on": "emu:viper", "steps": 60, "difference": None}


def test_the_first_output_that_differs_is_named(files, monkeypatch):
    install_fault(monkeypatch, "output")
    outcome = command("check", *files)
    assert outcome.status == 1
    assert f"at step {FAULTY_ROW + 1}, in forecast_2" in outcome.out


def test_a_state_that_differs_unseen_is_traced_to_its_step(files, monkeypatch):
    install_fault(monkeypatch, "state")
    outcome = command("check", *files, "--json")
    difference = json.loads(outcome.out)["difference"]
    assert outcome.status == 1
    assert difference["step"] == FAULTY_ROW + 1
    assert difference["field"].startswith("state.")
    assert difference["found"] == difference["expected"] + 1
