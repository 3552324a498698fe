"""Samples of what a release stores, and how to record them. docs/model-format.md says when.

Each is trained on one made-up world, and then learns another, which goes on changing in the rows
that follow. So both what it has learned and how it learns show in its error on those rows.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import hdcast

DATA = Path(__file__).with_name("data")
TRAINING, LEARNING, FOLLOWING = 1344, 1008, 240  # rows of each series
STEPS = np.arange(TRAINING + LEARNING + FOLLOWING)
# 0 in training, 1 while the model learns, and rising to 1.5 in the rows that follow.
CHANGE = (STEPS >= TRAINING) + np.clip((STEPS - TRAINING - LEARNING) / FOLLOWING, 0, 1) / 2
HOURS = pd.Timestamp("2030-01-07") + pd.to_timedelta(STEPS, "h")


def ringing(rng, change=CHANGE):
    """A noisy oscillation, which quickens as the world changes."""
    values = rng.normal(0, 0.1, len(STEPS))
    for at in STEPS[2:]:
        values[at] += 1.96 * np.cos(0.4 + 0.8 * change[at]) * values[at - 1] - 0.96 * values[at - 2]
    return values


def rhythm(rng):
    daily = 4 * np.sin(STEPS * np.pi / 12 + 2 * np.minimum(CHANGE, 1))
    weekly = 3 * (HOURS.dayofweek >= 5) * (1 + np.cos(STEPS * np.pi / 12))
    return {"time": HOURS, "y": 15 + daily + weekly + rng.normal(0, 0.3, len(STEPS))}


def heated(rng):
    heater, window = rng.normal(size=len(STEPS)), rng.choice(["shut", "ajar", "open"], len(STEPS))
    effect = (1 - 1.5 * CHANGE) * heater - (1 + CHANGE) * (window == "open")
    y = 20 + np.roll(effect, 2) + np.roll(effect, 3) / 2 + rng.normal(0, 0.1, len(STEPS))
    return {"time": HOURS, "heater": heater, "window": window, "y": y}


def rooms(rng):
    y = np.column_stack([level + ringing(rng) for level in (5, 20, 60)]).ravel()
    return {
        "time": HOURS.repeat(3),
        "room": np.tile(["cellar", "hall", "sauna"], len(STEPS)),
        "y": y,
    }


def tone(rng):
    phase = np.cumsum(0.4 + 0.8 * CHANGE)
    return {"y": 10 + 3 * np.sin(phase) + rng.normal(0, 0.1, len(STEPS))}


def table(rng):
    a, b = rng.uniform(-1, 1, (2, len(STEPS)))
    y = (2 - 1.5 * CHANGE) * a + (2 + 2 * CHANGE) * np.abs(b) + rng.normal(0, 0.05, len(STEPS))
    return {"a": a, "b": b, "y": y}


_BINARY = {"models": 2, "clustering": "hamming", "query": "binary", "model": "binary"}
RECIPES = {  # the world, and the keywords of `hdcast.train`
    "day": (rhythm, {"horizon": 24, "dimensions": 32, "window": 4}),
    "inputs": (heated, {"horizon": 2, "inputs": ["heater", "window"]}),
    "series": (rooms, {"horizon": 3, "series": "room"}),
    "regress": (table, {"task": "regress"}),
    "untrained": (tone, None),
    "reghd": (tone, {"preset": "reghd", "dimensions": 128, "window": 4, "options": {"models": 2}}),
    "reghd-binary": (
        table,
        {"task": "regress", "preset": "reghd", "dimensions": 256, "options": _BINARY},
    ),
    "kalmanhd": (tone, {"preset": "kalmanhd", "dimensions": 128, "window": 4}),
}


@dataclass(frozen=True)
class Sample:
    folder: Path

    def __str__(self):
        return f"{self.folder.parent.name}-{self.folder.name}"

    @property
    def trained(self):
        return self.folder / "trained.hdc"

    @property
    def learned(self):
        return self.folder / "learned.hdc"

    @property
    def state(self):
        """What the store saved for `trained`: the state of `learned`."""
        return next(self.folder.glob("*.state"))

    @property
    def recorded(self):
        """The release's RMSE, from the `learned` model and from the `trained` one."""
        return json.loads((self.folder / "rmse.json").read_text())

    def rmse(self, model):
        """On the rows that follow, over all horizons."""
        model, rows = hdcast.load(model), pd.read_csv(self.folder / "following.csv")
        found = hdcast.predict(model, rows)
        errors = [found["prediction"] - rows["y"]]
        for ahead in range(2, model.horizon + 1):
            later = rows["y"].shift(-ahead * len(model.scales))
            errors.append((found[f"forecast_{ahead}"] - later)[later.notna()])
        return float(np.sqrt(np.nanmean(np.concatenate(errors) ** 2)))


def samples():
    return [Sample(path.parent) for path in sorted(DATA.glob("v*/*/rmse.json"))]


def record_model(folder, world, keywords):
    rows = pd.DataFrame(world(np.random.default_rng(0))).round(
        dict.fromkeys(("y", "a", "b", "heater"), 2)
    )
    each = len(rows) // len(STEPS)
    training, changed = each * TRAINING, each * (TRAINING + LEARNING)
    model = (
        hdcast.train(rows[:training], "y", **keywords) if keywords else hdcast.untrained(0, 20, "y")
    )
    forecaster = hdcast.Forecaster(model)
    for row in rows[training:changed].to_dict("records"):
        inputs = {each.name: row[each.name] for each in model.inputs}
        forecaster.learn_one(row["y"], inputs, time=row.get("time"), series=row.get("room"))
    sample = Sample(folder)
    folder.mkdir(parents=True)
    hdcast.save(model, sample.trained)
    hdcast.save(forecaster.model, sample.learned)
    rows[changed:].to_csv(folder / "following.csv", index=False)
    rmse = {"learned": sample.rmse(sample.learned), "trained": sample.rmse(sample.trained)}
    (folder / "rmse.json").write_text(json.dumps(rmse) + "\n")
    return sample
