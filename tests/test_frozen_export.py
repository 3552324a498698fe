"""Code that only predicts gives the outputs of the whole model with its learning switched off."""

import dataclasses

import numpy as np
import pytest
from commands import succeed
from random_models import Shape, calm_rows, hostile_rows, random_model
from test_conformance import CASES

import hdcast
from hdcast.compile.code import c_header
from hdcast.compile.freezing import frozen
from hdcast.cost import footprint
from hdcast.run.emulator.bare import emulate
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel.frame import FROZEN_AT

MODEL = random_model(Shape(70, window=6, horizon=3, series=2, inputs=1, period_ms=60_000))


def having_learned(model):
    simulator = Simulator(model)
    simulator.run(calm_rows(model, np.random.default_rng(1), 300))
    return model.with_state(simulator.words)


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
