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

from hdcast.model.stored import Stored
from hdcast_firmware.kernel.language import INT_MAX, INT_MIN
from hdcast_firmware.kernel.levels import finer_bits


def _frame_from_1(old: Stored) -> None:
    old.constants["near"] = old.constants["horizon"]


def _levels_from_1(old: Stored) -> None:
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
