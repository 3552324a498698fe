"""The bare C example, built as docs/c.md says and run on the emulated RP2040."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from random_models import Shape, random_model

import hdcast_boards
from hdcast.deploy.exporting import export
from hdcast.run.emulator.chip import RAM_START, Chip
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import MISSING

ROOT = Path(__file__).parent.parent


def build(model, folder):
    shutil.copytree(ROOT / "examples/uart_c", folder / "examples/uart_c")
    export(model, folder / "build", "c", hdcast_boards.load("pico"), "forecaster")
    lines = (ROOT / "docs/c.md").read_text().replace("\\\n", "").splitlines()
    _, *arguments = shlex.split(next(line for line in lines if "-m ziglang cc" in line))
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True)
    with open(folder / "build/forecaster.elf", "rb") as file:
        elf = ELFFile(file)
        loaded = {each["p_paddr"]: each.data() for each in elf.iter_segments("PT_LOAD")}
        return loaded, elf["e_entry"]


def converse(program, text, replies):
    chip, received = Chip(), bytearray()
    segments, entry = program
    assert entry == min(segments) | 1 == RAM_START | 1, "a debugger and the boot ROM must agree"
    for address, data in segments.items():
        chip.memory(address, len(data))[:] = data
    chip.rp2040.core.pc = entry & ~1
    uart, unsent = chip.rp2040.uart[0], list(reversed(text.encode()))
    uart.on_byte = received.append
    for _ in range(5000):
        chip.run_briefly()
        while unsent and uart.enabled and not uart.rx_fifo.full:
            uart.feed_byte(unsent.pop())
        if received.count(b"\n") == replies:
            break
    assert uart.baud_divider == pytest.approx(12e6 / 16 / 115_200, rel=0.01)
    return received.decode().splitlines()


def test_it_answers_like_the_simulator(tmp_path):
    model = random_model(Shape(dimensions=40, window=4))
    readings = np.round(5 + 15 * np.sin(np.arange(40) / 3), 2)
    readings[[0, 20]] = np.nan
    lines = ["" if np.isnan(reading) else str(reading) for reading in readings]
    text = "\r\n".join(lines[:10]) + "\r1.2.3\n-\n" + "\n".join(lines[10:]) + "\n"
    replies = converse(build(model, tmp_path), text, 1 + len(lines) + 2)

    simulator = Simulator(model)
    forecasts = [simulator.step_fixed(reading) for reading in model.to_fixed(readings).tolist()]
    expected = ["" if q == MISSING else f"{model.from_fixed(q):.6f}" for q in forecasts]
    assert replies == ["ready", *expected[:10], *["error: not a number"] * 2, *expected[10:]]
