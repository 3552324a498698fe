"""Model files that a release wrote must open whole, for ever."""

import dataclasses

import numpy as np
import pytest
from stored_samples import DATA, Sample, samples

import hdcast
from hdcast.model import modelfile

WHOLE = 1.03  # times the release's RMSE
each_sample = pytest.mark.parametrize("sample", samples(), ids=str)


def test_version_1_has_a_sample_of_each_kind():
    models = [hdcast.load(each.trained) for each in samples() if str(each).startswith("v1-")]
    assert {model.preset for model in models} == {None, "reghd", "kalmanhd"}
    assert {model.task for model in models} == {"forecast", "regress"}
    assert max(model.horizon for model in models) == 24


@each_sample
def test_it_forecasts_as_well_as_in_its_release(sample):
    assert sample.rmse(sample.learned) <= WHOLE * sample.recorded["learned"]


@each_sample
def test_losing_the_learning_would_show(sample):
    assert sample.recorded["trained"] > 1.3 * sample.recorded["learned"]
    assert sample.rmse(sample.trained) > 1.1 * sample.recorded["learned"]


@pytest.mark.parametrize("name", ["series", "regress", "untrained"])
def test_halving_the_kalman_gain_would_show(name):
    """The gain is about proportional to the variances, which go as the root of their noise."""
    sample = Sample(DATA / "v1" / name)
    model = hdcast.load(sample.learned)
    state, tables = model.state.copy(), dict(model.program.tables)
    for cells in ("term_cells", "bit_cells"):
        model.program.view(state, cells, "variance")[:] >>= 1
    tables["learner"] = tables["learner"] >> 2
    program = dataclasses.replace(model.program, tables=tables)
    damaged = dataclasses.replace(model, program=program, state=state)
    assert sample.rmse(damaged) > WHOLE * sample.recorded["learned"]


@each_sample
def test_learning_leaves_the_identity_and_saving_loses_nothing(sample):
    trained, learned = hdcast.load(sample.trained), hdcast.load(sample.learned)
    assert trained.identity == learned.identity
    saved = modelfile.to_bytes(learned)
    again = modelfile.from_bytes(saved)
    assert np.array_equal(again.state, learned.state)
    assert modelfile.to_bytes(again) == saved
