"""Brings a stored model up to today's kernel, as data. A change to the kernel adds its lines here.

A step edits `old.constants`, `old.tables`, `old.state` and `old.header`; see `Stored`. Afterwards
the state is copied by name, and a lane that no step has set takes its initial value.

    old.rename("tracks.width", "tracks.above")
    old.drop("scratch")
    old.constants["new"] = 0
    old.tables["new"] = np.zeros(old.constants["near"], np.int32)
    old.state["tracks.below"] = old.state["tracks.above"] >> 1

Only the state may be derived from the state: learning must not change a model's identity.
"""

from collections.abc import Callable

import numpy as np

from hdcast.model.codes import code_table, numeric_codes
from hdcast.model.rhythm import Rhythm, cycle_bits
from hdcast.model.stored import Stored
from hdcast_codegen.description import Scale
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from hdcast_firmware.kernel.levels import finer_bits
from hdcast_firmware.kernel.rhythm.state import (
    CHECKS_BACK,
    DOUBT_BITS,
    MEAN_LIMIT,
    MOST_VISITS,
    PACE_BITS,
    SWING_LIMIT,
    has_phases,
)
from hdcast_firmware.kernel.scaling import zoom_wait


def _frame_from_1(old: Stored) -> None:
    old.constants["near"] = old.constants["horizon"]
    old.rename("bridging", "rolling_gain")
    old.rename("usual_stake", "usual_margin")
    for name in ("rolling_gain", "tracks.trust"):
        old.state[name] = old.state[name].clip(-frame.SCORE_MAX, frame.SCORE_MAX)
    _clock_from_1(old)
    _guard_from_1(old)
    _scale_from_1(old)
    old.constants.update(anchors=0, cycle=0, follows_clock=False)


def _clock_from_1(old: Stored) -> None:
    constants, prediction = old.constants, old.state.pop("last_prediction")
    period, earliness = constants["period"], constants["earliness"]
    pace = period if earliness >= period // 2 else max(2 * earliness, 1)
    constants.update(pace=pace, most_repeats=8, averages=False)
    if constants["forecasts"] and constants["ticks_per_second"]:
        old.state["stamp"] = old.state["clock"]
        width = (old.state["tracks.width"][:, :1] >> frame.WIDTH_BITS) + 1
        outputs = (prediction + width * [0, -1, 1]).clip(frame.LOWEST, frame.LIMIT)
        old.state["last_outputs"] = np.where(prediction == frame.MISSING, prediction, outputs)


def _guard_from_1(old: Stored) -> None:
    guard = old.tables["guard"]
    patience = min(guard[frame.PATIENCE], frame.MOST_PATIENCE)
    old.tables["guard"] = np.array([*guard[: frame.PATIENCE], *[patience] * 3], guard.dtype)
    codes = numeric_codes(old.header["reading"].get("missing", ()))
    scales: list[Scale | None] = [Scale(**scale) for scale in old.header["scales"]]
    scales += [None if i["categories"] else Scale(**i["scale"]) for i in old.header["inputs"]]
    old.constants["code_count"] = len(codes)
    old.tables["codes"] = code_table(codes, scales)
    if not old.constants["forecasts"]:
        old.drop("refused")


def _scale_from_1(old: Stored) -> None:
    """Version 1 had one scale, which gave a large move about 13 bits, and no bounds."""
    count, wait = old.constants["series_count"], zoom_wait(old.header["period_ms"])
    old.constants.update(least_wait=wait, most_wait=wait)
    old.tables["home_zoom"] = np.zeros(count, np.int32)
    old.tables["usual_move"] = np.full(count, 1 << 13, np.int32)
    old.tables["trained_bounds"] = np.tile(np.array([frame.LOWEST, frame.LIMIT], np.int32), count)
    if size := old.constants["rings"][frame.TARGET]["size"]:
        newest = np.take_along_axis(old.state["history"], old.state["head"] % size, 1)
        old.state["newest"] = old.state["last"] = newest


def _levels_from_1(old: Stored) -> None:
    old.rename("contests.relief", "contests.benefit")
    old.rename("contests", "merits")
    old.state["merits.lead"] = old.state["merits.lead"].clip(-frame.SCORE_MAX, frame.SCORE_MAX)
    old.constants.update(term_copies=1, bit_unit=1, weight_sets=1, pooled_bits=0)
    _rhythm_from_1(old)
    # Corrections were Q6, in the low bits of their words.
    old.state["term_cells.weight"] <<= 11
    if words := old.constants["words"]:
        widened = old.state["bit_cells.weight"] << (11 + finer_bits(words))
        old.state["bit_cells.weight"] = widened.clip(INT_MIN, INT_MAX)


def _rhythm_from_1(old: Stored) -> None:
    """Version 1 had a trained profile of the day or the week, and corrections to it."""
    constants, state = old.constants, old.state
    slots, day, phase = (constants.pop(name) for name in ("season", "day", "season_phase"))
    constants["follows_rhythm"] = bool(slots)
    if slots:
        profile = old.tables["profile"].reshape(-1, slots) + state["profile_corrections"]
        cycle = day if day > 1 else slots
        rhythm = Rhythm(
            cycle=cycle,
            season=7 * day,
            slot_ticks=constants["period"],
            beat=constants["period"],
            slot_phase=phase,
            week_slots=slots if slots > cycle else 0,
            cycle_bits=cycle_bits(cycle),
            follows_clock=True,
            uses_week=slots > cycle,
        )
        constants.update(rhythm._asdict())
        old.tables |= rhythm.tables(constants["horizon"])
        old.rename("profile_weights", "rhythm_weights")
        level = profile.sum(1, keepdims=True) // slots
        daily = (profile - level).reshape(len(profile), -1, cycle).sum(1) * cycle // slots
        swings = {"slots.usual": daily}
        if rhythm.week_slots:
            swings["week"] = profile - level - np.tile(daily, 7)
        for name, values in swings.items():
            state[name] = values.clip(-SWING_LIMIT, SWING_LIMIT - 1)
        state |= {
            "slots.visits": MOST_VISITS,
            "rhythm.level": level.clip(frame.LOWEST, frame.LIMIT),
            "rhythm.size": (state["profile_fit.size"] >> 3).clip(0, MEAN_LIMIT - 1),  # Q7 to Q4
            "rhythm.gear": rhythm.cycle_bits + 2,
            "rhythm.stir": 1 << (12 + PACE_BITS),
        }
        if has_phases(cycle):
            state["search.adrift"] = (state["clock"] == frame.NO_CLOCK).astype(np.int64)
            state["search.usual_ratio"] = 1 << DOUBT_BITS
            state["checked"] = np.repeat(state["newest"], CHECKS_BACK, 1)
    old.drop("profile", "profile_weights", "profile_corrections", "profile_fit", "slot", "usual")


def _presets_from_1(old: Stored) -> None:
    if old.core == "kalmanhd":
        old.constants["plain"] = False


def _from_1(old: Stored) -> None:
    _frame_from_1(old)
    (_levels_from_1 if old.core == "levels" else _presets_from_1)(old)


# Each takes a model of that version to the next.
_STEPS: dict[int, Callable[[Stored], None]] = {1: _from_1}


def migrated(stored: Stored) -> Stored:
    model = stored.copy()
    while model.version in _STEPS:
        _STEPS[model.version](model)
        model.version += 1
    return model
