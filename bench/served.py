"""Cycles and heap for a served line: python -m bench.served [--data DIR] [--lines N]

Runs in stock MicroPython (HDCAST_PICO_UF2) on the emulated Pico. The model is the default one for
mitv if DIR is given, and otherwise for the demo's weather.
"""

import argparse
import os
from importlib import resources
from pathlib import Path

import numpy as np

import hdcast_boards
from bench.protocol import mitv
from hdcast import training
from hdcast.deploy.pico import board_files, layout
from hdcast.deploy.pico.link import decode_frame, encode_frame, row_payload
from hdcast.logs import Request, read_log
from hdcast.model import Model
from hdcast.run.emulator.chip import STOPWATCH
from hdcast.run.emulator.firmware import Pico
from hdcast.run.simulator import Simulator
from hdcast.run.target import Words
from hdcast_firmware import protocol

WARM, TIMED = 64, 320  # rows; multiples of the server's housekeeping period

SETUP = f"""
import gc, io, sys
from array import array
from machine import mem32
sys.path.insert(0, "{layout.SLOTS[0]}")
from hdcast_firmware import board, server, session, store
import model

def new_server(port):
    return server.Server(session.Session(model, ".", "", store.NOR_FLASH), port, True)

class Memory:
    wait = {{1000: (1,), 20: (1,)}}.get
    write = len

def serve_from_memory(size):
    port = Memory()
    port.readinto = io.BytesIO(open("frames", "rb").read(size)).readinto
    serve = new_server(port).run
    gc.collect()
    mem32[{STOPWATCH}] = 0
    serve()
    mem32[{STOPWATCH}] = 0

usb = board.Port(sys.stdin.buffer, sys.stdout.buffer)

def serve_usb(served):
    gc.collect()
    before = gc.mem_alloc()
    try:
        served.run()
    except KeyboardInterrupt:
        allocated = gc.mem_alloc() - before
    gc.collect()
    print(allocated, gc.mem_free())

@micropython.viper
def echo(read, write, request, reply, count: int):
    for _ in range(count):
        read(request)
        write(reply)
"""


def model_and_rows(data: Path | None) -> tuple[str, Model, Words]:
    if data:
        return "mitv", *mitv(data)
    path = resources.files("hdcast") / "demo_data/weather.csv.gz"
    log = read_log(str(path), Request(("temperature",), ()))
    split = int(0.7 * len(log.target))
    model = training.train(log.take(np.arange(split)), training.Settings())
    return "weather", model, model.rows(log)[split:]


def frames_for(rows: Words, first: int = 1) -> list[bytes]:
    return [encode_frame(protocol.ROW, row_payload(n, row)) for n, row in enumerate(rows, first)]


def kernel_cycles(pico: Pico) -> float:
    setup = """
        exported = model.Model()
        step, words = exported.step_fixed, exported.words
        rows = array("i", open("rows", "rb").read())
    """
    cycles = pico.cycles(
        "step(reading)",
        setup,
        loop="for at in range(0, len(rows), 4)",
        before="words[model.TIME_AT], reading = rows[at + 2], rows[at + 3]",
    )
    return float(np.mean(cycles[WARM:]))


def memory_cycles(pico: Pico, frame_bytes: int) -> float:
    """The difference between a long and a short run leaves out starting up."""
    totals = []
    for count in (WARM, WARM + TIMED):
        pico.chip.marks.clear()
        pico.run(f"serve_from_memory({count * frame_bytes})")
        totals.append(pico.chip.marks[1] - pico.chip.marks[0])
    return (totals[1] - totals[0]) / TIMED


def exchange(pico: Pico, frames: list[bytes]) -> tuple[float, list[bytes]]:
    """Send each line after the reply to the last. Returns the busy cycles a line, and replies."""
    began, replies = pico.chip.rp2040.core.cycles, []
    for frame in frames:
        pico.usb.write(frame)
        replies.append(pico.usb.read_until(b"\n"))
    return (pico.chip.rp2040.core.cycles - began) / len(frames), replies


def serve_usb(pico: Pico, frames: list[bytes]) -> tuple[float, list[bytes], list[int]]:
    """Also returns the bytes allocated meanwhile, and those free after a collection."""
    pico.usb.write(b"serve_usb(served)\x04")
    pico.usb.read_until(b"help\r\n")
    _, first = exchange(pico, frames[:WARM])
    cycles, rest = exchange(pico, frames[WARM:])
    pico.usb.write(b"\x03")
    heap = [int(number) for number in pico.usb.read_until(b"\x04\x04>")[:-3].split()]
    return cycles, first + rest, heap


def echo_cycles(pico: Pico, frame: bytes, reply: bytes) -> float:
    arguments = f"usb.readinto, usb.write, bytearray({len(frame)}), {reply!r}, {WARM + TIMED + 1}"
    pico.usb.write(f"echo({arguments})\x04".encode())
    pico.usb.read_until(b"OK")
    exchange(pico, [frame] * WARM)
    cycles, _ = exchange(pico, [frame] * TIMED)
    exchange(pico, [frame])
    pico.usb.read_until(b"\x04>")
    return cycles


def boot(model: Model, form: str, rows: Words) -> Pico:
    files = board_files(model, "model", hdcast_boards.load("pico"), form)
    del files[layout.MAIN]
    files |= {"frames": b"".join(frames_for(rows)), "rows": rows.tobytes()}
    pico = Pico(os.environ["HDCAST_PICO_UF2"], files)
    pico.run(SETUP)
    return pico


def print_cycles(model: Model, rows: Words) -> None:
    print("| Form | Kernel step | Parse, step, reply | Ratio | Over USB | USB alone |")
    print("|---|---|---|---|---|---|")
    frames = frames_for(rows)
    for form in ("viper", "native"):
        with boot(model, form, rows) as pico:
            kernel, line = kernel_cycles(pico), memory_cycles(pico, len(frames[0]))
            pico.run("served = new_server(usb)")
            usb, replies, _ = serve_usb(pico, frames)
            bare = echo_cycles(pico, frames[0], replies[0])
        print(
            f"| {form} | {kernel:,.0f} | {line:,.0f} | {line / kernel:.2f} "
            f"| {usb:,.0f} | {bare:,.0f} |"
        )


def print_heap(model: Model, rows: Words, lines: int) -> None:
    print("| Lines over USB | Bytes allocated | Free heap afterwards |\n|---|---|---|")
    first = 1
    with boot(model, "native", rows[:1]) as pico, Simulator(model) as simulator:
        pico.run("served = new_server(usb)")
        for count in (100, 100, lines):  # the first run fills MicroPython's own caches
            batch = np.resize(rows, (count, rows.shape[1]))
            _, replies, (allocated, free) = serve_usb(pico, frames_for(batch, first))
            payloads = [frame[1][4:] for reply in replies if (frame := decode_frame(reply))]
            if b"".join(payloads) != simulator.run(batch).tobytes():
                raise SystemExit("the board's replies differ from the simulator's")
            first += count
            print(f"| {count:,} | {allocated:,} | {free:,} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--lines", type=int, default=100_000, help="for the heap; 0 to skip it")
    options = parser.parse_args()
    if not os.environ.get("HDCAST_PICO_UF2"):
        print("Skipped: set HDCAST_PICO_UF2 to MicroPython's .uf2 for the Pico.")
        return
    name, model, rows = model_and_rows(options.data)
    print(f"Emulated Cortex-M0+ cycles a line, default {name} model\n")
    print_cycles(model, rows[: WARM + TIMED])
    if options.lines:
        print()
        print_heap(model, rows, options.lines)


if __name__ == "__main__":
    main()
