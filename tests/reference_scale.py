"""The moving inner scale and the bounds of `reference.Reference`."""

import numpy as np

from hdcast_firmware.kernel.frame import LIMIT, LOWEST
from hdcast_firmware.kernel.language import LEVEL


def saturate(value, bits):
    """To a signed number of `bits` bits."""
    return np.minimum(np.maximum(value, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)


class InnerScale:
    def __init__(self, c, s, layout):
        self.c, self.s, self.layout = c, s, layout

    def size(self, distance):
        zoom_in, zoom_out = self.s.zoom_in[0], self.s.zoom_out[0]
        distance = saturate(distance, 24) * 2**zoom_in if zoom_in else distance
        return saturate(distance // 2**zoom_out, 30)

    def inner(self, outer):
        return self.size(outer - self.s.origin[0])

    def outer_size(self, inner):
        zoom_in, zoom_out = self.s.zoom_in[0], self.s.zoom_out[0]
        for bits in (zoom_out // 2, zoom_out - zoom_out // 2) if zoom_out else ():
            inner = saturate(inner, 24) * 2**bits
        return (inner + 2**zoom_in // 2) // 2**zoom_in

    def output(self, inner):
        s = self.s
        if not self.c.forecasts:
            return saturate(inner, 30)
        return np.maximum(np.minimum(self.outer_size(inner) + s.origin, s.ceiling), s.floor)

    def yield_bounds(self, reading):
        s = self.s
        floor, ceiling = self.c.trained_bounds.reshape(-1, 2)[s.selected[0]]
        if reading < s.floor[0]:
            s.floor[0] = max(reading - 3 * np.clip(floor - reading, 0, 2**28 - 1), LOWEST)
        if reading > s.ceiling[0]:
            s.ceiling[0] = min(reading + 3 * np.clip(reading - ceiling, 0, 2**28 - 1), LIMIT)

    def follow(self, reading, move):
        s = self.s
        zoom = self._vote(self.size(move)) if move else 0
        is_nearer_home = abs(reading) < abs(reading - s.origin[0])
        if zoom or is_nearer_home or saturate(s.newest[0], 23) != s.newest[0]:
            origin = 0 if abs(self.size(reading)) < 2**21 else reading
            moved, total = self.inner(origin), s.zoom_in[0] - s.zoom_out[0] + zoom
            s.origin[0], s.zoom_in[0], s.zoom_out[0] = origin, *np.clip([total, -total], 0, [7, 14])
            self._rescale(moved, 2.0**zoom)

    def _vote(self, move):
        c, s = self.c, self.s
        usual, strain, zoom = c.usual_move[s.selected[0]], int(s.strain[0]), 0
        small, large = {
            -1: (usual // 2 + usual // 4, 2 * usual),
            0: (usual // 16, 8 * usual),
            1: (usual // 2, 2 * usual - usual // 2),
        }[np.sign(s.zoom_in[0] - s.zoom_out[0] - c.home_zoom[s.selected[0]])]
        if move > large:
            strain = max(strain, 0) + 64
            if strain >= 512:
                strain, zoom = 480, -int(s.zoom_out[0] < 14)
        elif strain <= 0 and move >= small:
            strain = min(strain + 64, 0)
        else:
            strain -= 1
            if -strain >= min(c.least_wait + s.readings_taken[0] // 4, c.most_wait):
                strain, zoom = strain - strain // 4, int(s.zoom_in[0] < 7)
        s.strain[0] = saturate(strain, 21)
        return zoom

    def _rescale(self, moved, factor):
        for name, placed in self.layout.items():
            field = placed.field
            for lane in field.lanes if field.per_series or self.c.series_count == 1 else ():
                if lane.unit:
                    words = getattr(self.s, name)
                    words = (getattr(words, lane.name) if lane.name else words)[: field.measured]
                    exact = (
                        (words - moved) * factor
                        if lane.unit == LEVEL
                        else words * factor**lane.unit
                    )
                    words[:] = np.clip(np.floor(exact), lane.low, lane.high)
