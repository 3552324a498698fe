"""The hot path: row frames in, forecast frames out, with no allocation."""

import sys

from hdcast_firmware import frames, protocol
from hdcast_firmware.session import Session

if sys.implementation.name != "micropython":
    from collections.abc import Callable
    from typing import Any

    from hdcast_firmware.cpython import const, micropython, ptr8, ptr16, ptr32

# Viper folds only this file's constants; a test holds them to their sources.
_SEQUENCE = const(0)
_FRAME_CRC = const(1)
_SEQUENCE_MASK = const(0x3FFFFFFF)
_OUT_OF_SEQUENCE = const(2)
_OUT_OF_RANGE = const(3)
_LIMIT = const(0x1FFFFFFF)
_TIME_WRAP = const(604_800_000)

_TIME_WORD = const(2)  # of a request: sequence; frozen and series; time; inputs; reading
_PIECE_BITS = const(8)  # a longer reply goes out in pieces; whole, it could take 37 KB of RAM
_PIECE_WORDS = const(1 << _PIECE_BITS)
_LINES_A_TICK = const(64)
_BRIEF_MS = const(20)  # too short for mpremote to have taken over the port
_IDLE_MS = const(1000)


class Rows:
    """Serves a run of rows of one kind. A row's length is fixed, so it takes two reads.

    `tick` is called every few rows, and `idle` after each second of silence.
    """

    def __init__(
        self, session: Session, port: "Any", tick: "Callable[[], None]", idle: "Callable[[], None]"
    ) -> None:
        self.module, self.model, self.ledger = session.module, session.model, session.store.ledger
        self.port, self.tick, self.idle = port, tick, idle
        self.request_bytes = 16 + 4 * len(self.module.INPUTS)
        self.request = bytearray(self.request_bytes + 4)
        self.line = bytearray(frames.line_size(self.request_bytes))
        self.line_start, self.line_rest = memoryview(self.line)[:2], memoryview(self.line)[2:]
        words = 1 + self.module.OUTPUT_WORDS
        self.reply = bytearray(4 * min(words, _PIECE_WORDS))
        self.reply_line = bytearray(frames.line_size(len(self.reply)))
        # What to send of each piece: only the first has the letter, and only the last a checksum.
        self.pieces = []
        for done in range(0, words, _PIECE_WORDS):
            left = words - done
            end = frames.line_size(4 * left) if left <= _PIECE_WORDS else 2 + 8 * _PIECE_WORDS
            self.pieces.append(memoryview(self.reply_line)[2 if done else 0 : end])

    @micropython.viper
    def serve(self, letter: int, crc: int, keep_reading: bool) -> int:
        """Answer the row in `request`, and then those that follow on the port.

        Returns how many bytes of something else are in `line`, or minus the reason for
        refusing `request`. One long function, because a viper call costs 500 cycles.
        """
        wait, read, write = self.port.wait, self.port.readinto, self.port.write
        decode, decoding = frames.decode, frames.DECODING
        encode, encoding = frames.encode, frames.ENCODING
        line, line_start, line_rest = self.line, self.line_start, self.line_rest
        request, reply, reply_line, pieces = self.request, self.reply, self.reply_line, self.pieces
        module, step = self.module, self.model.step_fixed
        state, ledger = ptr32(self.model.words), ptr32(self.ledger)
        text, outputs = ptr8(line), ptr32(reply)
        halves, words = ptr16(request), ptr32(request)
        request_bytes, line_bytes = int(self.request_bytes), int(len(line))  # noqa: RUF046
        frozen_at, series_at = int(module.FROZEN_AT), int(module.SERIES_AT)
        time_at, inputs_at = int(module.TIME_AT), int(module.INPUTS_AT)
        before_outputs, reply_words = int(module.OUTPUTS_AT) - 1, int(module.OUTPUT_WORDS) + 1
        series_count = int(max(len(module.SERIES), 1))
        missing = int(module.MISSING)
        reading_word = (request_bytes >> 2) - 1
        reply_letter = (letter | int(protocol.LOWER_CASE)) << 8
        ptr16(reply_line)[0] = 0x3A | reply_letter
        value = 0
        while True:
            sequence = words[0]
            if sequence == (ledger[_SEQUENCE] + 1) & _SEQUENCE_MASK:
                if halves[2] > 1 or halves[3] >= series_count:
                    return -_OUT_OF_RANGE
                for at in range(_TIME_WORD, reading_word + 1):
                    # In halves, because x64 viper loads words without their sign.
                    value = (halves[2 * at + 1] ^ 0x8000) - 0x8000 << 16 | halves[2 * at]
                    if at == _TIME_WORD:
                        in_range = value >= 0 and value < _TIME_WRAP
                    else:
                        in_range = value >= -_LIMIT and value <= _LIMIT
                    if not in_range and value != missing:
                        return -_OUT_OF_RANGE
                state[frozen_at] = halves[2]
                state[series_at] = halves[3]
                state[time_at] = words[_TIME_WORD]
                for at in range(reading_word - _TIME_WORD - 1):
                    state[inputs_at + at] = words[_TIME_WORD + 1 + at]
                step(value)
                ledger[_SEQUENCE] = sequence
                ledger[_FRAME_CRC] = crc
            elif sequence != ledger[_SEQUENCE] or crc != ledger[_FRAME_CRC]:
                return -_OUT_OF_SEQUENCE
            # The outputs are part of the state, so a repeated row gets the same reply.
            done, checksum = 0, reply_letter
            while done < reply_words:
                count = reply_words - done
                at = count = count if count < _PIECE_WORDS else _PIECE_WORDS
                while at:
                    at -= 1
                    outputs[at] = state[before_outputs + done + at]
                if not done:
                    outputs[0] = sequence
                checksum = int(encode(encoding, 4 * count, reply_line, reply, checksum))
                write(pieces[done >> _PIECE_BITS])
                done += count
            if sequence & _LINES_A_TICK - 1 == 0:
                self.tick()
            if not keep_reading:
                return 0

            for _ in wait(_BRIEF_MS):
                break
            else:
                self._wait_long()
            count = int(read(line_start))
            if count != 2 or text[0] != 0x3A or text[1] != letter:
                return count
            rest = read(line_rest)
            if rest:  # None if a UART has timed out
                count += int(rest)
            if count != line_bytes or text[count - 1] != 0x0A:
                return count
            crc = int(decode(decoding, request_bytes, line, request))
            if crc < 0:
                return count

    def _wait_long(self) -> None:
        """Bytecode raises a Ctrl-C at once. Viper would first read the keys that follow it."""
        while True:
            ready = False
            for _ in self.port.wait(_IDLE_MS):
                ready = True
            if ready:
                return
            self.idle()
