"""The presets as integer models: trained from logs, close to their float forms, and learning."""

import dataclasses

import numpy as np
import pytest
from preset_models import forecaster, regressor, table, waves

import hdcast_boards
from hdcast.compile.code import module_binary
from hdcast.deploy.targets import open_target
from hdcast.errors import HdcastError
from hdcast.model import modelfile
from hdcast.run.simulator import Simulator
from hdcast.training import Settings, train
from hdcast.training.presets import training as preset_training
from hdcast_firmware.kernel.frame import IS_FALLBACK, STATUS
from hdcast_firmware.kernel.ratios import fraction, square_root
from trials.samples import predictions, rmse, series_log, table_log

PRESETS = ["reghd", "kalmanhd"]
VARIANTS = [
    ("reghd", {"models": 1}),
    ("reghd", {}),
    ("reghd", {"clustering": "hamming", "query": "binary"}),
    ("reghd", {"clustering": "naive", "model": "binary"}),
    ("reghd", {"clustering": "hamming", "query": "binary", "model": "binary"}),
    ("kalmanhd", {}),
]


def test_ratios_and_roots_are_exact():
    random = np.random.default_rng(0)
    edges = [2**bits + near for bits in range(1, 30) for near in (-1, 0, 1)] + [2**30 - 1]
    for whole in edges + random.integers(1, 2**30, 200).tolist():
        root = square_root(whole)
        assert root**2 <= whole < (root + 1) ** 2
        for part in 0, whole // 3, whole - 1:
            assert fraction(part, whole, 16) == (part << 16) // whole
        assert fraction(whole, whole, 16) == 2**16 - 1


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("series", [1, 3])
def test_a_forecaster_beats_the_last_value_on_new_readings(preset, series):
    model, later = forecaster(preset, None, window=None, series=series), waves(300, series, seed=1)
    errors = predictions(model, series_log(later)).reshape(later.shape) - later
    assert rmse(errors[20:]) < 0.4 * rmse(np.diff(later, axis=0))


@pytest.mark.parametrize("preset, options", VARIANTS, ids=str)
def test_the_kernel_predicts_as_the_float_model_does(preset, options, monkeypatch):
    fitted, name = [], f"{preset}_parts"
    quantize = getattr(preset_training, name)
    monkeypatch.setattr(preset_training, name, lambda *args: fitted.append(args) or quantize(*args))
    model, log = regressor(preset, 300, **options), table_log(*table(seed=1))
    shape, fixed = model.program.shape, model.rows(log)[:, 3:-1]
    rows = (fixed - [one.origin for one in shape.sources]) / [one.unit for one in shape.sources]
    expected = model.from_fixed(
        fitted[0][0].predict(rows) * shape.target.unit + shape.target.origin
    )
    assert rmse(predictions(model, log) - expected) < 0.08 * log.target.std()
    assert rmse(predictions(model, log) - log.target) < 0.5 * log.target.std()


@pytest.mark.parametrize("preset, options", VARIANTS, ids=str)
def test_the_kernel_learns_a_new_relation(preset, options):
    rows, targets = table(3000, seed=1)
    model, log = regressor(preset, 300, **options), table_log(rows, -targets)
    frozen, learning = (rmse((predictions(model, log, f) + targets)[-500:]) for f in (True, False))
    assert learning < 0.3 * frozen


@pytest.mark.parametrize("preset", PRESETS)
def test_a_meter_that_leaves_the_training_range_falls_back_to_the_last_value(preset):
    meter = np.cumsum(np.random.default_rng(0).uniform(0, 1, (1500, 1)), axis=0)
    model, log = train(series_log(meter[:500]), Settings(preset=preset)), series_log(meter[500:])
    errors = predictions(model, log, frozen=False) - log.target
    assert rmse(errors[1:]) < 1.1 * rmse(np.diff(log.target))
    assert Simulator(model).run(model.rows(log))[-1, STATUS] & IS_FALLBACK


def test_reghd_learns_neither_far_readings_nor_those_that_end_a_gap():
    model = forecaster("reghd", 64)

    def changes_weights(shift):
        simulator = Simulator(model)
        simulator.run(model.rows(series_log(waves(seed=1) + shift)))
        before, after = (model.program.view(s, "weights") for s in (model.state, simulator.words))
        return (before != after).any()

    assert changes_weights(4)
    assert not changes_weights(12)
    assert not changes_weights(np.resize([0, np.nan], (400, 1)))


@pytest.mark.parametrize("preset", PRESETS)
def test_glitches_and_gaps_in_training_do_not_spoil_the_scale(preset):
    values, later = waves(), waves(seed=1)
    values[[50, 200]], values[100:110] = -9999, np.nan
    model = train(series_log(values), Settings(preset=preset))
    assert rmse((predictions(model, series_log(later)) - later[:, 0])[20:]) < 0.9


@pytest.mark.parametrize("preset", PRESETS)
def test_other_sensors_are_used(preset):
    sensor = np.random.default_rng(0).normal(0, 1, 3001)
    log = dataclasses.replace(series_log(sensor[:-1, None]), inputs={"early": sensor[1:]})
    model = train(log, Settings(preset=preset, window=2))
    assert rmse((predictions(model, log) - log.target)[5:]) < 0.5


@pytest.mark.parametrize("preset", PRESETS)
def test_a_constant_series_is_forecast_exactly(preset):
    log = series_log(np.full((60, 1), 21.5))
    assert (predictions(train(log, Settings(preset=preset)), log, False)[1:] == 21.5).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_the_same_seed_gives_the_same_file_and_it_opens(preset):
    first, second = (modelfile.to_bytes(forecaster(preset, 40)) for _ in range(2))
    assert first == second == modelfile.to_bytes(modelfile.from_bytes(first))


def test_options_may_be_numpy_scalars():
    from_numpy = forecaster("reghd", 40, models=np.int64(2), rate=np.float32(0.25))
    plain = forecaster("reghd", 40, models=2, rate=0.25)
    assert modelfile.to_bytes(from_numpy) == modelfile.to_bytes(plain)


@pytest.mark.parametrize("target", ["emu:viper", "emu:native", "emu:c"])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_full_size_preset_learns_on_arm_as_in_the_simulator(preset, target):
    model = forecaster(preset, None, window=None)
    simulator, rows = Simulator(model), model.rows(series_log(waves(24, seed=1)[::-1] * 1.00001))
    simulator.run(rows[:20])
    warm = model.with_state(simulator.words)
    with open_target(warm, target) as board:
        assert np.array_equal(board.run(rows[20:]), simulator.run(rows[20:]))
        assert np.array_equal(board.state(), simulator.words)


@pytest.mark.firmware
@pytest.mark.parametrize("form", ["viper", "native"])
def test_kalmanhd_at_the_papers_size_runs_in_stock_micropython(form, boot_pico):
    model = forecaster("kalmanhd", 500, window=20)
    readings = model.to_fixed(np.random.default_rng(0).permutation(waves(26)[:, 0])).tolist()
    simulator = Simulator(model)
    expected = [simulator.step_fixed(reading) for reading in readings]
    learned = model.program.view(simulator.words, "cells", "weight")
    assert (learned != model.program.view(model.state, "cells", "weight")).any()
    binary = module_binary(model, "kalman", hdcast_boards.load("pico"), form)
    printed = boot_pico(files={"kalman.mpy": binary}).run(
        "import kalman; m = kalman.Model()\n"
        f"print([m.step_fixed(q) for q in {readings}], sum(m.words))"
    )
    assert printed.strip() == f"{expected} {simulator.words.sum(dtype=np.int64)}"


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"preset": "reghd", "horizon": 2}, "one step ahead"),
        ({"preset": "reghd", "window": 129}, "shorten --window"),
        ({"preset": "reghd", "dimensions": 10**6}, "dimensions"),
        ({"preset": "reghd", "options": {"form": "float"}}, "no option 'form'"),
        ({"preset": "kalmanhd", "options": {"form": "float"}}, "no integer kernel"),
        ({"preset": "kalmanhd", "window": 1}, "two or more"),
    ],
)
def test_what_a_preset_cannot_do_is_refused(settings, cause):
    with pytest.raises(HdcastError, match=cause):
        train(series_log(waves()), Settings(**settings))
