"""Flipped bits in deployed models: python -m bench.flips --data DIR [--only STUDY ...]"""

from functools import cache
from pathlib import Path

import numpy as np

from bench import protocol
from bench.preset_costs import PRESETS
from bench.studies import Setup, print_table, run_studies
from hdcast.model import Model
from hdcast_codegen.program import Words
from trials import flips
from trials.samples import series_log

MODELS = {"Default": {}, **PRESETS}
SHARES = (0.001, 0.01, 0.05)
SETTLING = 2000  # readings that a model learns from before any bit flips
DRAWS = 20
SINGLE_FLIPS = 400


@cache
def deployed(data: Path, label: str) -> tuple[Model, Words]:
    """The model for mitv as it stands on a board after a while, and the readings to come."""
    values = protocol.load_series(data, "mitv")
    model = protocol.train_series(values, **MODELS[label])
    rows = model.rows(series_log(values[protocol.split(len(values))[1]]))
    return flips.running(model, rows[:SETTLING]), rows[SETTLING:]


def many(setup: Setup) -> None:
    def cost(label: str, share: float, frozen: bool) -> str:
        model, rows = deployed(setup.data, label)
        errors = [flips.error_with_flips(model, rows, share, frozen, n) for n in range(DRAWS)]
        return f"{np.mean(errors) / flips.error_with_flips(model, rows, 0, frozen, 0):.2f}"

    lines = [
        [label, *(f"{cost(label, share, False)} / {cost(label, share, True)}" for share in SHARES)]
        for label in MODELS
    ]
    header = ["Model", *(f"{100 * share:g}%" for share in SHARES)]
    print_table("RMSE over the intact model's, learning / frozen", header, lines)


def single(setup: Setup) -> None:
    lines = []
    for label in MODELS:
        model, rows = deployed(setup.data, label)
        worst: dict[str, float] = {}
        for name, ratio in flips.single_flips(model, rows[: 2 * flips.HEALING], SINGLE_FLIPS):
            worst[name] = max(worst.get(name, 0), ratio)
        lines += [[label, name.rstrip("."), f"{ratio:.3f}"] for name, ratio in worst.items()]
    title = f"The worst of {SINGLE_FLIPS} single flips: RMSE over the intact model's, once healed"
    print_table(title, ["Model", "Weights", "RMSE"], lines)


if __name__ == "__main__":
    run_studies(__doc__, [many, single])
