"""What `train` tells of a log, and that logs which are no text tables get through the commands."""

import numpy as np
import pytest
from commands import succeed
from test_logs_exports import FORMS, SAMPLES

import hdcast
from hdcast.training.bounds import bounds_of
from hdcast.training.findings import find_resets

STEPS = np.arange(600)
HOURS = np.datetime64("2024-01-01T00", "s") + STEPS * np.timedelta64(1, "h")
WAVE = np.sin(STEPS * np.pi / 12) + np.random.default_rng(0).normal(0, 0.05, len(STEPS))


def audited(values, **keywords):
    lines = []
    model = hdcast.train({"time": HOURS, "v": values}, "v", audit=lines.append, **keywords)
    return model, "\n".join(lines)


def test_bounds_are_the_models_own():
    model, audit = audited(np.clip(60 + 80 * WAVE, 0, 100))
    assert bounds_of(model) == [(0, 100)]
    assert audit.endswith("'v' is at least 0 and at most 100")


def test_resets_and_ignored_readings():
    _, audit = audited(STEPS % 240 + WAVE / 9, every="2h")
    assert "resets of a meter: 2 (the first at 2024-01-11 00:00:00)" in audit
    assert "ignores 300 of 600 readings (50%)" in audit


def test_an_ordinary_log_has_nothing_more_to_tell():
    assert len(audited(20 + WAVE)[1].splitlines()) == 2


def test_a_reset_is_neither_a_dropout_nor_a_fall_of_any_series():
    meter = 1000.0 + STEPS
    meter[[50, 90, 91]], meter[299], meter[300:] = 0, np.nan, STEPS[:300]
    assert list(find_resets(meter)) == [300]
    assert list(find_resets(STEPS % 24.0)) == list(STEPS[24::24])
    assert not len(find_resets(WAVE - 50 * (STEPS > 300)))
    assert not len(find_resets(np.zeros(9)))


RESHAPED = [s for s in SAMPLES if s[0].startswith(("json_lines", "labels_among", "archive", "day"))]


@pytest.mark.parametrize(("name", "target", "entries", "_", "first"), RESHAPED)
def test_train_and_predict(tmp_path, name, target, entries, _, first):
    succeed("train", FORMS / name, "--target", target, "-o", tmp_path / "m.hdc")
    rows = succeed("predict", tmp_path / "m.hdc", FORMS / name).rows()
    assert len(rows) == entries
    assert float(rows[0]["forecast_1"]) == pytest.approx(first[0], rel=0.2)
