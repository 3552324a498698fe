"""Each target as a function from (model, trials) to the forecast and the state after every step.

A trial is a starting state and rows. MicroPython gives the CRC-32 of a state in its place.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import hdcast_boards
from hdcast.compile.code import c_header, module_binary
from hdcast.compile.toolchain import compile_c
from hdcast.run.emulator.bare import emulate
from hdcast.run.emulator.unicorn_machine import UnicornMachine
from hdcast.run.simulator import Simulator
from hdcast_codegen.interpreter import Interpreter

# The header is pasted into the main file, where an unused inline function would draw a warning.
STRICT = [
    "-O1",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wpedantic",
    "-Werror",
    "-Wno-unused-function",
]
SANITIZED = ["-fsanitize=undefined", "-fsanitize-trap=undefined"]

C_PROGRAM = """
#include <stdio.h>
#include <string.h>
static model_state state;
int main(void)
{
    int32_t count, reading, forecast;
    while (fread(&count, 4, 1, stdin) && fread(&state, sizeof state, 1, stdin))
        for (; count; count--) {
            if (!fread(&state, 4, 3 + MODEL_INPUTS, stdin) || !fread(&reading, 4, 1, stdin))
                return 1;
            forecast = model_step_fixed(&state, reading);
            if (!model_valid(&state))
                return 2;
            fwrite(&forecast, 4, 1, stdout);
            fwrite(&state, sizeof state, 1, stdout);
        }
    return 0;
}
"""

MICROPYTHON_PROGRAM = """
import binascii, micropython, model
from array import array
instance = model.Model()
words, step = instance.words, instance.step_fixed
count, row = array("i", [0]), array("i", range(model.OUTPUTS_AT + 1))
with open("trials", "rb") as file:
    while file.readinto(count) and file.readinto(words):
        for _ in range(count[0]):
            file.readinto(row)
            words[: model.OUTPUTS_AT] = row[:-1]
            reading = row[-1]
            micropython.heap_lock()
            forecast = step(reading)
            micropython.heap_unlock()
            print(forecast, binascii.crc32(words))
"""


def as_bytes(trials):
    parts = (np.concatenate([[len(rows)], state, rows.ravel()]) for state, rows in trials)
    return b"".join(part.astype("<i4").tobytes() for part in parts)


def plain_python(model, trials):
    for state, rows in trials:
        kernel = Interpreter(model.program, state)
        for *inputs, reading in rows.tolist():
            kernel.state_words()[: len(inputs)] = inputs
            yield kernel.step_fixed(reading), np.array(kernel.state_words())


def simulator(model, trials):
    for state, rows in trials:
        kernel = Simulator(model.with_state(state))
        for *inputs, reading in rows.tolist():
            kernel.words[: len(inputs)] = inputs
            yield kernel.step_fixed(reading), kernel.state()


def arm(form, unicorn_board=None):
    def run(model, trials):
        kernel = emulate(model, form, unicorn_board and UnicornMachine(unicorn_board))
        for state, rows in trials:
            kernel.load(state)
            for row in rows:
                kernel.run(row[None])
                yield kernel.returned[0], kernel.state()

    return run


def run_c(source, flags, given=b""):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        program.write_bytes(compile_c(source, flags))
        program.chmod(0o700)
        return subprocess.run([program], input=given, capture_output=True, check=True).stdout


def sanitized_c(model, trials):
    source = c_header(model, "model") + C_PROGRAM
    output = run_c(source, ["-std=c99", *STRICT, *SANITIZED], as_bytes(trials))
    return [
        (step[0], step[1:])
        for step in np.frombuffer(output, "i4").reshape(-1, 1 + len(model.state))
    ]


def module_files(model, trials, board, form):
    module = module_binary(model, "model", hdcast_boards.load(board), form)
    return {"model.mpy": module, "trials": as_bytes(trials)}


def printed_steps(text):
    return [tuple(map(int, line.split())) for line in text.splitlines()]


def in_unix_micropython(program, folder, model, trials):
    for name, data in module_files(model, trials, "unix", "viper").items():
        (folder / name).write_bytes(data)
    command = [program, "-X", "heapsize=16M", "-c", MICROPYTHON_PROGRAM]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-500:] + done.stderr
    return printed_steps(done.stdout)


def in_stock_micropython(boot_pico, form, model, trials):
    pico = boot_pico(module_files(model, trials, "pico", form))
    return printed_steps(pico.run(MICROPYTHON_PROGRAM))


TARGETS = {
    "python": plain_python,
    "simulator": simulator,
    "host-c-ubsan": sanitized_c,
    "m0-viper": arm("viper"),
    "m0-native": arm("native"),
    "m0-c": arm("c"),
    "m33-c": arm("c", "pico2"),
    "arm32-c": arm("c", "pi32"),
    "aarch64-c": arm("c", "pi"),
}
