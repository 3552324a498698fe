"""A board on a serial port, as a target."""

import zlib
from collections import deque
from typing import Self

import numpy as np

from hdcast.deploy import saved
from hdcast.deploy.pico import transfer
from hdcast.deploy.pico.link import Link, NoAnswer, Refused, Status, row_payload
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.run.target import Words
from hdcast_firmware import protocol

_REPLAY_BYTES = 32 << 20  # of recent rows, kept in case the board restarts from an older save
_BYTES_A_KEPT_ROW = 150  # beyond its payload


class SerialTarget:
    """Streams rows to a deployed model, each learned exactly once whatever the line does.

    With `scratch`, the board starts from `model.state` and afterwards returns to its own.
    """

    def __init__(self, model: Model, port: str, scratch: bool = False) -> None:
        self._model, self._scratch = model, scratch
        self._letter = protocol.TRIAL_ROW if scratch else protocol.ROW
        row_bytes = _BYTES_A_KEPT_ROW + 4 * len(model.inputs)
        self._recent: deque[tuple[bytes, int]] = deque(maxlen=_REPLAY_BYTES // row_bytes)
        self._rows_done = 0
        self._reconnections = 0
        self._reachable = True
        self._link = Link(port)
        try:
            self._sequence = self._begin().sequence
        except BaseException:
            self._link.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, rows: Words) -> Words:
        try:
            replies = [self._step(row) for row in rows]
        except NoAnswer as error:
            self._reachable = False
            raise NoAnswer(f"{error} ({self._how_far()})") from error
        outputs = np.frombuffer(b"".join(replies), "<i4").astype(np.int32)
        return outputs.reshape(len(rows), len(self._model.outputs))

    def state(self) -> Words:
        self._catch_up()
        return transfer.read_state(self._link)

    def close(self) -> None:
        """End a scratch run, or have the board save if its flash can afford it."""
        try:
            if self._reachable and self._scratch:
                self._link.command(protocol.QUIT_TRIAL)
            elif self._reachable:
                self._catch_up()
                self._flush()
        finally:
            self._reachable = False
            self._link.close()

    def _begin(self) -> Status:
        status = self._check_model(self._link.begin())
        if not self._scratch:
            if not transfer.is_state_of(self._model, status.state_crc):
                self._link.note("carries on from what it has learned, which `hdcast pull` fetches")
            self._flush()  # so that a restart cannot go back to before these rows
            return status
        status = self._link.command(protocol.BEGIN_TRIAL)
        if status.state_crc != transfer.state_crc(self._model.state):
            transfer.write_state(self._link, self._model.state)
        return status

    def _check_model(self, status: Status) -> Status:
        if status.identity != self._model.identity:
            self._reachable = False
            if saved.knows(self._model, status.identity):
                raise HdcastError(
                    f"the board on {self._link.port} runs this model as an earlier hdcast made it; "
                    "deploy it again, which keeps what it has learned"
                )
            raise HdcastError(
                f"the board on {self._link.port} holds a different model; "
                "deploy this one, or use the board's own, which `hdcast pull` fetches"
            )
        return status

    def _flush(self) -> None:
        try:
            self._link.command(protocol.FLUSH)
        except Refused:
            self._link.note("cannot save what it learns; free some of its filesystem")

    def _step(self, row: Words) -> bytes:
        sequence = (self._sequence + 1) & protocol.SEQUENCE_MASK
        payload = row_payload(sequence, row)
        while True:
            try:
                reply = self._link.exchange(self._letter, payload)
                break
            except Refused as refusal:
                if refusal.reason != protocol.OUT_OF_SEQUENCE or not self._catch_up():
                    raise
        if self._link.reconnections != self._reconnections:  # it may be another board now
            self._reconnections = self._link.reconnections
            self._check_model(self._link.command(protocol.STATUS))
        self._sequence = sequence
        self._rows_done += 1
        self._recent.append((payload, zlib.crc32(reply)))
        return reply

    def _catch_up(self) -> bool:
        """Send again the rows that a restart made the board forget. False if there were none."""
        for _ in range(3):
            status = self._check_model(self._link.command(protocol.STATUS))
            if self._scratch and not status.flags & protocol.IN_TRIAL:
                raise Refused(self._link.port, protocol.NO_TRIAL)
            forgotten = (self._sequence - status.sequence) & protocol.SEQUENCE_MASK
            # One ahead is a row that was learned just as this program was interrupted.
            if forgotten in (0, protocol.SEQUENCE_MASK):
                return False
            if forgotten > len(self._recent):
                raise self._lost("restarted from a state older than this run, or took other input")
            self._link.note(f"restarted; sending again the {forgotten:,} rows since its last save")
            try:
                for payload, expected in list(self._recent)[-forgotten:]:
                    if zlib.crc32(self._link.exchange(self._letter, payload)) != expected:
                        raise self._lost("restarted, and answers differently now")
            except Refused:
                continue
            self._flush()
            return True
        raise self._lost("keeps restarting")

    def _lost(self, what: str) -> HdcastError:
        self._reachable = False
        return HdcastError(
            f"the board on {self._link.port} {what} ({self._how_far()}); "
            "check its power, then carry on with new rows"
        )

    def _how_far(self) -> str:
        return f"it had answered {self._rows_done:,} rows of this run"
