"""Quick, seeded runs of the UF2 and model file fuzzers."""

import random

from device_models import plain_model
from format_fuzz import fuzz_model_file, fuzz_uf2


def test_uf2():
    assert {fuzz_uf2(random.Random(seed)) for seed in range(3000)} == {True, False}


def test_model_file():
    outcomes = {fuzz_model_file(plain_model(), random.Random(seed)) for seed in range(40)}
    assert outcomes == {True, False}
