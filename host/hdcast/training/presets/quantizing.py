"""From a preset in floating point to the constants, tables and state of its integer core."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdcast.training.presets.compact import Compact, CompactOptions
from hdcast.training.presets.encoders import Floats
from hdcast.training.presets.kalmanhd import KalmanHD
from hdcast.training.presets.learners import RowSumLearner
from hdcast.training.presets.options import CompactKalmanHDOptions
from hdcast.training.presets.reghd import RegHD
from hdcast_firmware.kernel import clusters, compact, kalmanhd, reghd, sinusoids
from hdcast_firmware.kernel.ratios import ONE, ONE_BITS
from hdcast_firmware.kernel.sinusoids import SINE_PEAK, TURN

Integers = NDArray[np.int64]

EXTREME_SHARE = 0.001  # of the values at each end, left out of a range as possible glitches
_STEPS_A_RADIAN = TURN / (2 * np.pi)
_LEAST_ODDS = ONE >> 8  # a model that is trusted less is skipped
_QUERY_ONE = 2 * SINE_PEAK
_ANGLE_ONE = _STEPS_A_RADIAN * (1 << sinusoids.PROJECTED_ANGLE_BITS)
_NEAR = 3  # deviations from the mean within which RegHD always learns


@dataclass(frozen=True)
class Parts:
    core: str
    constants: dict[str, Any]
    tables: dict[str, NDArray[Any]]  # 64-bit ones become 32-bit
    state: dict[tuple[str, str], Integers]  # what has been learned, by field and lane


def reghd_parts(model: RegHD, examples: Floats, targets: Floats) -> Parts:
    """`examples` are the rows of inputs that it learned from, standardised like `targets`."""
    options, encoder = model.options, model.encoder
    size_bits = (options.dimensions - 1).bit_length()
    weights = _saturated(model.models * (ONE << size_bits), reghd.WEIGHT_LIMIT)
    state = {"weights": weights.ravel()}
    if options.model == "binary":
        state["weight_bits"] = _packed_signs(weights)
        state["weight_scales"] = _rounded(np.abs(weights).mean(axis=1)) >> reghd.SCALE_BITS
    if options.models > 1:
        state |= _cluster_state(model, examples)
    return Parts(
        core="reghd",
        constants={
            "dimensions": options.dimensions,
            "models": options.models,
            "clustering": clusters.SEARCHES.index(options.clustering),
            "binary_query": options.query == "binary",
            "binary_model": options.model == "binary",
            "gain": round(options.rate * 4 * (1 << (ONE_BITS + size_bits)) / options.dimensions),
            "farthest": round(ONE * max(_NEAR, np.quantile(np.abs(targets), 1 - EXTREME_SHARE))),
            "sharpness": _sharpness(options.temperature),
        },
        tables={
            "sine": _sine(),
            "projection": _projection(2 * encoder.weights.T),
            "phases": _rounded(encoder.phases * _ANGLE_ONE),
            "baselines": _rounded(SINE_PEAK * np.sin(encoder.phases)),
            "odds": _odds(),
        },
        state={(field, ""): values for field, values in state.items()},
    )


def _cluster_state(model: RegHD, examples: Floats) -> dict[str, Integers]:
    """On the board a centre is a mean of queries, so it starts as long as a typical one."""
    trained, search = model.clusters.centres, model.clusters.search
    typical = np.linalg.norm(model.encoder(examples[:256]), axis=1).mean()
    lengths = np.maximum(np.linalg.norm(trained, axis=1, keepdims=True), 1e-9)
    one = _QUERY_ONE << clusters.CENTRE_BITS
    centres = _saturated(trained / lengths * typical * one, clusters.CENTRE_LIMIT)
    state = {} if search == "naive" else {"centres": centres.ravel()}
    if search == "cosine":
        state["centre_lengths"] = _rounded(np.linalg.norm(centres >> clusters.CENTRE_BITS, axis=1))
    else:
        state["centre_bits"] = _packed_signs(centres)
    return state


def kalmanhd_parts(model: KalmanHD) -> Parts:
    options, encoder, learner = model.options, model.encoder, model.learner
    assert isinstance(learner, RowSumLearner)
    learned = learner.weights * (1 << kalmanhd.WEIGHT_BITS)
    weight_one = 2 * _STEPS_A_RADIAN * (1 << (sinusoids.WINDOW_ANGLE_BITS - sinusoids.WINDOW_BITS))
    phases = _rounded(encoder.phases * _STEPS_A_RADIAN) % TURN
    weights = (
        _saturated(encoder.weights * (weight_one / TURN), (1 << 20) // TURN - 1) * TURN + phases
    )
    tables = {
        "sine": _sine(),
        "projection": weights.T.ravel(),
        "baselines": _rounded(SINE_PEAK * np.sin(phases / _STEPS_A_RADIAN).sum(axis=0)),
    }
    if encoder.is_plain:
        tables = {"projection": _projection(encoder.weights.T / encoder.weights.shape[0])}
    return Parts(
        core="kalmanhd",
        constants={
            "dimensions": options.dimensions,
            "window": model.window,
            "plain": encoder.is_plain,
            "stable": options.form == "stable",
            "rate": round(learner.rate * (1 << kalmanhd.RATE_BITS)),
            "memory": round(options.memory * (1 << kalmanhd.MEMORY_BITS)),
        },
        tables=tables,
        state={
            ("cells", "weight"): _saturated(learned, kalmanhd.weight_limit(options.dimensions)),
            ("cells", "row_sum"): _saturated(learner.row_sums, kalmanhd.ROW_SUM_LIMIT),
        },
    )


def compact_parts(
    model: Compact, options: CompactOptions, noisy_sources: int, series: int
) -> Parts:
    encoder, (count, dimensions) = model.encoder, model.models.shape
    memory = options.memory if isinstance(options, CompactKalmanHDOptions) else 0
    limit = round(model.limit * ONE)
    # A query's squares add up to D for signs and half of that for sines, and the usual noise
    # halves KalmanHD's step: so both divide by D / 2.
    # Series that are read together often share their errors, so they share the rate too.
    step = options.rate / series / (dimensions / 2) / (limit / ONE) * compact.HALF_WEIGHT_LIMIT
    gain = step / ONE / SINE_PEAK * (1 << compact.GAIN_BITS)
    tables: dict[str, NDArray[Any]] = {
        "projection": _projection(encoder.factors),
        "phases": (_rounded(encoder.phases * _STEPS_A_RADIAN) % TURN).astype(np.uint8),
    }
    state = {"weights": _saturated(model.models / (limit / ONE) * 2**31, 2**31).ravel()}
    if not encoder.takes_signs:
        tables["sine"] = _sine().astype(np.int8)
    if count > 1:
        tables["odds"] = _odds().astype(np.uint16)
        state["centre_bits"] = _packed_signs(_rounded(model.clusters.centres))
    return Parts(
        core="compact",
        constants={
            "dimensions": dimensions,
            "models": count,
            "clustering": clusters.NAIVE,
            "sharpness": _sharpness(model.clusters.temperature),
            "takes_signs": encoder.takes_signs,
            "noisy_sources": noisy_sources,
            "memory": round(memory * (1 << compact.MEMORY_BITS)),
            "weight_limit": limit,
            "gain": int(np.clip(round(gain), 1, compact.GAIN_MAX)),
        },
        tables=tables,
        state={(field, ""): values for field, values in state.items()},
    )


def _projection(radians: Floats) -> Integers:
    """Each row holds the factors of one sum."""
    limit = (1 << 19) // (radians.shape[1] + 1)  # keeps an angle within 32 bits
    return _saturated(radians * (_ANGLE_ONE / (1 << sinusoids.PROJECTED_BITS)), limit).ravel()


def _odds() -> Integers:
    odds = _rounded(ONE * np.exp(-np.arange(clusters.ODDS_COUNT) / clusters.ODDS_STEPS))
    return np.where(odds < _LEAST_ODDS, 0, odds)


def _sharpness(temperature: float) -> int:
    return round(clusters.ODDS_STEPS * ONE / clusters.ALIKE / temperature)


def _sine() -> Integers:
    return _rounded(SINE_PEAK * np.sin((np.arange(TURN) + 0.5) / _STEPS_A_RADIAN))


def _rounded(values: ArrayLike) -> Integers:
    return np.rint(np.asarray(values, np.float64)).astype(np.int64)


def _saturated(values: Floats, limit: int) -> Integers:
    return _rounded(np.clip(values, -limit, limit - 1))


def _packed_signs(rows: Integers) -> Integers:
    bits = np.pad(rows > 0, ((0, 0), (0, -rows.shape[1] % 32)))
    return np.packbits(bits, axis=1, bitorder="little").view("<i4").ravel().astype(np.int64)
