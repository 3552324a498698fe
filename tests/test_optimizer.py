"""Random kernels, optimized for each target, against the same source run as Python."""

import random
import runpy

import numpy as np
import pytest

import hdcast_boards
from hdcast.compile.toolchain import compile_mpy
from hdcast.run.emulator.bare import BareKernel
from hdcast.run.emulator.linking import link_c, link_viper
from hdcast.run.emulator.mpy import read_mpy
from hdcast_codegen.c import declarations
from hdcast_codegen.c.printer import Unit
from hdcast_codegen.generate import c_types, proved_kernel
from hdcast_codegen.interpreter import Interpreter
from hdcast_codegen.program import KernelError
from hdcast_codegen.routines import Buffer, Routine
from hdcast_codegen.simplify import Audience
from hdcast_codegen.viper import printer as viper
from hdcast_firmware.kernel.language import PACKED, Field, Lane, ints

VALUE = ints(-1024, 1023)
MACHINE = Buffer(
    "",
    {},
    {"ramp": np.arange(-40, 40, 5, dtype=np.int16), "squares": np.arange(16, dtype=np.uint8) ** 2},
    (
        Field("first", VALUE, ""),
        Field("ring", VALUE, "", 128),
        Field("bits", PACKED, ""),
        Field("second", VALUE, ""),
        Field("pairs", (Lane("left", -1024, 1023), Lane("right", -1024, 1023)), "", 128),
    ),
)


class Writer:
    """Writes functions in which every local and field stays within -1024..1023."""

    def __init__(self, seed):
        self.random, self.functions, self.names = random.Random(seed), [], 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def place(self, known):
        index = self.pick(str(self.pick(0, 1, 2, 70, 127)), f"{self.pick(*known)} & 127")
        lane = self.pick("left", "right")
        return self.pick("m.first", "m.second", f"m.ring[{index}]", f"m.pairs[{index}].{lane}")

    def value(self, known, depth=2):
        if not depth or self.random.random() < 0.3:
            table = f"m.{self.pick('ramp', 'squares')}[{self.pick(*known, 3)} & 15]"
            return self.pick(
                *known[-4:], self.place(known), table, self.pick("0", "1", "-7", "255")
            )
        one, other = self.value(known, depth - 1), self.value(known, depth - 1)
        low, high = self.pick((-1024, 1023), (0, 255), (-100, 700), (-16, 15))
        return self.pick(
            f"clamp({one} {self.pick(*'+-')} {other}, {low}, {high})",
            f"({one} - {other} - {self.pick(*known)} >> 2)",
            f"({one} * {other} >> 11)",
            f"({one} {self.pick(*'&|^')} {other})",
            f"{self.pick('smaller', 'larger')}({one}, {other})",
            f"(magnitude({one}) >> 1)",
        )

    def test(self, known, depth=1):
        if depth and self.random.random() < 0.4:
            return f"({self.test(known, 0)} {self.pick('and', 'or')} {self.test(known)})"
        op = self.pick("<", "<=", ">", ">=", "==", "!=")
        return f"{self.value(known, 1)} {op} {self.value(known, self.pick(0, 0, 1))}"

    def block(self, known, depth, in_loop=False):
        known, lines = list(known), []
        for _ in range(self.random.randint(2, 5)):
            lines += self.statement(known, depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, known, depth, in_loop):
        self.names += 1
        name, kind = f"v{self.names}", self.random.randrange(11 if depth else 6)
        if kind < 2:
            return [f"{self.place(known)} = {self.value(known)}"]
        if kind < 4:
            return [
                f"{self.pick(*(each for each in known if each[0] == 'v'))} = {self.value(known)}"
            ]
        if kind == 4 and self.functions:
            arguments = f"m, {self.value(known, 1)}, {self.value(known, 0)}"
            known.append(name)
            return [f"{name} = f{self.random.randrange(len(self.functions))}({arguments})"]
        if kind < 6:
            line = f"{name} = {self.value(known)}"
            view = [f"p{name} = m.pairs[{name} & 127]", f"p{name}.left = p{name}.right"]
            known.append(name)
            return [line, *view * (kind == 5)]
        if kind < 8:
            lines = [f"if {self.test(known)}:", *self.block(known, depth - 1, in_loop)]
            lines += ["    break"] * (in_loop and self.random.random() < 0.4)
            return lines + ["else:", *self.block(known, depth - 1, in_loop)] * (kind == 7)
        over = "set_bits(m.bits)" if kind == 8 else f"range({self.pick(2, 3, 9)})"
        return [f"for i{name} in {over}:", *self.block([*known, f"i{name}"], depth - 1, True)]

    def source(self):
        for number in range(3):
            body = [*self.block(["va", "vb"], 1), f"    return {self.value(['va', 'vb'])}"]
            self.functions.append("\n".join([f"def f{number}(m, va, vb):", *body]))
        lines = [
            "def step(m, reading):",
            "    va = clamp(reading, -1024, 1023)",
            "    vb = m.first",
        ]
        lines += [line for _ in range(4) for line in self.block(["va", "vb"], 3)]
        return "\n".join([*self.functions, *lines, "    return va - vb\n"])


def entry_of(source, folder):
    path = folder / "trial.py"
    path.write_text("from hdcast_firmware.kernel.language import *\n" + source)
    return runpy.run_path(str(path))["step"]


def as_viper(entry):
    function = viper.function(proved_kernel(MACHINE, entry), viper.STEP, 32, MACHINE.state_words)
    constants = {"_TABLES": MACHINE.table_bytes, **function.offsets}
    lines = [*(f"{name} = const({value!r})" for name, value in constants.items()), *function.lines]
    return link_viper(read_mpy(compile_mpy("\n".join(lines), "trial", "armv6m"))), function


def as_c(entry):
    unit = Unit("trial", Audience.READER)
    Routine(entry, MACHINE).add_to(unit, "step", "trial")
    call = "int entry(trial_state *state, int32_t q) { return step(state, q, &trial_tables); }"
    parts = [c_types(MACHINE, "trial"), declarations.tables(MACHINE, "trial"), unit.text(), call]
    return link_c("\n".join(["#include <stdint.h>", *parts]), hdcast_boards.load("pico"))


def check(entry, *built):
    generator = np.random.default_rng(0)
    for _ in range(4):
        state = generator.integers(-1024, 1024, MACHINE.state_words, np.int32)
        state >>= generator.choice([0, 0, 8], len(state)).astype(np.int32)
        MACHINE.view(state, "bits")[:] = generator.choice([0, 5, -(1 << 31) + 64])
        readings = generator.integers(-1500, 1500, (3, 1), np.int32)
        python = Interpreter(MACHINE, state)
        expected = [entry(python, int(reading)) for (reading,) in readings]
        for linked in built:
            kernel = BareKernel(linked, state, outputs=0)
            kernel.run(readings)
            assert kernel.returned.tolist() == expected
            assert kernel.state().tolist() == python.state_words()


@pytest.mark.parametrize("seed", range(8))
def test_optimized_code_does_what_its_source_does(seed, tmp_path):
    entry = entry_of(Writer(seed).source(), tmp_path)
    check(entry, as_viper(entry)[0], as_c(entry))


@pytest.mark.parametrize(("count", "spills"), [(200, False), (600, True)])
def test_viper_takes_any_number_of_live_locals(count, spills, tmp_path):
    entry = entry_of(
        f"""def step(m, reading):
    values = [m.ring[at + (reading & 7) & 127] * (at + 1) >> 9 for at in unrolled({count})]
    views = [m.pairs[m.ring[at] & 127] for at in unrolled(10)]
    total = 0
    for turn in range(3):
        for at, value in enumerate(values):
            total += value * views[at % 10].left >> turn + 4
            m.ring[at % 128] = clamp(total, -1024, 1023)
    return total
""",
        tmp_path,
    )
    linked, function = as_viper(entry)
    assert bool(function.spare_words) == spills
    check(entry, linked)


@pytest.mark.parametrize(("passes", "is_safe"), [(1024, True), (1025, False)])
def test_a_long_loop_is_proved_to_its_last_pass(passes, is_safe, tmp_path):
    """2**11 passes, of 2**10 passes, that each take off up to 2**10, just fit."""
    entry = entry_of(
        f"""def step(m, reading):
    total = 0
    for outer in range(2048):
        for inner in range({passes}):
            if m.second:
                total = m.first + total
    return total
""",
        tmp_path,
    )
    if is_safe:
        assert proved_kernel(MACHINE, entry).body
    else:
        with pytest.raises(KernelError, match=r"result of \+"):
            proved_kernel(MACHINE, entry)
