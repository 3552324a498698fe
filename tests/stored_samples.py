"""The samples of what each release stored, which tests/record_samples.py made."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import hdcast

DATA = Path(__file__).with_name("data")
INSTALLED = "inputs"  # the sample that also has boards' files and a C struct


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

    def unpack(self, kind, folder):
        """Where `trained` was installed and has become `learned`: pico, server, library or pi."""
        with tarfile.open(self.folder / f"{kind}.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        return folder


def samples(name="*"):
    return [Sample(path.parent) for path in sorted(DATA.glob(f"v*/{name}/rmse.json"))]
