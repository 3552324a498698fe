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
from hdcast_firmware.kernel.frame import FORECAST, FROZEN_AT, IS_FALLBACK, STATUS
from hdcast_firmware.kernel.ratios import fraction, square_root
from trials.samples import predictions, rmse, series_log, table_log, weather

PRESETS = ["reghd", "kalmanhd"]
PUBLISHED = {"reghd": "published", "kalmanhd": "stable"}
VARIANTS = [
    ("reghd", {}),
    ("kalmanhd", {}),
    ("reghd", {"form": "published", "models": 1}),
    ("reghd", {"form": "published"}),
    ("reghd", {"clustering": "hamming", "query": "binary"}),
    ("reghd", {"clustering": "naive", "model": "binary"}),
    ("reghd", {"clustering": "hamming", "query": "binary", "model": "binary"}),
    ("kalmanhd", {"form": "stable"}),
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
    fitted, name = [], f"{preset if options else 'compact'}_parts"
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
def test_a_published_form_falls_back_once_a_meter_leaves_the_training_range(preset):
    meter = np.cumsum(np.random.default_rng(0).uniform(0, 1, (1500, 1)), axis=0)
    settings = Settings(preset=preset, options={"form": PUBLISHED[preset]})
    model, log = train(series_log(meter[:500]), settings), series_log(meter[500:])
    errors = predictions(model, log, frozen=False) - log.target
    assert rmse(errors[1:]) < 1.1 * rmse(np.diff(log.target))
    assert Simulator(model).run(model.rows(log))[-1, STATUS] & IS_FALLBACK


@pytest.mark.parametrize("preset", PRESETS)
def test_a_compact_form_follows_a_meter_far_beyond_the_training_range(preset):
    meter = np.cumsum(waves(2000) - 101_320, axis=0)
    model, log = train(series_log(meter[:500]), Settings(preset=preset)), series_log(meter[500:])
    errors = predictions(model, log) - log.target
    assert rmse(errors[20:]) < 0.3 * np.diff(log.target).std()


@pytest.mark.parametrize("preset", PRESETS)
def test_a_compact_form_beats_the_last_value_on_smooth_weather(preset):
    values = weather().target[:, None]
    model, log = (
        train(series_log(values[:5000]), Settings(preset=preset)),
        series_log(values[5000:]),
    )
    errors = predictions(model, log, frozen=False) - log.target
    assert rmse(errors[1:]) < 0.85 * rmse(np.diff(log.target))


@pytest.mark.parametrize(
    "preset, options, core",
    [
        ("reghd", {"models": 2, "rate": 0.1}, "compact"),
        ("reghd", {"clustering": "hamming"}, "reghd"),
        ("reghd", {"passes": 1, "dimensions": 1025}, "reghd"),
        ("kalmanhd", {"memory": 0.5}, "compact"),
        ("kalmanhd", {"dimensions": 1025}, "kalmanhd"),
        ("kalmanhd", {"encoder": "projection"}, "kalmanhd"),
    ],
)
def test_what_only_a_published_form_has_selects_it(preset, options, core):
    assert regressor(preset, **options).program.core == core


def test_compact_kalmanhd_learns_less_from_a_noisy_window():
    model = forecaster("kalmanhd", 64)

    def step_after(swing):
        values = np.append(101_325 + np.resize([swing, 0], 10), 101_325 + 100)[:, None]
        rows, simulator = model.rows(series_log(values), frozen=True), Simulator(model)
        model.program.view(simulator.words, "weights")[:] = 0
        rows[-1, FROZEN_AT], rows[-1, -1] = 0, rows[-2, -1] + model.program.shape.target.unit
        simulator.run(rows)
        return np.abs(model.program.view(simulator.words, "weights")).mean()

    assert 0 < step_after(8) < 0.5 * step_after(0)


def test_reghd_learns_neither_far_readings_nor_those_that_end_a_gap():
    model = forecaster("reghd", 64, form="published")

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


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("steps, window", [(12, None), (400, 2), (400, 128)])
def test_the_smallest_log_and_the_extreme_windows_train(preset, steps, window):
    log = series_log(waves(steps))
    model = train(log, Settings(preset=preset, dimensions=40, window=window))
    assert model.notes["dimensions"] == 64
    assert rmse((predictions(model, log, False) - log.target)[1:]) < 1.1 * rmse(np.diff(log.target))


@pytest.mark.parametrize("preset, options", [*VARIANTS[:3], VARIANTS[-1]], ids=str)
def test_a_preset_forecasts_a_day_ahead(preset, options):
    log = weather()
    settings = Settings(preset=preset, horizon=24, dimensions=64, options=options)
    model, later = train(log.take(np.arange(3000)), settings), log.take(np.arange(3000, 4500))
    outputs = Simulator(model).run(model.rows(later))[:-24, FORECAST : FORECAST + 24]
    truth = np.lib.stride_tricks.sliding_window_view(later.target[1:], 24)
    assert rmse(model.from_fixed(outputs) - truth) < 0.7 * rmse(later.target[:-24, None] - truth)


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
@pytest.mark.parametrize("preset, options", [*VARIANTS[:2], VARIANTS[-1]], ids=str)
def test_a_full_size_preset_runs_in_stock_micropython(preset, options, form, boot_pico):
    model = forecaster(preset, None, window=20, **options)
    readings = model.to_fixed(np.random.default_rng(0).permutation(waves(26)[:, 0])).tolist()
    simulator = Simulator(model)
    expected = [simulator.step_fixed(reading) for reading in readings]
    weights = ("cells", "weight") if options else ("weights",)
    before, after = (model.program.view(each, *weights) for each in (model.state, simulator.words))
    assert (before != after).any()
    binary = module_binary(model, "kalman", hdcast_boards.load("pico"), form)
    printed = boot_pico(files={"kalman.mpy": binary}).run(
        "import kalman; m = kalman.Model()\n"
        f"print([m.step_fixed(q) for q in {readings}], sum(m.words))"
    )
    assert printed.strip() == f"{expected} {simulator.words.sum(dtype=np.int64)}"


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"preset": "reghd", "window": 129}, "shorten --window"),
        ({"preset": "reghd", "dimensions": 10**6}, "dimensions"),
        ({"preset": "reghd", "options": {"form": "float"}}, "use compact or published"),
        (
            {"preset": "reghd", "options": {"form": "compact", "query": "binary"}},
            "no option 'query'",
        ),
        ({"preset": "reghd", "dimensions": 4000, "options": {"form": "compact"}}, "to 1024"),
        ({"preset": "kalmanhd", "options": {"form": "float"}}, "no integer kernel"),
        ({"preset": "kalmanhd", "window": 1}, "two or more"),
    ],
)
def test_what_a_preset_cannot_do_is_refused(settings, cause):
    with pytest.raises(HdcastError, match=cause):
        train(series_log(waves()), Settings(**settings))
