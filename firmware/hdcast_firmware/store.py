"""Keeps a model's state in files that survive a power cut, at a rate that spares the flash.

    model = traffic.Model()
    store = Store(model, traffic.IDENTITY)  # loads what was saved
    store.changed()
    model.step(reading)
    store.save_if_due()

A program may go to sleep after any save, so the first ones after a reset are never put off. They
are cheap: the kernel is deterministic, so a journal of its inputs stands for the new state.
docs/model-format.md fixes the bytes.
"""

import sys

if sys.implementation.name != "micropython":
    import os
    from array import array
    from binascii import crc32
    from collections.abc import Callable
    from struct import pack, unpack
    from typing import Any

    from hdcast_firmware.cpython import const, micropython, ptr32, ticks_diff, ticks_ms
else:  # under these names, MicroPython does not first search the filesystem
    import uos as os  # type: ignore[no-redef]
    from uarray import array  # type: ignore[no-redef]
    from ubinascii import crc32  # type: ignore[no-redef]
    from ustruct import pack, unpack  # type: ignore[no-redef]
    from utime import ticks_diff, ticks_ms  # type: ignore[no-redef]

FOLDER = "hdcast-state"  # not the root, whose blocks littlefs never moves once it is half full
MAGIC = b"HDCS"
VERSION = const(2)
# magic, version, frozen, identity, words, sequence, CRC of the last frame, CRC-32 of the words
HEADER_FORMAT = "<4sHHIIIiI"
HEADER_BYTES = const(32)  # with its own CRC-32, the state's seal
_SEALED = const(0x2144DF1C)  # the CRC-32 of any bytes that end with their own

# The ledger is what a server must remember with the state to learn a repeated line once.
SEQUENCE = const(0)
FRAME_CRC = const(1)
FROZEN = const(2)
NO_FRAME = const(-1)
_SEQUENCE_MASK = const(0x3FFFFFFF)

NOR_FLASH = (4096, 100_000)  # bytes in an erase block, and the erases that it lasts
SD_CARD = (1 << 20, 1_000)
_SHORTEST_INTERVAL = const(60)
_WEAR_BITS = const(12)  # wear is an estimate of the most worn block's erases, Q12
_EARLY_FLUSHES = const(8)
_PROMPT_SAVES = const(64)  # after a reset; a program that makes more is taken to stay awake
_CHECKPOINT_COST = const(8)  # in prompt saves

_SET = const(1 << 29)  # in a journal, this plus the index of an input word comes before its value
_INLINE_WORDS = const(124)  # littlefs keeps a file of up to 512 bytes in its folder's log
_BLOCK_WORDS = const(1020)
_MOST_STEPS = const(48)  # each wake takes the journal's steps again


def file_stem(identity: int, start_crc: int) -> str:
    """Each exported model has files of its own, so none overwrites what another has learned."""
    return f"hdcast-{identity:08x}-{start_crc:08x}"


def sealed(data: bytes) -> bytes:
    return data + pack("<I", crc32(data))


def read_header(header: bytes) -> "tuple[int, ...] | None":
    """The fields after the version, or None unless this is a sound header."""
    if len(header) != HEADER_BYTES or crc32(header) != _SEALED:
        return None
    fields = unpack(HEADER_FORMAT, header[:-4])
    is_known = fields[0] == MAGIC and 1 <= fields[1] <= VERSION
    return fields[2:] if is_known and fields[2] <= 1 and fields[5] <= _SEQUENCE_MASK else None


def read_trailer(trailer: bytes, layout: bytes) -> "int | None":
    """The wear, or None unless what follows the words is nothing, or describes this layout."""
    if not trailer:
        return 0
    if len(trailer) != len(layout) + 8 or trailer[:-8] != layout or crc32(trailer) != _SEALED:
        return None
    return unpack("<I", trailer[-8:-4])[0]


def read_journal(journal: bytes) -> "tuple[bytes, int, int, Any] | None":
    """The seal of the state that it continues, its sequence number, saves and entries; or None."""
    if len(journal) < 16 or len(journal) % 4 or crc32(journal) != _SEALED:
        return None
    seal, sequence, saves = unpack("<4sII", journal[:12])
    return seal, sequence & _SEQUENCE_MASK, saves, array("i", journal[12:-4])


def replay(entries: "Any", words: "Any", inputs: int, step_fixed: "Callable[[int], int]") -> int:
    """Returns the number of steps. Whatever the entries, the state stays within its bounds."""
    steps, index, end = 0, -1, _SET + inputs
    for entry in entries:
        if index >= 0:
            words[index] = entry
            index = -1
        elif _SET <= entry < end:
            index = entry - _SET
        else:
            step_fixed(entry)
            steps += 1
    return steps


@micropython.viper
def _fingerprint(words: ptr32, at: int, stop: int) -> int:
    """Tells that words have changed, several times as fast as a CRC."""
    total = 0
    while at < stop:
        total = (total * 33 + words[at]) & 0x3FFFFFFF
        at += 1
    return total


def _read(path: str) -> "bytes | None":
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


class Store:
    """`note` says where the state came from; `problem` is why the last save failed, or None.

    A program that never `sleeps` saves only on the timer.
    """

    def __init__(
        self,
        model: "Any",
        identity: int,
        folder: str = FOLDER,
        medium: "tuple[int, int]" = NOR_FLASH,
        sleeps: bool = True,
    ) -> None:
        self.model, self._identity, self._folder, self._medium = model, identity, folder, medium
        self.ledger = array("i", (0, NO_FRAME, 0))
        self.problem: str | None = None
        self.fell_back = False
        # The modules on a board share this file, and those of version 1 name no layout.
        self._layout: bytes = getattr(model, "LAYOUT", b"")
        if not self._layout:
            model.reset()
        self._stem = file_stem(identity, model.START_CRC if self._layout else crc32(model.words))
        self._path = folder + "/" + self._stem
        self._prompt_saves = _PROMPT_SAVES if sleeps else 0
        self._early_flushes = _EARLY_FLUSHES
        self._waited_ms, self._last_look, self._interval = 0, ticks_ms(), 0
        self._kernel = model.step_fixed
        self._entries: Any = None  # the journal's, or None unless they lead to the model's state
        self.load()

    def load(self) -> None:
        """Take the newest good state, or else the exported one."""
        self._stop_recording()
        self._source: str | None = None
        self.ledger[:] = array("i", (0, NO_FRAME, 0))
        self._wear = self._saves = self._steps = 0
        self.note = "using the saved state"
        try:
            journal = _read(self._path + ".journal")
            if journal is None or not self._read_state(self._path + ".state"):
                self._search()
                journal = _read(self._path + ".journal")
        finally:
            if not self._source:
                self.model.reset()
        self._record(self._replay(journal) if journal and self._source else array("i"))
        self.saved_sequence = self.ledger[SEQUENCE]

    def changed(self) -> None:
        """Note that the state is no longer the saved one."""
        self.ledger[FRAME_CRC] = NO_FRAME
        self.ledger[SEQUENCE] = (self.ledger[SEQUENCE] + 1) & _SEQUENCE_MASK

    def unsaved(self) -> int:
        """The number of changes since the last save."""
        return (self.ledger[SEQUENCE] - self.saved_sequence) & _SEQUENCE_MASK

    @property
    def interval(self) -> int:
        """Seconds between the saves of a program that stays awake."""
        if not self._interval:
            self._interval = max(self._files().interval(), _SHORTEST_INTERVAL)
        return self._interval

    def save_if_due(self) -> bool:
        """Call this at least daily. False if a save was due and failed."""
        if self._prompt_saves:
            return self.save()
        if not self._is_due():
            return True
        self._waited_ms = 0
        self._early_flushes = min(self._early_flushes + 1, _EARLY_FLUSHES)
        return self.flush()

    def flush(self) -> bool:
        """Save now unless that would pass the safe rate, in which case the next due save does."""
        if self._early_flushes == 0 or not self.unsaved():
            return True
        self._early_flushes -= 1
        return self.save()

    def save(self) -> bool:
        """Save now if anything has changed. False if that failed; the last good state is kept."""
        if not self.unsaved():
            return True
        if self._prompt_saves and self._wear >> _WEAR_BITS >= self._medium[1] * 4 // 5:
            # With no clock, a boot loop looks like waking. This is what bounds its harm.
            if not self._is_due():
                self.problem = "more saves so soon after a reset would wear out the flash"
                return False
            self._prompt_saves = self._waited_ms = 0
            self._stop_recording()
        cost, self.problem = 1, None
        if not self._write_journal():
            cost, self.problem = _CHECKPOINT_COST, self._write_checkpoint()
        if self.problem is None:
            self.saved_sequence = self.ledger[SEQUENCE]
        if self._prompt_saves > cost:
            self._prompt_saves -= cost
        elif self._prompt_saves:
            self._prompt_saves, self._last_look = 0, ticks_ms()  # ticks wrap within a week
            self._stop_recording()
        return self.problem is None

    def _is_due(self) -> bool:
        now = ticks_ms()
        self._waited_ms += ticks_diff(now, self._last_look)
        self._last_look = now
        seconds = self._waited_ms // 1000
        return seconds >= _SHORTEST_INTERVAL and seconds >= self.interval

    def _files(self) -> "Any":
        from hdcast_firmware.checkpoints import Checkpoints  # most wakes are spared this import

        size = HEADER_BYTES + 4 * len(self.model.words) + len(self._layout) + 8
        return Checkpoints(self._folder, self._stem, size, self._medium, self._folder == FOLDER)

    def _search(self) -> None:
        files, is_damaged = self._files(), False
        for path in files.found():
            if self._read_state(path):
                break
            is_damaged = self.fell_back = True
        if is_damaged:
            source = "the one saved before it" if self._source else "the exported state"
            self.note = "the saved state is damaged; fell back to " + source
        elif not self._source:
            self.note = "using the exported state"
            if files.has_others():
                self.note += "; the states saved here are of another model or release"

    def _read_state(self, path: str) -> bool:
        """Read in place, to spare the RAM of a copy. On False the words are unfit for use."""
        words = self.model.words
        try:
            with open(path, "rb") as file:
                start = file.read(HEADER_BYTES)
                header = read_header(start)
                if header is None or header[1:3] != (self._identity, len(words)):
                    return False
                if file.readinto(words) != 4 * len(words):
                    return False
                wear = read_trailer(file.read(len(self._layout) + 9), self._layout)
        except OSError:
            return False
        frozen, _, _, sequence, frame_crc, words_crc = header
        if wear is None or crc32(words) != words_crc or not self.model.valid(words):
            return False
        self.ledger[:] = array("i", (sequence, frame_crc, frozen))
        self._wear, self._seal, self._source = wear, start[-4:], path
        return True

    def _write_checkpoint(self) -> "str | None":
        is_long = self._entries is not None and len(self._entries) > 2 * _INLINE_WORDS
        self._stop_recording()
        files, words, (sequence, frame_crc, frozen) = self._files(), self.model.words, self.ledger
        wear = self._wear
        if self._prompt_saves:
            wear += files.wear(self._saves, is_long, _WEAR_BITS)
        fields = (frozen, self._identity, len(words), sequence, frame_crc, crc32(words))
        header = sealed(pack(HEADER_FORMAT, MAGIC, VERSION, *fields))
        trailer = sealed(self._layout + pack("<I", wear))
        problem: str | None = files.save(
            header, words, trailer, self._source, self._prompt_saves > 0
        )
        self._interval = 0
        if problem is None:
            self._wear, self._seal, self._source = wear, header[-4:], self._path + ".state"
            self._saves = self._steps = 0
            self._record(array("i"))
        return problem

    def _replay(self, data: bytes) -> "Any":
        journal = read_journal(data)
        if journal is None:
            self.fell_back, self.note = True, "the journal is damaged; fell back to the saved state"
        if journal is None or journal[0] != self._seal:
            return array("i")
        _, self.ledger[SEQUENCE], self._saves, entries = journal
        self.ledger[FRAME_CRC] = NO_FRAME
        self._steps = replay(entries, self.model.words, self.model.OUTPUTS_AT, self._kernel)
        return entries

    def _record(self, entries: "Any") -> None:
        can_continue = self._source == self._path + ".state" and self._layout
        # Under Linux, a journal would wear the card as much as the whole state.
        if self._prompt_saves and can_continue and not hasattr(os, "fsync"):
            self._remember_state()
            self._entries = entries
            self.model.intercept(self._record_step)

    def _stop_recording(self) -> None:
        if self._entries is not None:
            self._entries = None
            self.model.intercept(None)

    def _remember_state(self) -> None:
        words, inputs = self.model.words, self.model.OUTPUTS_AT
        self._inputs = array("i", bytes(words[:inputs]))
        self._rest = _fingerprint(words, inputs, len(words))

    def _record_inputs(self) -> bool:
        """False, and recording ends, if anything else has changed since the last step."""
        if self._entries is None:
            return False
        words, inputs = self.model.words, self._inputs
        if self._rest != _fingerprint(words, len(inputs), len(words)):
            self._stop_recording()
            return False
        for index in range(len(inputs)):
            if words[index] != inputs[index]:
                self._entries.extend(array("i", (_SET + index, words[index])))
                inputs[index] = words[index]
        return True

    def _record_step(self, reading: int) -> int:
        is_recorded = self._record_inputs()
        forecast: int = self._kernel(reading)
        if is_recorded and -2 * _SET <= reading < _SET and len(self._entries) < _BLOCK_WORDS:
            self._entries.append(reading)
            self._steps += 1
            self._remember_state()
        else:
            self._stop_recording()
        return forecast

    def _write_journal(self) -> bool:
        """False if a checkpoint is needed, or is now the cheaper way."""
        if not self._record_inputs():
            return False
        size, saves = len(self._entries), self._saves + 1
        is_long = size > _INLINE_WORDS or self._steps > _MOST_STEPS
        if size > _BLOCK_WORDS or (is_long and saves > 1 + len(self.model.words) // 1024):
            return False
        start = pack("<4sII", self._seal, self.ledger[SEQUENCE], saves)
        data = sealed(start + bytes(self._entries))
        try:
            # An interrupt just after opening with "wb" would commit an empty file.
            with open(self._path + ".journal", "r+b" if saves > 1 else "wb") as file:
                if file.write(data) != len(data):
                    return False
        except OSError:
            return False
        self._saves = saves
        return True
