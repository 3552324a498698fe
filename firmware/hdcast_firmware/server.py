"""The serial server: reads lines from a port, and answers people and programs.

A port has `wait(milliseconds)`, which yields something once a byte can be read, and the
`readinto` and `write` of a stream.
"""

import sys

from hdcast_firmware import frames, protocol, typed
from hdcast_firmware.lines import Lines
from hdcast_firmware.rows import Rows
from hdcast_firmware.session import Refused, Session

if sys.implementation.name != "micropython":
    from typing import Any

LINE_BYTES = 1024  # and LINE_BYTES_AN_INPUT more for each other input
LINE_BYTES_AN_INPUT = 32
_COLON, _SEMICOLON = 0x3A, 0x3B


class Server:
    def __init__(self, session: Session, port: "Any", console: bool) -> None:
        self._session, self._port = session, port
        limit = LINE_BYTES + LINE_BYTES_AN_INPUT * len(session.module.INPUTS)
        self._lines = Lines(port, limit, console, self._idle)
        self._line = self._lines.line
        self._rows = Rows(session, port, self._tick, self._idle)
        self._near_frames = False

    def run(self) -> None:
        """Serve until the input ends. The caller saves afterwards, however this returns."""
        self.say(f"{protocol.READY}, {self._session.store.note}; try: help")
        while True:
            size = self._lines.read()
            if size < 0:
                return
            if size > len(self._line):
                self.say(f"error: a line may have at most {len(self._line)} characters")
            elif size and (self._line[0] == _COLON or self._line[size - 1] == _SEMICOLON):
                self._near_frames = True
                self._answer_frame(size)
            elif size:
                self._answer_typed(bytes(self._line[:size]).strip())
            self._tick()

    def say(self, text: str) -> None:
        self._port.write((text + "\r\n").encode())

    def _tick(self) -> None:
        if not self._session.save_if_due():
            self.say(f"# not saved: {self._session.store.problem}")

    def _idle(self) -> None:
        self._near_frames = False
        self._tick()

    def _answer_typed(self, line: bytes) -> None:
        # A terminal that echoes sends our own lines back; answering those would never end.
        if not line or line[:1] == b"#" or line[:6] == b"error:":
            return
        after_frames, self._near_frames = self._near_frames, False
        try:
            if after_frames and not line.strip(b"0123456789abcdefABCDEF"):
                raise ValueError("this may be a piece of a broken frame; if not, send it again")
            if min(line.replace(b"\t", b" ")) < 0x20:
                raise ValueError("a line may not hold control characters")
            for piece in typed.answer(self._session, line.decode()):
                self._port.write(piece)
        except UnicodeError:
            self.say("error: not UTF-8 text; check the baud rate")
        except ValueError as error:
            self.say(f"error: {error}")

    def _answer_frame(self, size: int) -> None:
        line, rows = self._line, self._rows
        letter, payload_bytes = line[1], (size - 7) // 2
        is_row = letter in (protocol.ROW, protocol.TRIAL_ROW) and size + 1 == len(rows.line)
        crc = -1
        if line[0] == _COLON and size % 8 == 7 and payload_bytes >= 4:
            payload = rows.request if is_row else bytearray(payload_bytes + 2)
            crc = frames.decode(frames.DECODING, payload_bytes, line, payload)
        if crc < 0:
            self.say(protocol.DAMAGED)
        elif not letter & protocol.LOWER_CASE:  # or else it is an echo of a reply
            try:
                if is_row:
                    self._answer_rows(letter, crc)
                else:
                    body = self._session.answer(letter, bytes(payload[4:payload_bytes]))
                    self._reply(letter | protocol.LOWER_CASE, payload[:4] + body)
            except Refused as refusal:
                self._reply(protocol.REFUSAL, payload[:4] + bytes((refusal.args[0], 0, 0, 0)))

    def _answer_rows(self, letter: int, crc: int) -> None:
        self._session.prepare_for(letter)
        result = self._rows.serve(letter, crc, self._lines.in_step())
        if result < 0:
            raise Refused(-result)
        if result:
            self._lines.put_back(self._rows.line[:result])

    def _reply(self, letter: int, payload: bytearray) -> None:
        line = bytearray(frames.line_size(len(payload)))
        line[0], line[1] = _COLON, letter
        frames.encode(frames.ENCODING, len(payload), line, payload, letter << 8)
        self._port.write(line)
