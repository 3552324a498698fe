"""Code that only predicts gives the outputs of the whole model with its learning switched off."""

import dataclasses

import numpy as np
import pytest
from commands import succeed
from random_models import Shape, calm_rows, hostile_rows, random_model
from test_conformance import CASES

import hdcast
import hdcast_boards
from hdcast import training
from hdcast.compile.code import c_header
from hdcast.compile.freezing import frozen
from hdcast.cost import footprint
from hdcast.model.rhythm import Rhythm
from hdcast.run.emulator.bare import emulate
from hdcast.run.simulator import Simulator
from hdcast_codegen import forest
from hdcast_firmware.kernel.frame import FROZEN_AT
from trials.samples import series_log

MODEL = random_model(Shape(70, window=6, horizon=3, series=2, inputs=1, period_ms=60_000))


def having_learned(model):
    simulator = Simulator(model)
    simulator.run(calm_rows(model, np.random.default_rng(1), 300))
    return model.with_state(simulator.words)


def with_trees(model):
    """Each dimension allows one run of each input's levels, and no fall back hides the core."""
    random, program = np.random.default_rng(3), model.program
    rows, masks = [], []
    for binding in program.shape.bindings:
        edges = random.integers(-14, 7, (2, len(binding.words), 32))
        count = 1 << program.shape.channels[binding.channel].depth
        for level in range(32):
            allowed = (level >= edges[0] * count // 12) & (level < count - edges[1] * count // 12)
            rows.append(len(masks))
            masks += (allowed << np.arange(32)).sum(1).tolist()
    masks += [0] * program.shape.words
    tables = {"rows": np.array(rows, np.uint16), "masks": np.array(masks, np.uint32)}
    constants = {**program.constants, "falls_back": False}
    program = dataclasses.replace(program, constants=constants, tables=program.tables | tables)
    return dataclasses.replace(model, program=program)


def having_run(model, rows):
    simulator, rows = Simulator(model), rows.copy()
    rows[:, FROZEN_AT] = 1
    return simulator.run(rows), model.with_state(simulator.words)


def check(model, *forms):
    generator = np.random.default_rng(2)
    rows = np.concatenate([kind(model, generator, 30) for kind in (calm_rows, hostile_rows)])
    reduced, switched_off = frozen(model), rows.copy()
    switched_off[:, FROZEN_AT] = 1
    expected = Simulator(model).run(switched_off)
    assert not np.array_equal(expected, Simulator(model).run(rows)), "the rows teach nothing"
    for form in forms:
        assert np.array_equal(emulate(reduced, form).run(rows), expected), form


@pytest.mark.parametrize("name", [name for name in CASES if name != "largest"])
def test_each_kind_of_model_keeps_what_it_had_learned(name):
    model = CASES[name]()
    constants = {**model.program.constants, "falls_back": False}  # or that would hide the core
    program = dataclasses.replace(model.program, constants=constants)
    check(having_learned(dataclasses.replace(model, program=program)), "viper")


@pytest.mark.parametrize("model", [MODEL, having_learned(MODEL)], ids=["fresh", "learned"])
def test_each_form_equals_the_simulator(model):
    check(model, "viper", "native", "c")


@pytest.mark.parametrize("model", [MODEL, having_learned(MODEL)], ids=["fresh", "learned"])
def test_the_learner_and_its_state_are_gone(model):
    reduced = frozen(model)
    assert not {"term_cells", "bit_cells", "merits", "sums"} & reduced.program.layout.keys()
    assert "kalman_update" in c_header(model, "whole")
    assert "kalman_update" not in c_header(reduced, "reduced")
    assert reduced.identity != model.identity
    assert footprint.cycles(reduced, "c").mean < footprint.cycles(model, "c", frozen=True).mean


@pytest.mark.parametrize(
    ("shape", "form"),
    [
        (Shape(32, window=8), "native"),
        (Shape(32, window=40, seed=1), "viper"),
        (Shape(40, window=3, series=2, inputs=2, period_ms=60_000, averages=True, seed=2), "c"),
        (Shape(32, rhythm=Rhythm.of_steps(7), seed=3), "viper"),
    ],
    ids=["plain", "long history", "times, inputs and series", "rhythm"],
)
def test_comparisons_give_what_the_masks_do(shape, form, monkeypatch):
    if shape.window > forest.LONGEST_MIRRORED:  # let the channels' rings be too long as well
        monkeypatch.setattr(forest, "LONGEST_MIRRORED", 1)
    model, random = with_trees(random_model(shape)), np.random.default_rng(4)
    _, model = having_run(model, calm_rows(model, random, 50))
    rows = np.concatenate([kind(model, random, 150) for kind in (calm_rows, hostile_rows)])
    reduced = frozen(model)
    assert "masks" not in reduced.program.tables
    assert np.array_equal(emulate(reduced, form).run(rows), having_run(model, rows)[0])


def test_a_trained_forest_follows_spikes_leaps_and_a_new_scale():
    random, values = np.random.default_rng(5), [0.3]
    for _ in range(3600):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    clean = np.array(values)[:, None] + random.normal(0, 0.002, (len(values), 1))
    model = training.train(series_log(clean[:3000]), training.Settings(window=4, dimensions=32))
    later = clean[3000:].copy()
    later[[60, 90, 91, 120, 121, 122]] += 40
    later[150:153] = np.nan
    later[200:300] += 5000
    later[400:] *= 100
    rows, reduced = model.rows(series_log(later)), frozen(model)
    expected, after = having_run(model, rows)
    assert "masks" not in reduced.program.tables
    assert after.program.view(after.state, "zoom_out")[0] > 0
    assert np.array_equal(emulate(reduced, "c").run(rows), expected)


def test_viper_keeps_the_masks_and_so_needs_less_ram_than_the_whole_model():
    model, pico = with_trees(random_model(Shape(64, window=8))), hdcast_boards.load("pico")
    reduced = frozen(model, "viper")
    assert "masks" in reduced.program.tables
    assert footprint.size(reduced, pico, "viper").ram < footprint.size(model, pico, "viper").ram


def test_corrections_that_count_keep_the_masks():
    model = having_learned(with_trees(random_model(Shape(32, window=8))))
    model.program.view(model.state, "merits", "lead")[:] = 1
    assert "masks" in frozen(model).program.tables
    check(model, "viper")


def test_what_was_learned_is_part_of_the_identity():
    assert frozen(MODEL).identity != frozen(having_learned(MODEL)).identity


def test_the_command_and_the_function_write_the_same(tmp_path):
    hdcast.save(MODEL, tmp_path / "model.hdc")
    succeed("export", tmp_path / "model.hdc", "-o", tmp_path, "--format", "c", "--frozen")
    (written,) = hdcast.export(MODEL, tmp_path / "python", format="c", name="model", frozen=True)
    assert written.read_text() == (tmp_path / "model.h").read_text()
    assert written.read_text() == c_header(frozen(MODEL), "model")


def test_an_image_cannot_be_frozen(tmp_path):
    with pytest.raises(hdcast.HdcastError, match="viper, native or c"):
        hdcast.export(MODEL, tmp_path, format="uf2", frozen=True)
