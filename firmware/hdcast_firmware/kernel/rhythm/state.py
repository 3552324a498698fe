"""The rhythm's constants and state.

A reading is a level, plus the usual reading in its slot of the cycle (a day, as a rule), plus the
week's remainder there, plus a deviation. The season is the cycle, or seven of them.
"""

from typing import Any, Protocol

from hdcast_firmware.kernel.frame import LIMIT, LOWEST, Frame
from hdcast_firmware.kernel.language import (
    LEVEL,
    SIZE,
    UNITLESS,
    Array,
    Field,
    Lane,
    clamp,
    ints,
    wrapped,
)

SWING_LIMIT = 1 << 21  # of all that is measured from the level
MEAN_BITS = 4  # the fraction of a moving mean
MEAN_LIMIT = SWING_LIMIT << MEAN_BITS
PACE_BITS = 8
MOVE_LIMIT = 1 << 19
SHARE_BITS = 8  # of the tables `day_shares` and `week_shares`
MOST_VISITS = 56
DOUBT_BITS = 10
DOUBT_MAX = (16 << DOUBT_BITS) - 1
SCORE_MAX = (1 << 29) - 1
CHECKS_BACK = 8  # the phase is judged by the change over this many checks
MOST_CHECKS = 1 << 10


class Rhythmic(Frame, Protocol):
    # Constants
    season: int  # slots; `cycle` counts a cycle's, and is 1 where only the level is followed
    slot_ticks: int
    beat: int  # ticks in a step: the period, or 1 for a model that takes no time
    slot_phase: int  # ticks to add to the time, so that readings fall in mid-slot
    week_slots: int  # 0 with no weekly table
    week_shift: int  # 2**week_shift slots share one weekly slot
    cycle_bits: int  # a cycle lasts about 2**cycle_bits steps
    uses_week: bool  # whether the core's deviation leaves out the weekly remainder
    # Tables
    day_shares: Array  # by visits: the share of a deviation that its slot takes, Q8
    week_shares: Array
    slots_ahead: Array  # by step of the horizon: the slots that it spans, modulo the season
    hours_ahead: Array  # modulo the cycle
    # State: see `fields`
    slots: Array
    week: Array
    search: Array
    checked: Array
    misfits: Array


def bounded(name: str, limit: int, unit: int = SIZE) -> Lane:
    return Lane(name, -limit, limit - 1, unit=unit)


def level(name: str) -> Lane:
    return Lane(name, LOWEST, LIMIT, unit=LEVEL)


def swing(value: int) -> int:
    return clamp(value, -SWING_LIMIT, SWING_LIMIT - 1)


def mean(value: int) -> int:
    return clamp(value, -MEAN_LIMIT, MEAN_LIMIT - 1)


def slot_ahead(m: Rhythmic, ahead: int) -> Any:
    return m.slots[wrapped(m.rhythm[0].hour + m.hours_ahead[ahead], m.cycle)]


def weekly_ahead(m: Rhythmic, ahead: int) -> int:
    if not m.week_slots:
        return 0
    return m.week[wrapped(m.rhythm[0].slot + m.slots_ahead[ahead], m.season) >> m.week_shift]


def has_phases(cycle: int) -> bool:
    """Over a whole number of cycles, the rhythm's change is the same in every phase."""
    return cycle > 0 and CHECKS_BACK % cycle > 0


def phases(m: Rhythmic) -> int:
    """The shifts in time that the search compares."""
    return (m.week_slots or m.cycle) if has_phases(m.cycle) else 0


def is_lost(m: Rhythmic) -> int:
    return m.search[0].is_lost if phases(m) else 0


def is_shifting(m: Rhythmic) -> int:
    """Whether a search has found the phase wrong, and is still looking. A holiday is only lost."""
    return m.search[0].is_lost & m.search[0].is_open if phases(m) else 0


def season_ticks(m: Rhythmic) -> int:
    return m.season * m.slot_ticks


def fields(m: Rhythmic) -> list[Field]:
    if not m.cycle:
        return []
    # Rescaling a lane costs code, so those that each step sets afresh declare no unit.
    held = SIZE if m.beat < m.slot_ticks else UNITLESS
    rhythm = (
        Lane("moment", 0, season_ticks(m) - 1),  # ticks into the season
        Lane("offset", 0, season_ticks(m) - 1),  # ticks by which the clock was found behind
        Lane("slot", 0, m.season - 1),
        Lane("hour", 0, m.cycle - 1),  # the slot within the cycle
        Lane("taught", 0, 1),  # whether the slot has had its reading
        Lane("steps", 0, 16 << m.cycle_bits),
        Lane(
            "gear", 0, m.cycle_bits + 2
        ),  # log2(steps): means run until they are old enough to move
        level("level"),
        bounded("drift", MEAN_LIMIT),  # the level less its mean over 16 cycles, Q4
        bounded("pace", MOVE_LIMIT << PACE_BITS),  # the mean move, Q8
        Lane("stir", 0, MOVE_LIMIT << PACE_BITS, unit=SIZE),  # the mean size of a move, Q8
        bounded("trend", MOVE_LIMIT, UNITLESS),  # the pace, if nearly all moves go one way
        bounded("behind", SWING_LIMIT),  # the last hours' moves less the pace, summed
        bounded("usually_behind", MEAN_LIMIT),  # the mean size of that, Q4
        Lane("has_stopped", 0, 1),
        Lane("has_shifted", 0, 1),  # the level was found in another phase
        bounded("usual", SWING_LIMIT, held),  # the slot as it was before its reading
        bounded("weekly", SWING_LIMIT, held),
        bounded("lately", SWING_LIMIT, held),
        bounded("deviation", SWING_LIMIT, UNITLESS),
        bounded("lasting", MEAN_LIMIT),  # the mean deviation over a cycle, Q4
        bounded("size", MEAN_LIMIT),  # its mean size over four, Q4
        bounded("total", 1 << 29),  # of the slots' usual readings, which is kept near 0
    )
    slot = [bounded("usual", SWING_LIMIT), Lane("visits", 0, MOST_VISITS)]
    if m.anchors:
        slot += [
            bounded("lately", SWING_LIMIT),  # what the last two cycles add to `usual`
            Lane("doubt", 0, DOUBT_MAX, 1 << DOUBT_BITS),  # errors here over errors anywhere, Q10
            level("top"),  # the highest and lowest readings here, slowly forgotten
            level("bottom"),
        ]
    own = [
        Field("rhythm", rhythm, "the time, the level and the deviation", 1),
        Field("slots", tuple(slot), "by slot of the cycle", m.cycle),
        Field("week", (bounded("", SWING_LIMIT),), "what the weekday adds", m.week_slots),
    ]
    if phases(m):
        search = (
            Lane("adrift", 0, 1),  # the slots were learned elsewhere, and the time is unknown
            Lane("is_open", 0, 1),  # the search takes the best shift on any evidence
            Lane("checks_left", 0, MOST_CHECKS),
            Lane("failing", 0, MOST_CHECKS),  # checks in a row at which the rhythm was no help
            Lane("is_lost", 0, 1),  # the phase is in such doubt that the slots learn nothing
            Lane("flat_total", 0, SCORE_MAX),  # what `misfits` would hold for no rhythm
            Lane("shift", 0, phases(m) - 1),  # that the search has made so far
            Lane("slots", 0, 255),
            Lane("filling", 0, CHECKS_BACK),  # checks until `checked` holds readings that far back
            bounded("misfit", MEAN_LIMIT, UNITLESS),  # of the rhythm to recent changes, Q4
            bounded("flat_misfit", MEAN_LIMIT, UNITLESS),  # of no rhythm
            Lane("usual_ratio", 0, DOUBT_MAX),  # of those two, Q10
        )
        own += [
            Field("search", search, "whether the rhythm is in phase", 1),
            Field("checked", (level(""),), "the readings at the last checks", CHECKS_BACK),
            Field("misfits", ints(0, SCORE_MAX), "by shift", phases(m)),
        ]
    return [field._replace(per_series=True) for field in own]
