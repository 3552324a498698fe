"""Sensor noise for robustness tests: Gaussian, Poisson spikes and blocks of lost readings."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdcast.errors import HdcastError

BLOCK = 5  # readings lost together
_LARGEST = {"gaussian": 1000.0, "poisson": 1000.0, "missing": 1.0}


def parse_noise(spec: str) -> tuple[str, float]:
    """Split a spec such as "gaussian:0.1" into its kind and amount."""
    name, _, number = spec.partition(":")
    kind = name.strip().lower()
    if kind not in _LARGEST:
        raise HdcastError(
            f"unknown noise {spec!r}; use gaussian:SIGMA, poisson:LAMBDA or missing:Q"
        )
    try:
        amount = float(number)
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= _LARGEST[kind]:
        raise HdcastError(
            f"noise {spec!r} needs an amount from 0 to {_LARGEST[kind]:g}, as in {kind}:0.2"
        )
    return kind, amount


def add_noise(values: ArrayLike, spec: str, seed: int = 0) -> NDArray[np.float64]:
    """Return a noisy copy of one series, or of an array with a row a step and a column a series.

    Amounts are relative to each series' range: gaussian:SIGMA adds SIGMA ranges of normal noise,
    poisson:LAMBDA adds a Poisson count of whole ranges, and missing:Q sets each block of five
    readings to the series' minimum with probability Q. NaN stays NaN.
    """
    kind, amount = parse_noise(spec)
    if seed < 0:
        raise HdcastError(f"the seed of the noise is {seed}; use 0 or more")
    try:
        clean = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise HdcastError("noise needs numbers; pass a series or a table of them") from error
    if clean.ndim not in (1, 2):
        raise HdcastError(
            f"noise got {clean.ndim} axes; pass one series, or a table with a column a series"
        )
    finite = np.isfinite(clean)
    low = clean.min(axis=0, where=finite, initial=np.inf)
    span = np.maximum(clean.max(axis=0, where=finite, initial=-np.inf) - low, 0)
    random = np.random.default_rng(seed)
    if kind == "gaussian":
        return clean + span * random.normal(0, amount, clean.shape)
    if kind == "poisson":
        return clean + span * random.poisson(amount, clean.shape)
    lost = random.random((-(-len(clean) // BLOCK), *clean.shape[1:])) < amount
    return np.where(np.repeat(lost, BLOCK, axis=0)[: len(clean)] & finite, low, clean)
