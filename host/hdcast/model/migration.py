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
from hdcast.model.stored import Stored
from hdcast_codegen.description import Scale
from hdcast_firmware.kernel import frame
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from hdcast_firmware.kernel.levels import finer_bits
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
    old.constants.update(term_copies=1, bit_unit=1)
    # Corrections were Q6, in the low bits of their words.
    old.state["term_cells.weight"] <<= 11
    if words := old.constants["words"]:
        widened = old.state["bit_cells.weight"] << (11 + finer_bits(words))
        old.state["bit_cells.weight"] = widened.clip(INT_MIN, INT_MAX)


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
