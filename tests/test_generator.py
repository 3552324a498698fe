"""The kernel's primitives, and what the generator accepts, refuses and proves."""

import importlib.util

import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import Shape, random_model

from hdcast_codegen import ir
from hdcast_codegen.generate import proved_kernel, tidied_kernel
from hdcast_codegen.program import KernelError
from hdcast_codegen.simplify import Audience
from hdcast_firmware.kernel import language

EDGES = [s * (2**k + d) for s in (1, -1) for k in range(30) for d in (-2, -1, 0, 1, 2)]
PROGRAM = random_model(Shape()).program
PREAMBLE = "from hdcast_firmware.kernel.language import *\ndef step(m, reading):\n"


@pytest.mark.parametrize("bits", [1, 6, 14])
def test_shifts_round_to_nearest_with_ties_up(bits):
    for value in EDGES:
        excess = language.shift_to_nearest(value, bits) - value / 2**bits
        assert -0.5 < excess <= 0.5


def test_reciprocal_is_near_and_never_above_one():
    for value in [*range(1 << 14, 1 << 16, 7), *(edge for edge in EDGES if edge >= 1 << 14)]:
        assert abs(language.reciprocal(value) - 2**28 / value) <= 0.011 * 2**28 / value + 1
    assert all(0 <= language.reciprocal(value) <= 1 << 14 for value in EDGES)


@given(st.integers(0, 2**32 - 1))
def test_each_set_bit_has_a_slot_of_its_own(word):
    slots = set(language.set_bits(word))
    assert len(slots) == word.bit_count()
    assert slots <= set(range(32))


def written(folder, *lines):
    """The lines are the body of a kernel, from line 3 of its file."""
    path = folder / "trial.py"
    path.write_text(PREAMBLE + "".join(f"    {line}\n" for line in lines))
    spec = importlib.util.spec_from_file_location("trial", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.step


def generated(folder, *lines):
    return proved_kernel(PROGRAM, written(folder, *lines))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x = small // 3", "FloorDiv"),
        ("x = small % 3", "Mod"),
        ("x = small * 0.5", "0.5"),
        ("x = abs(small)", "abs"),
        ("while small: pass", "While"),
        ("for i in range(small): pass", "range"),
        ("for i in range(3): return 1", "return"),
        ("m.guard[0] = small", "assigned"),
        ("x = m.queries[0] + 1", "packed"),
        ("x = m.tracks[0].colour", "colour"),
        ("x = reading + 1", "result of +"),
        ("x = -reading", "result of -"),
        ("x = small << 25", "result of <<"),
        ("x = 1 >> small", "shift"),
        ("x = m.history[small]", "index of history"),
        ("m.age = small", "stored in age"),
        ("for i in range(40): small += small", "result of +"),
    ],
)
def test_a_line_outside_the_subset_or_unsafe_is_refused_by_number(line, cause, tmp_path):
    with pytest.raises(KernelError, match=r"^trial\.py:4: ") as refusal:
        generated(tmp_path, "small = clamp(reading, -100, 100)", line, "return small")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(("comparison", "is_safe"), [("<", True), ("<=", False)])
def test_the_proof_follows_a_test_to_the_last_index(comparison, is_safe, tmp_path):
    size = PROGRAM.layout["history"].words
    test = f"if reading >= 0 and reading {comparison} {size}: return m.history[reading]"
    if is_safe:
        assert generated(tmp_path, test, "return 0").body
    else:
        with pytest.raises(KernelError, match="index of history"):
            generated(tmp_path, test, "return 0")


def test_the_side_of_a_clamp_that_cannot_act_is_dropped(tmp_path):
    entry = written(tmp_path, "return clamp(reading & 255, -5, 100)")
    result = tidied_kernel(PROGRAM, Audience.COMPILER, entry).result
    assert (result.name, result.args[1:]) == ("smaller", (ir.Const(100),))


@pytest.mark.parametrize("period_ms", [None, 60_000])
def test_the_learner_is_generated_once(period_ms):
    """What follows an early return in a branch is copied, and a copy costs 3 KB of RAM."""
    kernel = proved_kernel(random_model(Shape(period_ms=period_ms)).program)
    names = [call.source.name for call in {each.origin.call for each in ir.walk(kernel.body)}]
    assert names.count("kalman_update") == names.count("predict") == 1


@pytest.mark.parametrize("text", ["0 or 7", "5 or 7", "5 and 7", "0 and 7", "0 or 0 or 3"])
def test_logic_on_constants_gives_what_python_gives(text, tmp_path):
    assert generated(tmp_path, f"return {text}").result == ir.Const(eval(text))
