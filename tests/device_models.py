"""Small models for the device tests, and ways to talk to a server that holds one."""

import struct
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd

import hdcast_boards
from hdcast import api
from hdcast.compile import code
from hdcast.deploy.pico import board_files
from hdcast.deploy.pico.link import Status, decode_frame, encode_frame, row_payload
from hdcast.model import modelfile
from hdcast.run.simulator import Simulator
from hdcast_firmware import protocol

UNIX = hdcast_boards.load("unix")


@cache
def plain_model(high=40):
    return api.untrained(0, high, "temperature")


@cache
def rooms_model():
    """The whole frame: time, a number, a category, two series and three horizons."""
    rng = np.random.default_rng(1)
    hours = np.arange(1200) // 2
    heater = rng.normal(size=1200)
    window = rng.choice(["shut", "wide open"], 1200)
    effect = np.roll(heater - 2 * (window == "wide open"), 2)
    table = pd.DataFrame(
        {
            "time": pd.Timestamp("2030-01-01") + pd.to_timedelta(hours, "h"),
            "room": np.tile(["hall", "living room"], 600),
            "heater": heater,
            "window": window,
            "temperature": 20 + 3 * np.sin(hours * np.pi / 12) + effect,
        }
    )
    return api.train(table, "temperature", inputs=["heater", "window"], series="room", horizon=3)


@cache
def table_model():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["width", "depth"])
    table["mass"] = 3 * table.width - table.depth.abs()
    return api.train(table, "mass", task="regress")


def simulate(model, rows):
    """The outputs and the final state."""
    with Simulator(model) as simulator:
        return simulator.run(rows), simulator.state()


def write_files(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def install_for_micropython(model, folder):
    write_files(folder, board_files(model, "model", UNIX, "viper"))


def install_for_cpython(model, folder):
    files = {
        "model.py": code.module_source(model, "model", UNIX, "ctypes").encode(),
        "libmodel.so": code.shared_library(model, "model", None),
        "model.hdc": modelfile.to_bytes(model),
    }
    write_files(folder, files)


CPYTHON_SERVER = [sys.executable, "-m", "hdcast_firmware.linux", "model", "--state", "hdcast"]


def converse(command, folder, *lines):
    """Start a server, send it `lines` and end its input. Returns its replies and its comments."""
    sent = b"".join(line.encode() + b"\n" if isinstance(line, str) else line for line in lines)
    done = subprocess.run(command, cwd=folder, input=sent, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b""), done.stdout[-500:] + done.stderr
    printed = done.stdout.decode().splitlines()
    comments = " ".join(line for line in printed if line.startswith("#"))
    return [line for line in printed if not line.startswith("#")], comments


def row_frames(rows, first=1, letter=protocol.ROW):
    return [
        encode_frame(letter, row_payload(sequence, row)) for sequence, row in enumerate(rows, first)
    ]


def request(letter, body=b""):
    return encode_frame(letter, bytes(4) + body)


def body_of(reply):
    return decode_frame(reply.encode())[1][4:]


def outputs_of(replies):
    assert all(reply[:2] in (":r", ":t") for reply in replies), replies
    return np.array([np.frombuffer(body_of(reply), "<i4") for reply in replies])


def status_of(reply):
    return Status(*struct.unpack(protocol.STATUS_FORMAT, body_of(reply)))


def refusal_of(reply):
    assert reply.startswith(":e"), reply
    return int.from_bytes(body_of(reply), "little")
