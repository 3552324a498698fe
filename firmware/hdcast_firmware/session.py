"""What a server holds, and its answers to the frames that are not rows.

A trial is a spell in which the model's state is a scratch copy. The real one waits on flash.
"""

import os
import struct
import sys
from array import array
from binascii import crc32

from hdcast_firmware import protocol
from hdcast_firmware.store import FRAME_CRC, FROZEN, NO_FRAME, SEQUENCE, Store

if sys.implementation.name != "micropython":
    from typing import Any


class Refused(Exception):
    """The argument is one of the protocol's reasons."""


class Session:
    def __init__(
        self, module: "Any", folder: str, model_file: str, medium: "tuple[int, int]"
    ) -> None:
        self.module = module
        self.model = module.Model()
        self.store = Store(self.model, module.IDENTITY, folder, medium, sleeps=False)
        self.in_trial = False
        self._unchecked = False  # words have been received that the kernel must not see yet
        self._model_file = model_file

    def prepare_for(self, letter: int) -> None:
        """Put the right state in the model for a row of this kind."""
        if letter == protocol.ROW:
            self.quit_trial()
        elif not self.in_trial:
            raise Refused(protocol.NO_TRIAL)
        elif self._unchecked:
            if not self.model.valid(self.model.words):
                raise Refused(protocol.INVALID_STATE)
            self._unchecked = False

    def quit_trial(self) -> None:
        if self.in_trial:
            self.store.load()
            self.in_trial = self._unchecked = False

    def save(self) -> bool:
        return self.in_trial or self.store.save()

    def save_if_due(self) -> bool:
        return self.in_trial or self.store.save_if_due()

    def reset(self) -> bool:
        """Go back to the exported state, and save that."""
        self.quit_trial()
        before = crc32(self.model.words), self.store.ledger[FROZEN]
        self.in_trial = True  # so that an interrupt cannot save half of the reset
        self.model.reset()
        self.store.ledger[FROZEN] = 0
        return self._keep(changed=before != (crc32(self.model.words), 0))

    def answer(self, letter: int, body: bytes) -> bytes:
        """Carry out a request. `body` and the result are the payloads without their tag."""
        if letter == protocol.GET_STATE:
            at = self._offset(body, len(self.model.words))
            return bytes(self.model.words[at : at + protocol.CHUNK_BYTES // 4])
        if letter == protocol.GET_MODEL:
            return self._read_model_file(self._offset(body, self._model_file_bytes()))
        if letter == protocol.WRITE_STATE:
            self._write_state(body)
            return b""
        if body:
            raise Refused(protocol.UNKNOWN_REQUEST)
        if not self._command(letter):
            raise Refused(protocol.STORAGE_FAILED)
        return self._status()

    def _command(self, letter: int) -> bool:
        """False if a save that the command needs has failed."""
        if letter == protocol.SAVE:
            return self.save()
        if letter == protocol.FLUSH:
            return self.in_trial or self.store.flush()
        if letter == protocol.RESET:
            return self.reset()
        if letter == protocol.BEGIN_TRIAL:
            if not self.save():
                return False
            self.in_trial = True
            self.model.reset()
            self.store.ledger[FRAME_CRC] = NO_FRAME  # so that no earlier row counts as a repeat
        elif letter == protocol.KEEP_TRIAL and self.in_trial:
            self.prepare_for(protocol.TRIAL_ROW)
            return self._keep(changed=True)
        elif letter == protocol.QUIT_TRIAL:
            self.quit_trial()
        elif letter not in (protocol.STATUS, protocol.KEEP_TRIAL):
            raise Refused(protocol.UNKNOWN_REQUEST)
        return True

    def _keep(self, changed: bool) -> bool:
        if changed:
            self.store.changed()
        self.in_trial = False
        return self.store.save()

    def _status(self) -> bytes:
        store, words = self.store, self.model.words
        flags = (
            protocol.IN_TRIAL * self.in_trial
            | protocol.FELL_BACK * store.fell_back
            | protocol.SAVE_FAILED * bool(store.problem)
            | protocol.FROZEN * store.ledger[FROZEN]
        )
        return struct.pack(
            protocol.STATUS_FORMAT,
            protocol.VERSION,
            flags,
            self.module.IDENTITY,
            store.ledger[SEQUENCE],
            store.saved_sequence,
            crc32(words),
            len(words),
            self._model_file_bytes(),
        )

    def _offset(self, body: bytes, last: int) -> int:
        if len(body) != 4:
            raise Refused(protocol.UNKNOWN_REQUEST)
        offset: int = struct.unpack("<I", body)[0]
        if offset > last:
            raise Refused(protocol.OUT_OF_RANGE)
        return offset

    def _write_state(self, body: bytes) -> None:
        words = array("i", body[4:])
        at = self._offset(body[:4], len(self.model.words) - len(words))
        if not self.in_trial:
            raise Refused(protocol.NO_TRIAL)
        self._unchecked = True
        self.model.words[at : at + len(words)] = memoryview(words)

    def _model_file_bytes(self) -> int:
        try:
            return os.stat(self._model_file)[6]
        except OSError:
            return 0

    def _read_model_file(self, offset: int) -> bytes:
        try:
            with open(self._model_file, "rb") as file:
                file.seek(offset)
                chunk = file.read(protocol.CHUNK_BYTES)
        except OSError:
            raise Refused(protocol.STORAGE_FAILED)  # noqa: B904 (MicroPython warns of "from")
        return chunk + bytes(-len(chunk) % 4)
