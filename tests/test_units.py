"""Readings, times and categories become the same integers wherever they are converted."""

import dataclasses
import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from commands import forecast_model
from hypothesis import example, given
from hypothesis import strategies as st

from hdcast.model import Scale
from hdcast_codegen import routines, units
from hdcast_codegen.interpreter import Interpreter
from hdcast_firmware.kernel import boundary
from hdcast_firmware.kernel.boundary import UNCONVERTED
from hdcast_firmware.kernel.frame import LIMIT, MISSING

ordinary = st.floats(-2000, 2000, width=32)
scales = st.builds(Scale, ordinary, st.integers(-20, 30))


def box_for(scale):
    model = dataclasses.replace(forecast_model(), scales=(scale,))
    words = np.frombuffer(routines.box_bytes(model), np.int32)
    return Interpreter(routines.float_routines(model)[0].machine, words)


@given(ordinary | st.floats(width=32), scales)
@example(-0.5, Scale(0.0, 0))
@example(21.7, Scale(float(np.float32(18.3)), 10))
def test_a_floats_bits_convert_with_no_rounding_on_the_way(value, scale):
    value, box = float(np.float32(value)), box_for(scale)
    box.floats[1] = int(np.float32(value).view(np.uint32))
    found = boundary.float_to_fixed(box, 1, 0)
    if found == UNCONVERTED:
        is_large = not abs(value) < min(2.0**24, 2.0 ** (30 - scale.shift))
        assert is_large or box.scales[0].shift == boundary.UNSUITED or scale.shift > 6
    elif math.isnan(value):
        assert found == MISSING
    else:
        exact = (Fraction(value) - Fraction(scale.offset)) * Fraction(2) ** scale.shift
        assert found == min(max(math.floor(exact + Fraction(1, 2)), -LIMIT), LIMIT)


@given(st.integers(-LIMIT, LIMIT) | st.integers(-40_000, 40_000), scales)
@example(-1024, Scale(1.0, 10))
@example(-18_739, Scale(float(np.float32(18.3)), 10))
@example((1 << 24) + 1, Scale(0.0, 0))
def test_a_forecast_becomes_the_nearest_float(fixed, scale):
    box = box_for(scale)
    if boundary.fixed_to_float(box, fixed, 0) == UNCONVERTED:
        assert box.scales[0].shift == boundary.UNSUITED
    else:
        expected = np.float32(math.ldexp(fixed, -scale.shift) + scale.offset)
        assert np.uint32(box.floats[0]).view(np.float32) == expected


@given(st.integers(0, (1 << 32) - 1) | st.integers(-(1 << 40), 1 << 40), st.sampled_from([1, 1000]))
def test_whole_seconds_become_the_hosts_ticks(seconds, ticks_per_second):
    machine = routines.float_routines(forecast_model())[-1].machine
    machine = dataclasses.replace(machine, constants={"ticks_per_second": ticks_per_second})
    found = boundary.seconds_to_ticks(Interpreter(machine, np.array([seconds]).view(np.int32)))
    is_usual = 0 <= seconds < 1 << 32
    assert found == (units.to_ticks(1000 * seconds, ticks_per_second) if is_usual else UNCONVERTED)


@given(st.integers(-(1 << 45), 1 << 45), st.integers(-(1 << 23), 1 << 23), st.integers(-20, 6))
def test_a_count_converts_as_an_array_does(count, offset, shift):
    scale = Scale(float(offset), shift)
    assert units.to_fixed(count, scale.offset, shift) == scale.to_fixed([count])[0]


def test_a_narrow_float_is_widened_before_the_offset_is_taken_off():
    reading, scale = np.float32(0.3), Scale(4096.0, 14)
    assert units.to_fixed(reading, scale.offset, scale.shift) == scale.to_fixed([reading])[0]


@cache
def validation():
    return routines.validation(forecast_model().program).machine


@given(st.integers(0), st.sampled_from([-(1 << 31), MISSING - 1, -2, -1, 0, 5, 1 << 29, 1 << 30]))
def test_a_board_accepts_the_states_that_the_host_does(place, word):
    state = forecast_model().state.copy()
    state[place % len(state)] = word
    expected = forecast_model().program.first_invalid(state) is None
    assert boundary.within_bounds(Interpreter(validation(), state)) == expected


@pytest.mark.parametrize(
    ("stored", "spellings"),
    [
        ("1", [1, 1.0, "1.0", " 1.00", "01", "+1", np.int8(1), np.float32(1), True, np.True_]),
        ("1.0", [1, 1.0, "1", "1.0"]),  # as version 1 stored it
        ("0", [0, 0.0, -0.0, "0.0", False]),
        ("true", [True, np.True_, "TRUE", 1, 1.0]),
        ("-2.50", [-2.5, "-2.5", np.float32(-2.5)]),
        ("0.1", [0.1, np.float32(0.1), ".1"]),
        ("12345678", [12345678, 12345678.0, np.float32(12345678), "12345678.0"]),
        ("20000000000000000", [2e16, 2 * 10**16]),
        ("wide open", [" Wide OPEN", np.str_("wide open")]),
    ],
)
def test_a_category_is_found_however_it_is_spelled(stored, spellings):
    categories = ("off", "10", "12345679", "2.50", stored)
    assert {units.category_code(spelling, categories) for spelling in spellings} == {4}
    assert [units.category_code(other, categories) for other in (None, np.nan, 7, "")] == [None] * 4


def test_categories_that_are_one_number_stay_apart_when_spelled_apart():
    categories = tuple(map(units.category_name, ("1.1", "1.10", "007", "7")))
    assert [units.category_code(name, categories) for name in categories] == [0, 1, 2, 3]
