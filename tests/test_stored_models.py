"""Model files that a release wrote must open, and forecast as they did then, for ever."""

from pathlib import Path

import pytest
from commands import succeed

from hdcast.model import modelfile

VERSION_1 = Path(__file__).with_name("data") / "v1"
NAMES = ["forecast", "series", "regress", "untrained", "reghd", "kalmanhd"]


@pytest.mark.parametrize("name", NAMES)
def test_version_1_gives_its_recorded_forecasts(name):
    printed = succeed("predict", VERSION_1 / f"{name}.hdc", VERSION_1 / "log.csv").out
    assert printed == (VERSION_1 / f"{name}.csv").read_text()


@pytest.mark.parametrize("name", NAMES)
def test_version_1_opens_whole(name):
    stored = (VERSION_1 / f"{name}.hdc").read_bytes()
    assert modelfile.to_bytes(modelfile.from_bytes(stored)) == stored
