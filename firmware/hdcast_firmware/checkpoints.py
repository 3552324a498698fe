"""The files that hold a store's whole states: finding them, replacing them, and their wear."""

import os
import sys

if sys.implementation.name != "micropython":
    from typing import Any

FULL = "the filesystem is full"
_TEN_YEARS = 315_576_000
_WEAR_MARGIN = 4  # for uneven levelling, and for saves that users ask for
_INLINE_SAVES_AN_ERASE = 8

# After each mount, littlefs looks for free blocks from a random place, so on a crowded flash it
# nearly always takes those just after the files. Old states that rest there spread the wear.
_RESTING = "resting-"
_RESTING_BLOCKS = 32
_USEFUL_RESTING = 6  # measured: more states than these spare the most worn block little
_SPARE_BLOCKS = 2  # for a folder to move to


def _exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def _discard(path: str) -> None:
    try:  # noqa: SIM105 (MicroPython has no contextlib)
        os.remove(path)
    except OSError:
        pass


def _folders(path: str) -> int:
    """How many there are below `path`."""
    entries = os.ilistdir(path)  # type: ignore[attr-defined]
    return sum(1 + _folders(path + "/" + entry[0]) for entry in entries if entry[1] == 0x4000)


class Checkpoints:
    """States of `size` bytes. With `adopts`, those in the working folder count, and are moved."""

    def __init__(
        self, folder: str, stem: str, size: int, medium: "tuple[int, int]", adopts: bool
    ) -> None:
        self._folder, self._size, self._medium = folder, size, medium
        path = folder + "/" + stem
        self._newest, self._previous = path + ".state", path + ".previous"
        self._partial, self._damaged = path + ".partial", path + ".damaged"
        self._journal = path + ".journal"
        self._adopted = [stem + ".state", stem + ".previous"] if adopts else []
        self._blocks = size // medium[0] + 1

    def found(self) -> "list[str]":
        """The states that exist, newest first."""
        # This also makes littlefs finish a rename that a power cut left half done.
        _discard(self._partial)
        return [path for path in [self._newest, self._previous] + self._adopted if _exists(path)]  # noqa: RUF005

    def has_others(self) -> bool:
        """Whether another model, or this one under another release, has saved here."""
        folders = [self._folder, "."] if self._adopted else [self._folder]
        names = (name for folder in folders if _exists(folder) for name in os.listdir(folder))
        return any(name.startswith("hdcast-") and name.endswith(".state") for name in names)

    def interval(self) -> int:
        """Seconds between saves with which the free blocks last ten years."""
        erases = self._blocks + 1  # the folder's share
        shared_by = max(self._space()[0], self._blocks)
        return _TEN_YEARS * _WEAR_MARGIN * erases // (self._medium[1] * shared_by)

    def wear(self, journal_saves: int, is_long: bool, bits: int) -> int:
        """Erases of the most worn block, with `bits` of fraction, by a state and its journal."""
        if hasattr(os, "fsync"):
            return 0  # under Linux, the card spreads its own wear
        resting = len(self._resting())
        states = 3 + min(resting, _USEFUL_RESTING)
        # The first free block takes its turn among the states, and among them and the folder's two.
        erases = (1 << bits) // states
        erases += (journal_saves << bits) // (_INLINE_SAVES_AN_ERASE * (states + 2))
        erases += (journal_saves << bits) // states if is_long else 0
        if resting:
            return erases
        free, total = self._space()
        return erases * (total - free + 8 * self._blocks) // total + 1

    def save(
        self, header: bytes, words: "Any", trailer: bytes, source: "str | None", spreads: bool
    ) -> "str | None":
        """Replace the state that was loaded from `source`. Returns the problem, if any."""
        try:
            if not _exists(self._folder):
                os.mkdir(self._folder)
            if not self._make_room(source):
                return FULL
            if not source:
                _discard(self._journal)  # of a state that was deleted, and may now recur
            self._write(header, words, trailer)
            if source == self._newest and spreads:
                self._rest(header[-1] << 8 | header[-2])
            if _exists(self._newest):
                os.rename(self._newest, self._previous if source == self._newest else self._damaged)
            os.rename(self._partial, self._newest)
            self._sync_folder()
        except OSError as error:
            _discard(self._partial)
            if error.errno != 28:
                return repr(error)
            # The count of free blocks was wrong, as it may be on other filesystems.
            return (
                self.save(header, words, trailer, source, spreads)
                if self._give_up_previous(source)
                else FULL
            )
        # Not renamed: a cut within a move can hide the next entry, such as main.py, until a write.
        for path in reversed(self._adopted) if source in self._adopted else ():
            _discard(path)
        return None

    def _free_bytes(self) -> int:
        _, unit, total, _, free, *_ = os.statvfs(self._folder if _exists(self._folder) else ".")
        if free > total:  # a count below zero has wrapped
            free -= 1 << 32
        if free * unit < 2 * self._size + 8 * self._medium[0] and hasattr(os, "ilistdir"):
            free += 2 * _folders(".")  # littlefs counts the two blocks of each folder twice
        return free * unit

    def _space(self) -> "tuple[int, int]":
        """The free blocks of the medium, and all of them."""
        sizes, block = os.statvfs(self._folder if _exists(self._folder) else "."), self._medium[0]
        return self._free_bytes() // block, sizes[1] * sizes[2] // block + 1

    def _resting(self) -> "list[str]":
        names = os.listdir(self._folder) if _exists(self._folder) else []
        return [self._folder + "/" + name for name in names if name.startswith(_RESTING)]

    def _make_room(self, source: "str | None") -> bool:
        """Give up spare copies if need be. Trying without room would erase blocks in vain."""
        spares = self._resting()
        while spares and self._free_bytes() < self._size + _SPARE_BLOCKS * self._medium[0]:
            _discard(spares.pop())
        if self._free_bytes() >= self._size:
            return True
        return self._give_up_previous(source) and self._free_bytes() >= self._size

    def _give_up_previous(self, source: "str | None") -> bool:
        if source != self._newest or not _exists(self._newest) or not _exists(self._previous):
            return False
        _discard(self._previous)
        return not _exists(self._previous)

    def _rest(self, random: int) -> None:
        places = _RESTING_BLOCKS // self._blocks + 1
        place = random % (2 * places)
        path = f"{self._folder}/{_RESTING}{place}"
        if place < places and _exists(self._previous) and not hasattr(os, "fsync"):
            free, total = self._space()
            if _exists(path) or self._blocks + _SPARE_BLOCKS <= free < total * 3 // 4:
                os.rename(self._previous, path)

    def _write(self, header: bytes, words: "Any", trailer: bytes) -> None:
        with open(self._partial, "wb") as file:
            # A write may stop short without raising.
            if file.write(header) + file.write(words) + file.write(trailer) != self._size:
                raise OSError(28, "short write")
            if hasattr(os, "fsync"):  # littlefs commits on closing
                file.flush()
                os.fsync(file.fileno())

    def _sync_folder(self) -> None:
        if hasattr(os, "fsync"):
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
