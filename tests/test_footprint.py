"""Sizes and cycles, and the emulated targets that give them."""

import dataclasses

import numpy as np
import pytest
from random_models import Shape, calm_rows, hostile_rows, random_model

import hdcast_boards
from hdcast import training
from hdcast.cost import cycles, footprint
from hdcast.cost.typical import input_loadings, typical_rows
from hdcast.deploy.targets import EMULATED, open_target
from hdcast.errors import HdcastError
from hdcast.run.emulator.bare import BareKernel, emulate
from hdcast.run.emulator.linking import KERNEL_AT, Linked
from hdcast_firmware.kernel.frame import INPUTS_AT, MISSING, TIME_AT
from trials import on_firmware, soak
from trials.samples import weather

PICO = hdcast_boards.load("pico")
MODEL = random_model(Shape(70, window=6, horizon=3, series=40, inputs=2, period_ms=60_000))
SMALL = random_model(Shape(dimensions=7, window=1, falls_back=False))


def rows_for(model, count=40, kind=calm_rows):
    return kind(model, np.random.default_rng(0), count)


def thumb(*instructions):
    code = np.array(instructions, "<u2").tobytes()
    return BareKernel(Linked({KERNEL_AT: code}, KERNEL_AT | 1), np.zeros(4, np.int32), outputs=0)


@pytest.mark.parametrize("on", EMULATED)
def test_an_emulated_target_carries_its_state_across_batches(on):
    rows = rows_for(MODEL, kind=hostile_rows)
    with open_target(MODEL) as simulator, open_target(MODEL, on) as target:
        outputs = np.concatenate([target.run(part) for part in np.split(rows, [0, 1, 25])])
        assert np.array_equal(outputs, simulator.run(rows))
        assert np.array_equal(target.state(), simulator.state())


def test_cycles_follow_the_reference_manual():
    # BL takes 3 cycles, SUBS 1, BNE 2 when taken and 1 when not, and BX 2.
    count_down = thumb(0x3901, 0xD1FD, 0x4770)
    count_down.run(np.array([[1], [100]], np.int32))
    assert count_down.cycles.tolist() == [3 + 2 + 2, 3 + 99 * 3 + 2 + 2]


def test_a_stray_access_is_an_error():
    load_from_reading = thumb(0x6808, 0x4770)
    with pytest.raises(RuntimeError, match="invalid memory address: 60000000"):
        load_from_reading.run(np.array([[0x6000_0000]], np.int32))


def test_a_misspelled_target_is_not_taken_for_a_port():
    with pytest.raises(HdcastError, match="emu:viper, emu:native, emu:c"):
        open_target(SMALL, "emu:vipr")


@pytest.mark.parametrize("form", ["viper", "c"])
def test_a_model_too_big_for_the_pico_is_refused_with_advice(form):
    crowded = random_model(Shape(dimensions=7, window=16, series=800))
    with pytest.raises(HdcastError, match=r"bytes of RAM.*fewer series"):
        open_target(crowded, f"emu:{form}")
    footprint.require_fit(crowded, hdcast_boards.load("pico2"), form)


def test_a_state_too_large_for_the_pico_can_still_be_timed():
    crowded = random_model(Shape(dimensions=7, window=16, series=1000))
    rows = rows_for(crowded)
    with open_target(crowded) as simulator, emulate(crowded, "c") as target:
        assert np.array_equal(target.run(rows), simulator.run(rows))
        assert np.array_equal(target.state(), simulator.state())


def test_costs_are_ordered_as_they_must_be():
    costs = footprint.measure(MODEL, PICO)
    assert costs["viper"].ram > costs["native"].ram > costs["c"].ram == MODEL.state.nbytes
    assert costs["viper"].mean_cycles > costs["native"].mean_cycles > costs["c"].mean_cycles
    learning, frozen = (footprint.cycles(MODEL, "c", frozen=frozen) for frozen in (False, True))
    assert frozen.mean < learning.mean < learning.worst
    assert 0 < learning.skipped_period < learning.mean


def test_each_period_of_a_gap_costs_a_day_ahead_model_cycles():
    step = footprint.cycles(soak.trained("day"), "c")
    assert 0 < step.skipped_period < step.mean


def test_the_flash_of_c_holds_the_start_of_the_state_only_as_its_patterns():
    crowded = random_model(Shape(dimensions=7, window=16, series=500))
    flash = footprint.size(crowded, PICO, "c").flash
    assert len(crowded.program.table_bytes) < flash < crowded.state.nbytes / 4


def test_a_guide_changes_little_in_the_mean_of_another_form():
    alone, guided = footprint.cycles(MODEL, "viper"), footprint.measure(MODEL, PICO)["viper"]
    assert guided.mean_cycles == pytest.approx(alone.mean, rel=0.03)


def test_remembered_costs_follow_the_state():
    state = SMALL.state.copy()
    SMALL.program.view(state, "bit_cells", "weight")[:] = np.arange(32)
    before, after = (footprint.measure(each, PICO) for each in (SMALL, SMALL.with_state(state)))
    assert before == footprint.measure(SMALL, PICO)
    assert after["c"].flash > before["c"].flash


def test_a_pi_has_sizes_and_no_cycles():
    (form, cost), *others = footprint.measure(SMALL, hdcast_boards.load("pi")).items()
    assert (form, others, cost.mean_cycles) == ("c", [], None)
    assert cost.flash > len(SMALL.program.table_bytes)


def test_the_mean_is_of_learning_steps_like_those_on_real_readings():
    log = weather()
    model = training.train(log.take(slice(6000)), training.Settings(dimensions=40, window=64))
    with emulate(model, "c") as target:
        target.run(model.rows(log)[6000:6500])
        cold, warm = np.split(target.cycles, [model.program.shape.warm_up + 1])
    assert cold[1:].mean() < 0.9 * warm.mean()
    assert footprint.cycles(model, "c").mean == pytest.approx(warm.mean(), rel=0.05)


def test_typical_inputs_move_together_as_in_training():
    first, second = np.random.default_rng(0).integers(-500, 500, (2, 1000), np.int32)
    notes = {"input_quantiles": [list(range(16)), list(range(100, 116))]}
    for other, correlation in ((-first, -1), (second, 0)):
        notes["input_loadings"] = input_loadings(np.column_stack([first, other]))
        drawn = typical_rows(dataclasses.replace(MODEL, notes=notes), 1000)[:, INPUTS_AT:-1].T
        assert [sorted(set(column)) for column in drawn] == notes["input_quantiles"]
        assert np.corrcoef(drawn)[0, 1] == pytest.approx(correlation, abs=0.1)


@pytest.mark.parametrize("note", ["text", 7, [[1], []], [[], []], [[1e300], [None]], {"a": 1}])
def test_odd_notes_count_as_none(note):
    odd = dataclasses.replace(MODEL, notes={"input_quantiles": note, "input_loadings": note})
    assert np.array_equal(typical_rows(odd, 20), typical_rows(MODEL, 20))


def test_a_sample_of_a_slow_models_steps_gives_their_mean():
    model = random_model(Shape(dimensions=512, window=4, horizon=4))
    rows = rows_for(model, 100)
    with emulate(model, "c") as target:
        target.run(rows)
        every = target.cycles[model.program.shape.warm_up + model.horizon :]
    assert every.sum() > 8 * cycles._BUDGET
    assert footprint.cycles(model, "c", rows).mean == pytest.approx(every.mean(), rel=0.03)


@pytest.mark.firmware
@pytest.mark.parametrize("form", ["viper", "native"])
@pytest.mark.parametrize("model", [SMALL, MODEL], ids=["small", "everything"])
def test_estimates_are_within_five_percent_of_stock_firmware(model, form, firmware_image):
    rows, hostile = rows_for(model, 200), rows_for(model, 200, hostile_rows)
    hostile[:, TIME_AT] = MISSING  # gaps are reported apart
    measured = on_firmware.step_cycles(firmware_image, model, form, np.concatenate([rows, hostile]))
    estimate = footprint.cycles(model, form, rows)
    assert estimate.mean == pytest.approx(measured[:200].mean(), rel=0.05)
    assert estimate.worst == pytest.approx(measured.max(), rel=0.05)
    heap = on_firmware.heap_bytes(firmware_image, model, form)
    assert footprint.size(model, PICO, form).ram == pytest.approx(heap, rel=0.05)
