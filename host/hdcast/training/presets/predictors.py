"""Predictors in floating point: hypervectors to forecasts."""

import numpy as np
from numpy.typing import NDArray

from hdcast.training.presets.encoders import Floats, bipolar


class Clusters:
    """RegHD's cluster hypervectors, which say how far each of k models is trusted for a query.

    The search is "cosine" on the full vectors, "hamming" on binary copies of them, or "naive":
    binary vectors with no full copy behind them.
    """

    def __init__(self, seeds: Floats, search: str, temperature: float) -> None:
        self.centres = bipolar(seeds)
        self.search = search
        self.temperature = temperature

    def similarities(self, encoded: Floats) -> Floats:
        """Cosines between each query and each centre; on ±1 vectors, 1 - 2·Hamming distance / D."""
        if self.search != "cosine":
            agreement = bipolar(encoded) @ bipolar(self.centres).T
            return agreement.astype(encoded.dtype) / encoded.shape[1]
        lengths = np.outer(_lengths(encoded), _lengths(self.centres))
        return encoded @ self.centres.T / np.maximum(lengths, 1e-12)

    def confidences(self, similarities: Floats) -> Floats:
        """The softmax of each row."""
        odds = np.exp((similarities - similarities.max(axis=1, keepdims=True)) / self.temperature)
        odds[odds < 1e-6] = 0  # denormal products would slow every later step
        return odds / odds.sum(axis=1, keepdims=True)

    def absorb(self, encoded: Floats, similarities: Floats) -> None:
        """Move the nearest centre towards each query, the less the more alike they already are."""
        rows, nearest = np.arange(len(encoded)), similarities.argmax(axis=1)
        pull = np.zeros_like(similarities)
        pull[rows, nearest] = 1 - similarities[rows, nearest]
        self.centres += pull.T @ encoded
        if self.search == "naive":
            self.centres = bipolar(self.centres)


def binary_copy(models: Floats) -> NDArray[np.float32]:
    """Each model's signs, times the one scale that keeps them closest to it."""
    return bipolar(models) * np.abs(models).mean(axis=1, keepdims=True)


def blend(queries: Floats, models: Floats, confidences: Floats) -> Floats:
    """The models' dot products with each query, weighted by confidence."""
    return np.einsum("nk,nk->n", queries @ models.T, confidences)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("nd,nd->n", vectors, vectors))
