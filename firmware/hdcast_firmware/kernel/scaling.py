"""The inner scale, which follows the signal in level and in size.

    inner = (outer - origin) * 2**(zoom_in - zoom_out)

Trained tables hold inner values, so they grow and shrink with the signal. In the state, a lane
that declares a unit keeps its outer meaning when the scale moves. Regression has one scale.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from hdcast_firmware.kernel.frame import (
    LIMIT,
    LOWEST,
    MOST_ZOOM_IN,
    MOST_ZOOM_OUT,
    STRAIN_LIMIT,
    Frame,
    Measured,
)
from hdcast_firmware.kernel.language import (
    LEVEL,
    Field,
    Lane,
    clamp,
    larger,
    magnitude,
    smaller,
)

REACH = 1 << 22  # inner readings stay within this of 0
SHIFTABLE = 1 << 23  # a value within this survives a shift by MOST_ZOOM_IN
LEAP_BITS = 5  # a leap is this many bits above the usual move, and above LEAST_LEAP
LEAST_LEAP = 1 << 18
USUAL_MOVE_MAX = 1 << 16
VOTE = 64  # the scale is right where 1 move in this many is above the usual one
PATIENT_VOTES = 8 * VOTE

OutputScale = tuple[int, ...]
ZOOM_OUT, ZOOM_IN, HALF, ORIGIN, FLOOR, CEILING = range(6)


def zoom_wait(period_ms: int | None) -> int:
    """Small moves before a trained model zooms in: enough to outlast a long weekend."""
    return clamp(4 * 86_400_000 // period_ms, 256, STRAIN_LIMIT // 2) if period_ms else 2048


def measured_lanes(fields: Sequence[Field], series_count: int) -> Iterator[Any]:
    """A field that several series share is in the inner units of all, and stays as it is."""
    for field in fields:
        count = field.size if field.measured is None else field.measured
        for lane in field.lanes:
            if lane.unit and count != 0 and (field.per_series or series_count == 1):
                yield SimpleNamespace(field=field.name, lane=lane, count=count or 0)


def inner_size(m: Frame, distance: int) -> int:
    """An outer distance of either sign, as an inner one."""
    zoom_in = m.zoom_in
    if zoom_in:
        distance = clamp(distance, -SHIFTABLE, SHIFTABLE - 1) << zoom_in
    return clamp(distance >> m.zoom_out, LOWEST, LIMIT)


def to_inner(m: Frame, reading: int) -> int:
    return inner_size(m, reading - m.origin)


def output_scale(m: Frame) -> OutputScale:
    """What `to_output` needs, in locals: call this once, before a loop."""
    if not m.forecasts:
        return 0, 0, 0, 0, LOWEST, LIMIT
    zoom_out = m.zoom_out
    zoom_in = m.zoom_in
    half = 1 << zoom_in >> 1
    origin = m.origin
    floor = m.floor
    ceiling = m.ceiling
    return zoom_out, zoom_in, half, origin, floor, ceiling


def to_output(scale: OutputScale, value: int) -> int:
    """An inner value within 2**30 as a word of the frame, between the floor and the ceiling."""
    outer = outer_size(scale, value) + scale[ORIGIN]
    return larger(smaller(outer, scale[CEILING]), scale[FLOOR])


def outer_size(scale: OutputScale, value: int) -> int:
    if scale[ZOOM_OUT]:
        # In two halves, so that the proof can see that it fits.
        value = clamp(value, -SHIFTABLE, SHIFTABLE - 1) << (scale[ZOOM_OUT] >> 1)
        value = clamp(value, -SHIFTABLE, SHIFTABLE - 1) << (scale[ZOOM_OUT] + 1 >> 1)
    return value + scale[HALF] >> scale[ZOOM_IN]


def rounding(m: Frame) -> int:
    """The coarser of the two scales' steps, as an inner size."""
    return 1 << m.zoom_in if m.forecasts else 1


def leap_size(m: Frame) -> int:
    return larger(m.usual_move[m.selected] << LEAP_BITS, LEAST_LEAP)


def leap(m: Frame, expected: int) -> None:
    """Move the origin so that `m.reading` is the expected one. All that was learned goes along."""
    scale = output_scale(m)
    distance = outer_size(scale, expected)
    m.origin = clamp(clamp(m.reading, LOWEST, LIMIT) - distance, LOWEST, LIMIT)


def follow(m: Frame, reading: int, move: int) -> None:
    """After a true outer reading, `move` from the last, keep inner values at a good size."""
    zoom = 0
    if move:
        zoom = vote(m, inner_size(m, move))
    is_due = zoom
    origin = m.origin
    if origin:
        distance = magnitude(reading - origin)
        if magnitude(reading) < distance:
            is_due = 1  # back where it was trained
    newest = m.newest
    if is_due or newest >= REACH or newest < -REACH:
        rescale(m, reading, zoom)


def vote(m: Frame, move: int) -> int:
    """1 to zoom in, -1 to zoom out, or 0. The trained scale is hard to leave, easy to regain."""
    usual = m.usual_move[m.selected]
    large = usual << 3  # 8 times
    small = usual >> 4  # a sixteenth
    away = m.zoom_in - m.zoom_out - m.home_zoom[m.selected]
    if away:
        large = usual << 1  # twice
        small = usual >> 1  # half
        if away < 0:
            small += usual >> 2  # three quarters
        else:
            large -= usual >> 1  # one and a half times
    strain = m.strain
    zoom = 0
    if move > large:
        strain = larger(strain, 0) + VOTE
        if strain >= PATIENT_VOTES:
            strain = PATIENT_VOTES - VOTE // 2
            if m.zoom_out < MOST_ZOOM_OUT:
                zoom = -1
    elif strain > 0:
        strain -= 1
    elif move >= small:
        strain = smaller(strain + VOTE, 0)
    else:
        strain -= 1
        # The wait grows by a quarter of the readings so far.
        if -strain >= smaller(m.least_wait + (m.readings_taken >> 2), m.most_wait):
            strain -= strain >> 2  # the next zoom waits a quarter as long
            if m.zoom_in < MOST_ZOOM_IN:
                zoom = 1
    m.strain = clamp(strain, -STRAIN_LIMIT, STRAIN_LIMIT - 1)
    return zoom


def rescale(m: Frame, reading: int, zoom: int) -> None:
    """Zoom by a bit, and put the origin at 0 if the reading is near enough, or else at it."""
    origin = reading
    size = inner_size(m, reading)
    if magnitude(size) < REACH // 2:
        origin = 0
    moved = to_inner(m, origin)
    m.origin = origin
    total = m.zoom_in - m.zoom_out + zoom
    m.zoom_in = clamp(total, 0, MOST_ZOOM_IN)
    m.zoom_out = clamp(-total, 0, MOST_ZOOM_OUT)
    finer = clamp(zoom, 0, 1)
    coarser = clamp(-zoom, 0, 1)
    for measured in m.measured:
        rescale_lane(m, measured, moved, finer, coarser)


def rescale_lane(m: Frame, measured: Measured, moved: int, finer: int, coarser: int) -> None:
    lane = measured.lane
    if not measured.count:
        value = rescaled(getattr(m, measured.field), lane, moved, finer, coarser)
        setattr(m, measured.field, value)
    else:
        values = getattr(m, measured.field)
        for index in range(measured.count):
            if lane.name:
                value = rescaled(getattr(values[index], lane.name), lane, moved, finer, coarser)
                setattr(values[index], lane.name, value)
            else:
                values[index] = rescaled(values[index], lane, moved, finer, coarser)


def rescaled(value: int, lane: Lane, moved: int, finer: int, coarser: int) -> int:
    """A lane with a unit must lie within LOWEST..LIMIT."""
    if lane.unit == LEVEL:
        return clamp(value - moved << finer >> coarser, lane.low, lane.high)
    return clamp(value << finer * lane.unit >> coarser * lane.unit, lane.low, lane.high)


def yield_bounds(m: Frame, reading: int) -> None:
    """A bound that a true reading has passed moves four times as far from where the log had it."""
    if reading < m.floor:
        passed = clamp(m.trained_bounds[2 * m.selected] - reading, 0, (1 << 28) - 1)
        m.floor = clamp(reading - 3 * passed, LOWEST, LIMIT)
    if reading > m.ceiling:
        passed = clamp(reading - m.trained_bounds[2 * m.selected + 1], 0, (1 << 28) - 1)
        m.ceiling = clamp(reading + 3 * passed, LOWEST, LIMIT)
