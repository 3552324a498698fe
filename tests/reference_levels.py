"""The default core for `reference.Reference`: linear term, level encoder and Kalman filter."""

import numpy as np
from reference import clip, saturate, squares_saved

from hdcast_firmware.kernel.frame import SCORE_MAX
from hdcast_firmware.kernel.language import BIT_HASH
from hdcast_firmware.kernel.levels import VARIANCE_MAX

SLOT_OF_BIT = (BIT_HASH << np.arange(32)) % 2**32 // 2**27


def rounded(value, bits):
    """Divided by 2**bits; ties round up."""
    return (2 * value + 2**bits) // 2 ** (bits + 1)


def reciprocal(value):
    value = int(clip(value, 2**14, 2**30 - 1))
    exponent = value.bit_length() - 15
    fraction = value // 2**exponent - 2**14
    slope = 13240 - fraction * 5296 // 2**14
    return (16219 - slope * fraction // 2**14) // 2**exponent


class Levels:
    def __init__(self, frame):
        self.frame, self.c = frame, frame.c
        c = frame.c
        self.low, self.high, self.shift = (
            np.array([getattr(term, name) for term in c.terms], np.int64)
            for name in ("low", "high", "shift")
        )
        self.finer = 2 ** max(2, int(np.ceil(np.log2(max(c.words, 1)))) - 4)

    def _own(self, table, inner=1):
        """The series' part of a table in which the sets take turns, `inner` entries at a time."""
        sets = self.c.weight_sets
        turn = np.arange(len(table)) // max(inner, 1) % sets
        return table[turn == self.frame.s.selected[0] % sets]

    def predict(self):
        frame, c, s = self.frame, self.c, self.frame.s
        usual_moves = 0
        if c.follows_rhythm:
            shares = self._own(c.rhythm_weights)
            usual_moves = rounded(frame.usual_moves(np.arange(c.near)) * shares, 8)
        frame.made(s.queries, 0)[:] = self._encode()
        signals = np.array([frame.signal(term) for term in c.terms], np.int64)
        values = clip(signals, self.low, self.high)
        frame.made(s.features, 0)[:] = values // 2**self.shift
        linear = rounded(values @ self._term_weights(), c.term_bits)
        bits = self._by_horizon(self._own(c.bit_weights))[:, self._active(0)].sum(axis=1)
        bits = rounded(bits * c.bit_unit, 6)
        trained, corrections = frame.made(s.sums.trained, 0), frame.made(s.sums.correction, 0)
        trained[:] = saturate(linear + bits + usual_moves, 26)
        corrections[:] = [self._weigh(ahead, 0) for ahead in range(c.near)]
        if c.anchors and c.has_hints:
            self._hint()
        return (s.newest[0] if c.forecasts else 0) + trained + corrections * (s.merits.lead > 0)

    def learn(self, ahead, reading):
        frame, c, s = self.frame, self.c, self.frame.s
        trained_error = reading - self._base(ahead) - frame.made(s.sums.trained, ahead)[ahead]
        error = trained_error - frame.made(s.sums.correction, ahead)[ahead]
        start_variance, steady_noise, drift_noise = c.learner.reshape(3, -1)[:, ahead]
        margin = frame.margin(ahead)
        gained = rounded(squares_saved(error, trained_error), c.pooled_bits)
        lead = min(s.merits.lead[ahead] + gained, margin)
        if lead < -margin:
            s.merits.lead[ahead] = s.merits.benefit[ahead] = 0
            for cells in (s.term_cells, s.bit_cells):
                self._by_horizon(cells.weight)[ahead] = 0
                self._by_horizon(cells.variance)[ahead] = start_variance
            return
        s.merits.lead[ahead] = clip(lead, -SCORE_MAX, SCORE_MAX)
        saved = saturate(abs(trained_error) - abs(error), 20)
        unit, benefit = min(2**c.pooled_bits, 32), s.merits.benefit[ahead]
        benefit += rounded((16 * unit * saved - benefit) // 64, c.pooled_bits)
        s.merits.benefit[ahead] = clip(benefit, -(2**24) * unit, 2**24 * unit - 1)
        spread = (c.usual_spread if c.pooled_bits else s.tracks.spread)[ahead]
        noise = drift_noise if benefit // unit > spread // 8 else steady_noise
        if c.near > 1 or c.series_count > 1:
            error = trained_error - self._weigh(ahead, ahead)
        bound = 8 * (frame.usual_error(ahead) + 1)
        self._filter(ahead, saturate(clip(error, -bound, bound), 16), noise)

    def _term_weights(self):
        c = self.c
        weights = self._own(c.term_weights, c.term_copies)
        first, *spare = weights.reshape(len(c.terms), -1, c.term_copies).transpose(2, 0, 1)
        if not spare:
            return first
        return np.where(np.bitwise_xor.reduce(first) == self._own(c.term_checks), first, spare[0])

    def _filter(self, ahead, error, noise):
        s = self.frame.s
        features, active = self.frame.made(s.features, ahead), self._active(ahead)
        term_pulls = features * self._by_horizon(s.term_cells.variance)[ahead] // 2**14
        bit_pulls = self._by_horizon(s.bit_cells.variance)[ahead, active] // 2**8
        inverse = reciprocal(2**14 + rounded(term_pulls @ features, 8) + s.bit_variance[0] // 64)
        stride = rounded(error * inverse, 14 + self.c.pooled_bits)
        for cells, which, pulls, own_stride in (
            (s.term_cells, slice(None), term_pulls, stride),
            (s.bit_cells, active, bit_pulls, saturate(stride * self.finer, 18)),
        ):
            weights = self._by_horizon(cells.weight)[ahead]
            variances = self._by_horizon(cells.variance)[ahead]
            weights[which] = 2 * saturate(weights[which] // 2 + pulls * own_stride, 31)
            explained = pulls * inverse // 2**14 * pulls // 2**8
            variances[which] = clip(variances[which] + noise - explained, 0, VARIANCE_MAX)

    def _hint(self):
        c, s = self.c, self.frame.s
        far_terms, far_bits = (
            self._own(table, count).reshape(c.anchors - 1, count)
            for table, count in (
                (c.far_term_weights, len(c.terms)),
                (c.far_bit_weights, 32 * c.words),
            )
        )
        linear = far_terms @ self.frame.made(s.features, 0) // 2**c.far_bits
        bits = far_bits[:, self._active(0)].sum(axis=1) * c.far_unit // 64
        s.hints[1:] = saturate(linear + bits, 22)

    def _encode(self):
        frame, c, s = self.frame, self.c, self.frame.s
        for channel in c.channels:
            thresholds = c.thresholds[channel.thresholds_at :][: 2**channel.depth - 1]
            frame.push(s.levels, channel, np.sum(thresholds <= frame.signal(channel)))
        query = np.full(c.words, -1, np.int64)
        for binding in c.bindings:
            level = s.levels[frame.at(c.channels[binding.channel], binding.lag)]
            row = self._own(c.rows)[binding.rows_at + level]
            query[list(binding.words)] &= c.masks[row : row + len(binding.words)]
        return query.astype(np.int32)

    def _active(self, lag):
        """The dimensions that were set `lag` steps ago."""
        query = self.frame.made(self.frame.s.queries, lag).astype("<i4")
        word, bit = np.divmod(
            np.flatnonzero(np.unpackbits(query.view("u1"), bitorder="little")), 32
        )
        return 32 * word + SLOT_OF_BIT[bit]

    def _weigh(self, ahead, lag):
        s, active = self.frame.s, self._active(lag)
        whole_weights = self._by_horizon(s.term_cells.weight)[ahead] // 2**17
        terms = self.frame.made(s.features, lag) * whole_weights
        bits = self._by_horizon(s.bit_cells.weight)[ahead, active] // (2**11 * self.finer)
        s.correction[0] = rounded(terms.sum() + bits.sum(), 6)
        s.bit_variance[0] = (self._by_horizon(s.bit_cells.variance)[ahead, active] // 16).sum()
        return s.correction[0]

    def _base(self, lag):
        return self.frame.past(lag) if self.c.forecasts else 0

    def _by_horizon(self, array):
        return array.reshape(self.c.near, len(array) // self.c.near)
