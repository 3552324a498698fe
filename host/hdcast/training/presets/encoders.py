"""Encoders in floating point: rows of inputs to hypervectors.

The published ones rest on cos(z + b)·sin(z) = (sin(2z + b) - sin(b)) / 2: one sine a term.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard

from hdcast_firmware.kernel.hadamard import BLOCK, factor_count

Floats = NDArray[np.floating]

_TERMS_IN_CACHE = 1 << 16


def bipolar(values: Floats) -> NDArray[np.float32]:
    """+1 where a value is positive, -1 elsewhere."""
    return (values > 0).astype(np.float32) * 2 - 1


class ProjectionEncoder:
    """RegHD's encoder: h = cos(x·B + b)·sin(x·B), for standardised inputs x."""

    def __init__(self, inputs: int, dimensions: int, bandwidth: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        spread = bandwidth / np.sqrt(inputs)
        self.weights = random.normal(0, spread, (inputs, dimensions)).astype(np.float32)
        self.phases = random.uniform(0, 2 * np.pi, dimensions).astype(np.float32)

    def __call__(self, rows: Floats) -> Floats:
        """Hypervectors in the precision of the rows."""
        encoded = 2 * rows @ self.weights
        encoded += self.phases
        np.sin(encoded, out=encoded)
        encoded -= np.sin(self.phases)
        encoded *= 0.5
        return encoded


class WindowEncoder:
    """KalmanHD's encoder: h = sign Σ cos(xW + b)·sin(xW) over a window x scaled to [0, 1].

    The plain one is h = sign Σ xW.
    """

    def __init__(self, inputs: int, dimensions: int, seed: int, is_plain: bool = False) -> None:
        self.is_plain = is_plain
        random = np.random.default_rng(seed)
        self.weights = random.normal(0, 1, (inputs, dimensions)).astype(np.float32)
        self.phases = random.uniform(0, 2 * np.pi, (inputs, dimensions)).astype(np.float32)

    def __call__(self, rows: Floats) -> NDArray[np.float32]:
        if self.is_plain:
            return bipolar(rows @ self.weights)
        doubled = (2 * rows).astype(np.float32)
        sums = np.empty((len(rows), self.weights.shape[1]), np.float32)
        ones = np.ones(len(self.weights), np.float32)
        chunk = max(1, _TERMS_IN_CACHE // self.weights.size)
        for start in range(0, len(rows), chunk):
            terms = doubled[start : start + chunk, :, None] * self.weights
            terms += self.phases
            np.matmul(ones, np.sin(terms, out=terms), out=sums[start : start + chunk])
        sums -= ones @ np.sin(self.phases)
        return bipolar(sums)


class HadamardEncoder:
    """The compact forms' encoder: h = sin(x·B + b), or the sign of π - x·B - b.

    B is normal, with a deviation of `spreads` for each input, and has the blocks that
    `kernel.hadamard` computes. The dimensions are rounded up to whole blocks.
    """

    def __init__(self, spreads: Floats, dimensions: int, takes_signs: bool, seed: int) -> None:
        random, blocks = np.random.default_rng(seed), -(-dimensions // BLOCK)
        places = np.arange(factor_count(len(spreads)))
        sources = places % len(spreads)
        self.takes_signs = takes_signs
        self.factors = random.normal(0, 1, (blocks, len(places))) * spreads[sources]
        self.factors /= np.sqrt(len(places) // len(spreads))
        self.phases = random.uniform(0, 2 * np.pi, blocks * BLOCK).astype(np.float32)
        self.weights = np.zeros((len(spreads), blocks * BLOCK), np.float32)
        mixed = self.factors.T[:, :, None] * hadamard(BLOCK)[places % BLOCK, None]
        np.add.at(self.weights, sources, mixed.reshape(len(places), -1))

    def __call__(self, rows: Floats) -> NDArray[np.float32]:
        angles = rows.astype(np.float32) @ self.weights + self.phases
        return bipolar(np.pi - angles) if self.takes_signs else np.sin(angles)
