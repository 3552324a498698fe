"""Requests and replies over a serial line that may lose, repeat or damage them."""

import random
import re
import struct
import sys
import time
from binascii import crc_hqx
from dataclasses import dataclass
from typing import Self

from hdcast.deploy.pico.clock import BoardClock
from hdcast.deploy.pico.ports import open_port
from hdcast.errors import HdcastError
from hdcast.run.target import Words
from hdcast_firmware import protocol
from hdcast_firmware.kernel.frame import FROZEN_AT, SERIES_AT

PATIENCE_SECONDS = 6.0  # for one request, retries included
_RETRY_SECONDS = (0.1, 2.0)
# Completes a row that the board is still waiting for, and spoils any half-typed number.
_PADDING = b";" * 64 + b"\n"
_LONGEST_LINE = 1 << 16
_FRAME = re.compile(rb":([A-Za-z])((?:[0-9a-f]{2}){6,});$")
_PROMPT = b">>> "
# Ends the upload of a killed mpremote, then the REPL's line, then the raw REPL. Unlike Ctrl-C, it
# does not stop a user's own program.
_SHOW_PROMPT = b"\x04\r\x02"
_SOFT_RESET = b"\x03\x02\x04"  # out of the raw REPL first, where it would skip main.py
_SOFT_RESET_DONE = b"soft reboot"
_READY = protocol.READY.encode()
# The shortest line that every server answers. It too spoils a half-typed number.
_KNOCK, _KNOCK_REPLY = b";\n", protocol.DAMAGED.encode()
_ON_UART = protocol.ON_UART.encode()

_REASONS = {
    protocol.UNKNOWN_REQUEST: "it does not know the request; deploy again to update its server",
    protocol.OUT_OF_SEQUENCE: "a row came out of sequence; run the command again",
    protocol.OUT_OF_RANGE: "a value is out of range; build rows with Model.rows",
    protocol.NO_TRIAL: "it restarted during the check; check its power and run the command again",
    protocol.INVALID_STATE: "the state is not valid for its model; deploy the model again",
    protocol.STORAGE_FAILED: "it cannot save what it has learned; free some of its filesystem",
}


class NoAnswer(HdcastError):
    """The board is silent, unplugged, or running something else."""


class Refused(HdcastError):
    def __init__(self, port: str, reason: int) -> None:
        super().__init__(f"the board on {port} refused: {_REASONS.get(reason, reason)}")
        self.reason = reason


@dataclass(frozen=True)
class Status:
    version: int
    flags: int
    identity: int
    sequence: int
    saved_sequence: int
    state_crc: int
    state_words: int
    model_file_bytes: int


def encode_frame(letter: int, payload: bytes) -> bytes:
    checked = payload + crc_hqx(payload, letter).to_bytes(2, "big")
    return b":%c%s;\n" % (letter, checked.hex().encode())


def row_payload(sequence: int, row: Words) -> bytes:
    return (
        struct.pack("<IHH", sequence, row[FROZEN_AT], row[SERIES_AT])
        + row[2:].astype("<i4").tobytes()
    )


def decode_frame(line: bytes) -> tuple[int, bytes] | None:
    """The letter and payload of the frame that ends `line`, or None if there is no sound one."""
    if not (match := _FRAME.search(line.rstrip())):
        return None
    letter, checked = match[1][0], bytes.fromhex(match[2].decode())
    return None if crc_hqx(checked, letter) else (letter, checked[:-2])


class Link:
    """One request at a time. Every request may safely be sent twice, so a retry is a resend.

    With `start_server`, a board found at MicroPython's prompt, where mpremote leaves it, is
    restarted.

    What a board's program does not read stays in MicroPython's 511 bytes of input, and once those
    are full it misses Ctrl-C until it loses power. So until a server has answered, a board gets
    only a few knocks, and no request.
    """

    def __init__(self, port: str, start_server: bool = True) -> None:
        self.port = port
        self.reconnections = 0
        self._serial = open_port(port)
        self._clock = BoardClock(self._serial)
        self._may_start_server = start_server
        self._found_server = False
        self._knocks = [_KNOCK, _SHOW_PROMPT if start_server else b"", _KNOCK]
        self._saw_prompt = self._resetting = self._was_reset = False
        self._received = bytearray()
        self._retry_seconds, self._deadline = 0.5, 0.0
        self._tag = random.getrandbits(30)  # so that no reply to an earlier run can match

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._serial.close()

    def note(self, what: str) -> None:
        print(f"note: the board on {self.port} {what}", file=sys.stderr)

    def begin(self) -> Status:
        """End any trial that an earlier run left, and tell the user of a damaged state."""
        status = self.command(protocol.QUIT_TRIAL)
        if status.flags & protocol.FELL_BACK:
            self.note("found its saved state damaged, and fell back to the last good one")
        return status

    def command(self, letter: int, patience: float | None = None) -> Status:
        body = self.ask(letter, b"", patience)
        if body[:2] != struct.pack("<H", protocol.VERSION):
            raise HdcastError(
                f"the board on {self.port} speaks another version of the protocol; "
                "use the release of hdcast that deployed to it"
            )
        return Status(*struct.unpack(protocol.STATUS_FORMAT, body))

    def ask(self, letter: int, body: bytes, patience: float | None = None) -> bytes:
        self._tag += 1
        return self.exchange(letter, struct.pack("<I", self._tag) + body, patience)

    def exchange(self, letter: int, payload: bytes, patience: float | None = None) -> bytes:
        """The reply's payload after its number, which is the request's first four bytes."""
        frame = encode_frame(letter, payload)
        self._deadline = self._clock.now() + (patience or PATIENCE_SECONDS)
        padding, unplugged = b"", False
        while (began := self._clock.now()) < self._deadline:
            try:
                if unplugged:
                    self._serial = open_port(self.port)
                    self.reconnections += 1
                    self._knocks = self._knocks or [_KNOCK]
                    unplugged = False
                if self._found_server:
                    self._serial.write(padding + frame)
                elif self._knocks:
                    self._serial.write(self._knocks.pop(0))
                reply = self._await_reply(letter, payload[:4])
            except (Refused, NoAnswer):
                raise
            except (OSError, HdcastError):  # a board that resets leaves USB for a moment
                self._serial.close()
                unplugged = True
                time.sleep(0.1)
                continue
            if isinstance(reply, bytes):
                self._set_retry_seconds(4 * (self._clock.now() - began))
                return reply
            padding = b"" if reply else _PADDING
        raise NoAnswer(self._explain_silence(unplugged))

    def _await_reply(self, letter: int, number: bytes) -> bytes | bool:
        """The reply; or True if the request is worth sending again at once; False after silence."""
        heard = self._clock.now()
        while (now := self._clock.now()) < min(heard + self._retry_seconds, self._deadline):
            if data := self._serial.read(self._serial.in_waiting or 1):
                heard = now
                self._received += data
                self._watch_for_prompt()
            again = False
            while (end := self._received.find(b"\n")) >= 0:
                line = bytes(self._received[:end])
                del self._received[: end + 1]
                frame = decode_frame(line)
                if frame is None:
                    again |= self._calls_for_request(line, letter)
                elif frame[1][:4] == number and frame[0] == letter | protocol.LOWER_CASE:
                    self._saw_prompt = self._resetting = self._was_reset = False
                    return frame[1][4:]
                elif frame[1][:4] == number and frame[0] == protocol.REFUSAL:
                    raise Refused(self.port, int.from_bytes(frame[1][4:], "little"))
            del self._received[:-_LONGEST_LINE]
            if again:
                return True
        self._received.clear()
        self._resetting = False
        self._set_retry_seconds(2 * self._retry_seconds)
        reads = self._found_server or self._saw_prompt
        if reads and self._may_start_server and not self._was_reset and self._retry_seconds > 1:
            self._serial.write(_SHOW_PROMPT)
        return False

    def _calls_for_request(self, line: bytes, letter: int) -> bool:
        """Whether a line that is no sound frame shows a server that lacks our request."""
        if line.startswith(_ON_UART):
            raise NoAnswer(
                f"the board on {self.port} serves on a UART, not on USB; name the port that is "
                "wired to that UART, or deploy again without --uart"
            )
        self._found_server |= line.startswith((_KNOCK_REPLY, _READY))
        damaged_reply = b":%c" % (letter | protocol.LOWER_CASE)
        return self._found_server and line.startswith((b"error", _READY, damaged_reply))

    def _watch_for_prompt(self) -> None:
        """Soft reset a board that shows its prompt: once, unless the keys went unheard."""
        if self._resetting and not self._was_reset and _SOFT_RESET_DONE in self._received:
            self._was_reset, self._found_server, self._knocks = True, False, [_KNOCK]
            started = self._clock.now() + PATIENCE_SECONDS
            self._deadline = max(self._deadline, started)
        if _PROMPT not in self._received:
            return
        if not self._may_start_server:
            raise NoAnswer(f"the board on {self.port} is at MicroPython's prompt")
        self._saw_prompt = True
        if not (self._resetting or self._was_reset):
            self._resetting = True
            self._serial.write(_SOFT_RESET)

    def _set_retry_seconds(self, seconds: float) -> None:
        self._retry_seconds = min(max(seconds, _RETRY_SECONDS[0]), _RETRY_SECONDS[1])

    def _explain_silence(self, unplugged: bool) -> str:
        if unplugged:
            return f"lost the connection to {self.port}; check the cable"
        if self._saw_prompt:
            return f"the board on {self.port} runs no hdcast server; run `hdcast deploy` first"
        return (
            f"no answer from {self.port}; check the cable, the port and the baud rate, "
            "and that a model is deployed there"
        )
