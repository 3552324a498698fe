"""The papers' cores for `reference.Reference`, in whole vectors, with true division and roots."""

import math

import numpy as np
from preset_models import CASES as CASES
from reference import clip, saturate
from reference_levels import reciprocal, rounded
from scipy.linalg import hadamard

from hdcast_firmware.kernel.clusters import COSINE, NAIVE


def ratio(part, whole, bits):
    return 2**bits - 1 if part >= whole else int(part) * 2**bits // int(whole)


def coarse(scaling):
    """The unit in at most twelve bits, and the factor that this leaves out."""
    factor = 2 ** max(0, int(scaling.unit).bit_length() - 12)
    return scaling.unit // factor, factor


def normalised(reading, scaling):
    unit, factor = coarse(scaling)
    offset = clip((int(reading) - scaling.origin) // factor, -8 * unit, 8 * unit - 1)
    return offset * (2**27 // unit) // 2**15


def restored(value, scaling):
    unit, factor = coarse(scaling)
    return scaling.origin + factor * rounded(saturate(value, 16) * unit, 12)


def packed(values):
    bits = np.pad(values > 0, (0, -len(values) % 32))
    return np.packbits(bits, bitorder="little").view("<i4")


def unpacked(words):
    return np.unpackbits(words.astype("<i4").view("u1"), bitorder="little").astype(np.int64)


class Preset:
    def __init__(self, frame):
        self.frame, self.c = frame, frame.c
        self.size = self.c.dimensions
        self.padded_size = 2 ** math.ceil(math.log2(self.size))

    @property
    def projection(self):
        return self.c.projection.reshape(self.size, -1)

    def inputs(self):
        return np.array([normalised(self.frame.signal(one), one) for one in self.c.sources])


class RegHD(Preset):
    def predict(self):
        self._respond()
        return restored(self.frame.s.response, self.c.target)

    def learn(self, ahead, reading):
        c, s = self.c, self.frame.s
        if c.forecasts and (s.replaced[0] or abs(normalised(reading, c.target)) > c.farthest):
            return
        if c.series_count > 1:
            self._respond()
        error = saturate(normalised(reading, c.target) - s.response[0], 16)
        shares = self._shares()
        for model in np.flatnonzero(shares):
            stride = rounded(error * shares[model], 12) * c.gain // 256
            weights = self._rows(s.weights)[model]
            weights[:] = saturate(weights + rounded(stride * self._query(), 11), 24)
            if c.binary_model:
                self._rows(s.weight_bits)[model] = packed(weights)
                size = np.sum(64 * np.abs(weights) // self.padded_size) // 4096
                scale = size * (4096 * self.padded_size // self.size) // 4096
                s.weight_scales[model] = min(scale, 2**17)
        if c.models > 1 and c.clustering != NAIVE:
            self._move_centre(s.nearest[0])

    def _respond(self):
        c, s = self.c, self.frame.s
        angles = self.projection @ (self.inputs() // 16) + c.phases
        s.encoded[:] = c.sine[angles // 2**13 % 256] - c.baselines
        if c.binary_query:
            s.signs[:] = np.where(s.encoded > 0, 64, -64)
        if (c.binary_query and c.binary_model) or (c.models > 1 and c.clustering != COSINE):
            s.encoded_bits[:] = packed(s.encoded)
        if c.models > 1:
            self._weigh_clusters()
        s.responses[:] = saturate(self._products() // 128, 17) * (self._shares() > 0)
        blend = np.sum(s.responses * self._shares() // 64)
        s.response[0] = saturate(rounded(blend, 6), 17)

    def _weigh_clusters(self):
        c, s = self.c, self.frame.s
        s.similarities[:] = self._similarities()
        s.nearest[0] = s.similarities.argmax()
        gaps = s.similarities.max() - s.similarities
        odds = c.odds[np.minimum(gaps * c.sharpness // 4096, len(c.odds) - 1)]
        s.confidences[:] = [ratio(one, odds.sum(), 12) for one in odds]

    def _similarities(self):
        s = self.frame.s
        if self.c.clustering != COSINE:
            return 1024 - self._distances(s.centre_bits) * (2**27 // self.size) // 2**16
        products = self._rows(s.centres) // 4096 @ s.encoded
        lengths = s.centre_lengths * math.isqrt(s.encoded @ s.encoded)
        sizes = np.array([ratio(*pair, 10) for pair in zip(np.abs(products), lengths, strict=True)])
        return np.where(products < 0, -sizes, sizes)

    def _distances(self, words):
        differing = self._rows(unpacked(words)) != unpacked(self.frame.s.encoded_bits)
        return np.minimum(differing.sum(axis=1), self.size)

    def _products(self):
        s = self.frame.s
        if not self.c.binary_model:
            terms = self._rows(s.weights) * self._query() // self.padded_size
            return terms.sum(axis=1) + self.size // 2
        if self.c.binary_query:
            totals = 64 * (self.size - 2 * self._distances(s.weight_bits))
        else:
            totals = (2 * self._rows(unpacked(s.weight_bits))[:, : self.size] - 1) @ s.encoded
        return 64 * totals // self.padded_size * s.weight_scales

    def _move_centre(self, model):
        s = self.frame.s
        centre, pull = self._rows(s.centres)[model], (1024 - s.similarities[model]) // 4
        centre[:] = saturate(centre + (4096 * s.encoded - centre) * pull // 2**18, 20)
        if self.c.clustering == COSINE:
            s.centre_lengths[model] = math.isqrt(np.sum((centre // 4096) ** 2))
        else:
            self._rows(s.centre_bits)[model] = packed(centre)

    def _query(self):
        return self.frame.s.signs if self.c.binary_query else self.frame.s.encoded

    def _shares(self):
        return self.frame.s.confidences if self.c.models > 1 else np.array([4096])

    def _rows(self, array):
        return array.reshape(self.c.models, -1)


class KalmanHD(Preset):
    def predict(self):
        c, s = self.c, self.frame.s
        inputs = saturate(self.inputs() // 8, 12)
        window = inputs[: c.window]
        mean = rounded(window.sum() * (2**16 // c.window), 16)
        s.window_variance[0] = min(
            np.sum((window - mean) ** 2 // 4) // max(c.window - 1, 1), 2**20 - 1
        )
        if c.plain:
            s.query[:] = packed(self.projection @ inputs)
        else:
            sines = c.sine[(self.projection * inputs // 2**20 + self.projection) % 256]
            s.query[:] = packed(sines.sum(axis=1) - c.baselines)
        self._respond()
        return restored(s.response, c.target)

    def learn(self, ahead, reading):
        c, s = self.c, self.frame.s
        if c.series_count > 1:
            self._respond()
        s.variance[:] = (c.memory * s.variance + (1024 - c.memory) * s.window_variance) // 1024
        error = saturate(normalised(reading, c.target) - s.response[0], 15)
        is_close = abs(error) / 4096 <= 0.1 and 0 <= s.response[0] <= 4096
        if is_close or s.variance[0] / 2**16 < 0.001:
            return
        weights, row_sums = s.cells.weight, s.cells.row_sum
        direction = np.where(self._query() * row_sums > 0, 1, -1)
        total = direction.sum()
        divisor = 256 * (abs(total) if c.stable else total) + s.variance[0] // 16 * self.size // 16
        gain = ratio(c.rate, 16 * min(abs(divisor), 2**26 - 1), 16)
        if c.stable:
            gain = min(gain, 2**24 // self.size)
        moves = np.sign(divisor) * direction
        steps = moves * rounded(error * gain, 12) * (row_sums > 0 if c.stable else 1)
        limit = 2**30 // max(self.padded_size, 16)
        weights[:] = clip(weights + steps, -limit, limit - 1)
        row_sums[:] = saturate(row_sums + moves * total, 30)

    def _query(self):
        return 2 * unpacked(self.frame.s.query)[: self.size] - 1

    def _respond(self):
        self.frame.s.response[0] = rounded(self._query() @ self.frame.s.cells.weight, 12)


class Compact(RegHD):
    def predict(self):
        return super().predict() + self._base()

    def learn(self, ahead, reading):
        c, s = self.c, self.frame.s
        if s.replaced[0]:
            return
        if c.series_count > 1:
            self._respond()
        change = normalised(saturate(reading - self._base(), 30), c.target)
        error = saturate(change - s.response[0], 15)
        if c.noisy_sources:
            s.noise[:] = (c.memory * s.noise + (1024 - c.memory) * s.window_noise) // 1024
            error = error * reciprocal(4 * (4096 + s.noise[0])) // 2**14
        strides = saturate(rounded(error * self._shares(), 12) * c.gain // 16, 24)
        weights, trusted = self._rows(s.weights), self._shares() > 0
        weights[trusted] = 2 * saturate(weights // 2 + np.outer(strides, s.encoded), 31)[trusted]

    def _base(self):
        return self.frame.past(0) if self.c.forecasts else 0

    def _respond(self):
        c, s, inputs = self.c, self.frame.s, self.inputs() // 16
        if c.noisy_sources:
            squares = np.sum(inputs[: c.noisy_sources] ** 2)
            s.window_noise[0] = squares // 256 * (4096 // c.noisy_sources) // 256
        factors = c.projection.reshape(self.size // 32, -1)
        mixing = hadamard(32)[np.arange(factors.shape[1]) % 32]
        angles = (
            factors * np.resize(inputs, factors.shape[1]) @ mixing
        ).ravel() // 2**13 + c.phases
        s.encoded[:] = np.where(angles < 128, 64, -64) if c.takes_signs else c.sine[angles % 256]
        if c.models > 1:
            s.encoded_bits[:] = packed(s.encoded)
            self._weigh_clusters()
        products = rounded(self._rows(s.weights) // 2**20 @ s.encoded, 10)
        products = saturate(rounded(products * c.weight_limit, 7), 16)
        s.response[0] = saturate(rounded(np.sum(products * self._shares() // 64), 6), 16)


CORES = {"reghd": RegHD, "kalmanhd": KalmanHD, "compact": Compact}
