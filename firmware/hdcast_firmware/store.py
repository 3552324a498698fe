"""Keeps a model's state in files that survive a power cut, at a rate that spares the flash.

    model = traffic.Model()
    store = Store(model, traffic.IDENTITY)  # loads what was saved
    model.step(reading)
    store.changed()
    store.save_if_due()

docs/protocol.md fixes the bytes.
"""

import os
import struct
import sys
from array import array
from binascii import crc32

if sys.implementation.name == "micropython":
    from time import ticks_diff, ticks_ms  # type: ignore[attr-defined]
else:
    from typing import Any

    from hdcast_firmware.cpython import ticks_diff, ticks_ms

MAGIC = b"HDCS"
VERSION = 1
# magic, version, frozen, identity, words, sequence, CRC of the last frame, CRC-32 of the words
HEADER_FORMAT = "<4sHHIIIiI"
HEADER_BYTES = 32  # with its own CRC-32

# The ledger is what a server must remember with the state to learn a repeated line once.
SEQUENCE = 0
FRAME_CRC = 1
FROZEN = 2
NO_FRAME = -1
_SEQUENCE_MASK = 0x3FFFFFFF

NOR_FLASH = (4096, 100_000)  # bytes in an erase block, and the erases that it lasts
SD_CARD = (1 << 20, 1_000)
_TEN_YEARS = 315_576_000
_WEAR_MARGIN = 4  # for uneven levelling, and for saves that users ask for
_SHORTEST_INTERVAL = 60
_EARLY_SAVES = 8
_FULL = "the filesystem is full"


def save_interval(state_bytes: int, free_bytes: int, medium: "tuple[int, int]") -> int:
    """Seconds between saves with which the free blocks of `medium` last ten years."""
    block, endurance = medium
    blocks = (HEADER_BYTES + state_bytes) // block + 1
    erases = blocks + 1  # the directory's share
    shared_by = max(free_bytes // block, blocks)
    return max(_SHORTEST_INTERVAL, _TEN_YEARS * _WEAR_MARGIN * erases // (endurance * shared_by))


def file_stem(identity: int, start_crc: int) -> str:
    """Each exported model has files of its own, so none overwrites what another has learned."""
    return f"hdcast-{identity:08x}-{start_crc:08x}"


def read_header(header: bytes) -> "tuple[int, ...] | None":
    """The fields after the version, or None unless this is a sound header of this version."""
    if len(header) != HEADER_BYTES or crc32(header[:-4]) != struct.unpack("<I", header[-4:])[0]:
        return None
    fields = struct.unpack(HEADER_FORMAT, header[:-4])
    return fields[2:] if fields[:2] == (MAGIC, VERSION) else None


def read_state(path: str, model: "Any", identity: int) -> "tuple[int, int, int] | None":
    """Read a file into `model.words` and return its ledger.

    On None, or an exception, the words are unfit for the kernel: reset the model. Reading in
    place spares the RAM of a second copy.
    """
    words = model.words
    with open(path, "rb") as file:
        header = read_header(file.read(HEADER_BYTES))
        if header is None or header[1:3] != (identity, len(words)):
            return None
        if file.readinto(words) != 4 * len(words) or file.read(1):
            return None
    frozen, _, _, sequence, frame_crc, words_crc = header
    if crc32(words) != words_crc or frozen > 1 or sequence > _SEQUENCE_MASK:
        return None
    return (sequence, frame_crc, frozen) if model.valid(words) else None


def _exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


class Store:
    """`note` says where the state came from; `problem` is why the last save failed, or None."""

    def __init__(
        self, model: "Any", identity: int, folder: str = ".", medium: "tuple[int, int]" = NOR_FLASH
    ) -> None:
        self.model = model
        self.ledger = array("i", (0, NO_FRAME, 0))
        self.saved_sequence = 0
        self.problem: str | None = None
        self._identity, self._folder, self._medium = identity, folder, medium
        model.reset()
        stem = folder + "/" + file_stem(identity, crc32(model.words))
        self._newest, self._previous = stem + ".state", stem + ".previous"
        self._partial, self._damaged = stem + ".partial", stem + ".damaged"
        self._early_saves = _EARLY_SAVES
        self._waited_ms, self._last_look = 0, ticks_ms()
        self.fell_back = False
        # This also makes littlefs finish a rename that a power cut left half done.
        self._discard(self._partial)
        self.load()
        self._choose_interval()

    def load(self) -> None:
        """Take the newest good state, or else the exported one. Writes nothing."""
        ledger = None
        damaged = []
        try:
            for path in (self._newest, self._previous):
                if ledger is None and _exists(path):
                    ledger = self._read(path)
                    if ledger is None:
                        damaged.append(path)
        finally:
            if ledger is None:
                self.model.reset()
        self._newest_is_damaged = self._newest in damaged
        self.fell_back = self.fell_back or bool(damaged)
        self.note = "using the saved state" if ledger else "using the exported state"
        if damaged:
            source = "the one saved before it" if ledger else "the exported state"
            self.note = "the saved state is damaged; fell back to " + source
        self.ledger[:] = array("i", ledger or (0, NO_FRAME, 0))
        self.saved_sequence = self.ledger[SEQUENCE]

    def changed(self) -> None:
        """Note that the state is no longer the saved one."""
        self.ledger[FRAME_CRC] = NO_FRAME
        self.ledger[SEQUENCE] = (self.ledger[SEQUENCE] + 1) & _SEQUENCE_MASK

    def unsaved(self) -> int:
        """The number of changes since the last save."""
        return (self.ledger[SEQUENCE] - self.saved_sequence) & _SEQUENCE_MASK

    def save_if_due(self) -> bool:
        """Call this at least daily. False if a save was due and failed."""
        now = ticks_ms()
        self._waited_ms += ticks_diff(now, self._last_look)
        self._last_look = now
        if self._waited_ms < 1000 * self.interval:
            return True
        self._waited_ms = 0
        self._early_saves = min(self._early_saves + 1, _EARLY_SAVES)
        return self.flush()

    def flush(self) -> bool:
        """Save now unless that would pass the safe rate, in which case the next due save does."""
        if self._early_saves == 0 or not self.unsaved():
            return True
        self._early_saves -= 1
        return self.save()

    def save(self) -> bool:
        """Save now if anything has changed. False if that failed; the last good state is kept."""
        if not self.unsaved():
            return True
        self.problem = self._try_to_save()
        if self.problem == _FULL and not self._newest_is_damaged and _exists(self._newest):
            # The spare copy makes room for the new one.
            self._discard(self._previous)
            self.problem = self._try_to_save()
        self._choose_interval()
        return self.problem is None

    def _read(self, path: str) -> "tuple[int, int, int] | None":
        try:
            return read_state(path, self.model, self._identity)
        except OSError:
            return None

    def _try_to_save(self) -> "str | None":
        try:
            self._write(self._partial)
            if _exists(self._newest):
                os.rename(
                    self._newest, self._damaged if self._newest_is_damaged else self._previous
                )
            self._newest_is_damaged = False
            os.rename(self._partial, self._newest)
            self._sync_folder()
        except OSError as error:
            self._discard(self._partial)
            return _FULL if error.errno == 28 else repr(error)
        self.saved_sequence = self.ledger[SEQUENCE]
        return None

    def _write(self, path: str) -> None:
        words, (sequence, frame_crc, frozen) = self.model.words, self.ledger
        fields = (frozen, self._identity, len(words), sequence, frame_crc, crc32(words))
        header = struct.pack(HEADER_FORMAT, MAGIC, VERSION, *fields)
        with open(path, "wb") as file:
            written = file.write(header + struct.pack("<I", crc32(header))) + file.write(words)
            if written != HEADER_BYTES + 4 * len(words):  # a write may stop short without raising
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

    def _discard(self, path: str) -> None:
        try:  # noqa: SIM105 (MicroPython has no contextlib)
            os.remove(path)
        except OSError:
            pass

    def _choose_interval(self) -> None:
        sizes = os.statvfs(self._folder)
        self.interval = save_interval(4 * len(self.model.words), sizes[1] * sizes[4], self._medium)
