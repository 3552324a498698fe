"""Flipped bits in the stored weights of all three models."""

from functools import cache

import numpy as np
import pytest

from hdcast.run.simulator import Simulator
from hdcast.training import Settings, train
from hdcast_codegen import ir
from hdcast_codegen.generate import tidied_kernel
from hdcast_codegen.simplify import Audience
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from trials import flips
from trials.samples import series_log, weather

MODELS = [None, "reghd", "kalmanhd"]


@cache
def deployed(preset):
    """A model that has been learning for a while, and the readings still to come."""
    values = weather().target[:, None]
    model = train(series_log(values[:5000]), Settings(preset=preset, window=20))
    rows = model.rows(series_log(values[5000:7500]))
    return flips.running(model, rows[:500]), rows[500:]


@pytest.mark.parametrize("preset", MODELS)
def test_one_flipped_bit_in_a_hundred_costs_under_a_tenth(preset):
    model, rows = deployed(preset)

    def error(share, frozen=False):
        return np.mean([flips.error_with_flips(model, rows, share, frozen, n) for n in range(5)])

    assert error(0.01) < 1.1 * error(0)
    assert error(0.5, frozen=True) > 1.1 * error(0, frozen=True)


@pytest.mark.parametrize("preset", MODELS)
def test_learning_gets_over_any_single_flip(preset):
    ratios = [ratio for _, ratio in flips.single_flips(*deployed(preset), count=30)]
    assert len(ratios) >= 30
    assert max(ratios) < 1.1


@pytest.mark.parametrize("preset", MODELS)
def test_every_pattern_of_a_learned_weight_is_within_the_proof(preset):
    program = deployed(preset)[0].program
    lanes = [
        lane
        for name, placed in program.layout.items()
        for lane in placed.field.lanes
        if "weight" in name + lane.name
    ]
    assert {(lane.low, lane.high) for lane in lanes} == {(INT_MIN, INT_MAX)}


def test_a_flip_in_a_terms_trained_weight_changes_no_forecast():
    model, rows = deployed(None)
    intact = Simulator(model).run(rows[:50])
    for name in "term_weights", "term_checks":
        for index in range(len(model.program.tables[name])):
            simulator = Simulator(model)
            simulator.table(name)[index] ^= 1 << (30 - index % 20)
            assert np.array_equal(simulator.run(rows[:50]), intact)


@pytest.mark.parametrize("audience", [Audience.VIPER, Audience.COMPILER])
def test_code_that_runs_from_ram_keeps_that_check(audience):
    kernel = tidied_kernel(deployed(None)[0].program, audience)
    parts = (
        part for statement in ir.walk(kernel.body) for part in ir.parts(*ir.operands(statement))
    )
    read = {part.storage.name for part in parts if isinstance(part, ir.Load)}
    assert {"term_weights", "term_checks"} <= read
