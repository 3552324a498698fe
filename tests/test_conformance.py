"""Every target against the NumPy reference, on the whole state after each step."""

import zlib
from functools import cache, partial

import numpy as np
import pytest
import reference_presets
from conformance_targets import (
    STRICT,
    TARGETS,
    in_stock_micropython,
    in_unix_micropython,
    run_c,
)
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from random_models import Shape, changing_rows, random_model, trials
from reference_levels import Levels
from reference_outlook import WithOutlook

import hdcast_boards
from hdcast.compile.code import c_header, module_source
from hdcast.compile.toolchain import compile_mpy
from hdcast.model.rhythm import Rhythm
from hdcast.run.simulator import Simulator
from hdcast.training.outlooks import Outlook, anchors_for
from hdcast_firmware.kernel.frame import STATUS_NAMES


def looking(horizon, has_hints=False):
    return Outlook.at(anchors_for(horizon))._replace(has_hints=has_hints)


def timed(seconds, uses_week=False, **shape):
    rhythm = Rhythm.of_clock(seconds, 1)._replace(uses_week=uses_week)
    return Shape(period_ms=1000 * seconds, rhythm=rhythm, **shape)


SHAPES = {
    "one-input": Shape(dimensions=7, window=1, falls_back=False),
    "linear-only": Shape(dimensions=0, window=3, period_ms=250),
    "everything": Shape(70, window=6, horizon=3, series=40, inputs=2, period_ms=60_000),
    "averaging": Shape(dimensions=0, series=2, period_ms=600_000, averages=True),
    "regress": Shape(dimensions=45, inputs=5, forecasts=False),
    "day-ahead": timed(4 * 3600, uses_week=True, dimensions=40, outlook=looking(9, True)),
    "fine-slots": timed(60, dimensions=0, series=9, inputs=1, seed=1, outlook=looking(67)),
    "apart": timed(4 * 3600, dimensions=40, series=3, apart=True, outlook=looking(3, True)),
    "largest": Shape(dimensions=4096, window=64, horizon=2),
}
# These differ only in code that the shapes above take to every target.
RHYTHMS = {
    "near-steps": timed(4 * 3600, dimensions=8, horizon=3),
    "near-apart": timed(4 * 3600, dimensions=8, horizon=2, series=2, apart=True),
    "kept-far": timed(600, dimensions=0, averages=True, outlook=looking(90)),
    "shared-week": timed(600, dimensions=0, series=2, outlook=looking(1)),
    "daily": timed(86_400, dimensions=0, averages=True, outlook=looking(3)),
    "counted": Shape(0, rhythm=Rhythm.of_steps(7), outlook=looking(14, True), seed=1),
    "level-only": Shape(0, rhythm=Rhythm.of_level(8), outlook=looking(8), falls_back=False),
}
CASES = {name: partial(random_model, shape) for name, shape in SHAPES.items()}
CASES |= reference_presets.CASES
CORES = {"levels": Levels, **reference_presets.CORES}


def expectations(model, seed, count):
    return expected_of(model, trials(model, seed, count))


def expected_of(model, runs):
    """The runs, and the reference's forecast and state after each of their steps."""
    steps = []
    for state, rows in runs:
        reference = WithOutlook(model.with_state(state), CORES[model.program.core])
        steps += [(reference.step(row), reference.words.copy()) for row in rows]
    return runs, steps


@cache
def case(name):
    model = CASES[name]()
    return model, *expectations(model, seed=1, count=6 if name == "largest" else 40)


def check(target, model, runs, expected):
    for step, (wanted, got) in enumerate(zip(expected, target(model, runs), strict=True)):
        if isinstance(got[1], int):
            assert got[1] == zlib.crc32(wanted[1].astype("<i4").tobytes()), f"step {step}"
        elif len(wrong := np.flatnonzero(got[1] != wanted[1])):
            words = (
                f"{model.program.describe_word(at)} is {got[1][at]}, not {wanted[1][at]}"
                for at in wrong[:8]
            )
            pytest.fail(f"after step {step}: {'; '.join(words)}")
        assert got[0] == wanted[0], f"step {step}"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_target_equals_the_reference(name, target):
    check(TARGETS[target], *case(name))


@pytest.mark.parametrize("name", CASES)
def test_unix_micropython_equals_the_reference(name, unix_micropython, tmp_path):
    check(partial(in_unix_micropython, unix_micropython, tmp_path), *case(name))


@pytest.mark.firmware
@pytest.mark.parametrize("form", ["viper", "native"])
@pytest.mark.parametrize("name", CASES)
def test_stock_micropython_equals_the_reference_and_allocates_nothing(name, form, boot_pico):
    check(partial(in_stock_micropython, boot_pico, form), *case(name))


@pytest.mark.parametrize("name", RHYTHMS)
def test_each_kind_of_rhythm_equals_the_reference(name):
    model = random_model(RHYTHMS[name])
    check(TARGETS["simulator"], model, *expectations(model, seed=2, count=60))


@pytest.mark.parametrize(
    "shape", [SHAPES["day-ahead"], RHYTHMS["counted"]], ids=["timed", "counted"]
)
def test_a_search_for_the_phase_equals_the_reference(shape):
    model = random_model(shape)
    rows = changing_rows(model, np.random.default_rng(0), shape.rhythm.cycle)
    runs, steps = expected_of(model, [(model.state, rows)])
    check(TARGETS["simulator"], model, runs, steps)
    for field, lane in ("search", "shift"), ("rhythm", "trend"):
        assert any(model.program.view(state, field, lane)[0] for _, state in steps)


@st.composite
def shapes(draw):
    forecasts = draw(st.integers(0, 3)) != 3
    periods = st.sampled_from([None, 1, 999, 1000, 900_000, 3_600_000, 604_800_000])
    return Shape(
        dimensions=draw(st.integers(0, 130)),
        window=draw(st.integers(1, 12)),
        horizon=draw(st.integers(1, 5)) if forecasts else 1,
        series=draw(st.integers(1, 4)) if forecasts else 1,
        inputs=draw(st.integers(0 if forecasts else 1, 3)),
        period_ms=draw(periods) if forecasts else None,
        forecasts=forecasts,
        falls_back=draw(st.booleans()),
        averages=draw(st.booleans()),
        seed=draw(st.integers(0, 2**32)),
    )


@settings(max_examples=12, phases=[Phase.generate])
@given(shapes())
def test_any_shape_equals_the_reference(shape):
    model = random_model(shape)
    runs, expected = expectations(model, shape.seed, count=25)
    for target in ("simulator", "m0-viper"):
        check(TARGETS[target], model, runs, expected)


def test_the_trials_raise_every_flag():
    model, _, steps = case("everything")
    raised = np.bitwise_or.reduce([model.program.view(state, "status")[0] for _, state in steps])
    assert raised == 2 ** len(STATUS_NAMES) - 1


def test_one_wrong_word_is_found_and_named():
    def faulty(model, runs):
        for forecast, state in TARGETS["simulator"](model, runs):
            model.program.view(state, "bit_cells", "variance")[5] ^= 1
            yield forecast, state

    with pytest.raises(pytest.fail.Exception, match=r"step 0: bit_cells\[5\].variance"):
        check(faulty, *case("one-input"))


@pytest.mark.parametrize("language", [["-std=c99"], ["-std=c++11", "-x", "c++"]], ids=["c", "c++"])
def test_two_models_share_one_program(language):
    models = {"first": case("everything")[0], "second": case("regress")[0]}
    source = "#include <stdio.h>\n" + "".join(c_header(m, name) for name, m in models.items())
    source += """
    static first_state one;
    static second_state two;
    int main(void)
    {
        first_init(&one);
        second_init(&two);
        for (int step = 0; step < 20; step++) {
            first_step(&one, 20.0 + step);
            second_step(&two, 20.0 + step);
        }
        return !fwrite(&one, sizeof one, 1, stdout) || !fwrite(&two, sizeof two, 1, stdout);
    }
    """
    simulators = [Simulator(model) for model in models.values()]
    for simulator in simulators:
        for reading in simulator.model.to_fixed(np.arange(20.0, 40.0)).tolist():
            simulator.step_fixed(reading)
    expected = b"".join(simulator.words.tobytes() for simulator in simulators)
    assert run_c(source, [*language, *STRICT]) == expected


@pytest.mark.parametrize(("arch", "number"), [("xtensawin", 10), ("rv32imc", 11)])
@pytest.mark.parametrize("name", [name for name in CASES if name != "largest"])
def test_viper_compiles_for_the_esp32(name, arch, number):
    source = module_source(case(name)[0], "model", hdcast_boards.load("pico"), "viper")
    assert compile_mpy(source, "model", arch)[2] >> 2 & 15 == number
