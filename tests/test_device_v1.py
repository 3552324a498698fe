"""A board's saved state of version 1 must keep its meaning, and so must the frames.

The sample is forecast.hdc after 90 rows of log.csv. state-frames.txt holds requests, each
followed by its reply: the status, the last row again, 24 new rows, and the status.
"""

from pathlib import Path

import numpy as np
from device_models import body_of, outputs_of, simulate, write_files

import hdcast
from hdcast.deploy.pico import with_saved_state

SAMPLES = Path(__file__).parent / "data/v1"


def load_samples():
    (state,) = SAMPLES.glob("*.state")
    lines = (SAMPLES / "state-frames.txt").read_text().splitlines()
    return hdcast.load(SAMPLES / "forecast.hdc"), state, lines[::2], lines[1::2]


def test_a_server_carries_on_from_it(serve, tmp_path):
    model, state, requests, replies = load_samples()
    write_files(tmp_path, {f"hdcast/{state.name}": state.read_bytes()})
    found, comments = serve(model)(*requests)
    assert "using the saved state" in comments
    assert found == replies


def test_the_host_carries_on_from_it():
    model, state, requests, replies = load_samples()
    bodies = np.array([np.frombuffer(body_of(line), "<i4") for line in requests[2:-1]])
    rows = np.column_stack([bodies[:, 0] & 0xFFFF, bodies[:, 0] >> 16, bodies[:, 1:]])
    outputs, _ = simulate(with_saved_state(model, state), rows)
    assert np.array_equal(outputs, outputs_of(replies[2:-1]))
