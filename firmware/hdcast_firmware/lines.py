"""Reading lines of any length a byte at a time, with echo and backspace for a person."""

import sys

if sys.implementation.name != "micropython":
    from collections.abc import Callable
    from typing import Any

    from hdcast_firmware.cpython import const, micropython, ptr8

_IDLE_MS = const(1000)
_TYPING_MS = const(20)  # a program does not pause for this long within a line; a person does
_COLON = const(0x3A)
_NEWLINE = const(0x0A)
_RETURN = const(0x0D)
_CONTROL_C = const(0x03)
_BACKSPACE = const(0x08)
_DELETE = const(0x7F)


class Lines:
    """With `console`, a Ctrl-C that arrives as a byte interrupts, as one on USB does.

    `idle` is called after each second of silence.
    """

    def __init__(self, port: "Any", limit: int, console: bool, idle: "Callable[[], None]") -> None:
        self.line = bytearray(limit)
        self._port, self._console, self._idle = port, console, idle
        self._byte = bytearray(1)
        self.put_back(bytearray())

    def put_back(self, data: bytearray) -> None:
        """Have bytes that were read elsewhere come first."""
        self._put_back = data
        self._left = len(data)

    def in_step(self) -> bool:
        """Whether the port's next byte is the first of a line."""
        return self._byte[0] == _NEWLINE and not self._left

    @micropython.viper
    def read(self) -> int:
        """Fill `line` and return its size: more than fits if it is overlong, -1 at the end."""
        wait, readinto, buffer = self._port.wait, self._port.readinto, self._byte
        line, received = ptr8(self.line), ptr8(buffer)
        limit = int(len(self.line))  # noqa: RUF046
        left = int(self._left)
        size = echoed = 0
        while True:
            editable = size > 0 and size <= limit and line[0] != _COLON
            if left:
                received[0] = int(self._put_back[0 - left])
                left -= 1
                self._left = left
            else:
                unseen = editable and echoed < size
                silent = True
                for _ in wait(_TYPING_MS if unseen else _IDLE_MS):
                    silent = False
                if silent:
                    if unseen:
                        self._echo(echoed, size)
                        echoed = size
                    else:
                        self._idle()
                    continue
                if not readinto(buffer):
                    return -1  # an unfinished line may be half a number, so it is dropped
            byte = received[0]
            if byte == _NEWLINE or byte == _RETURN:  # noqa: SIM109 (a tuple is slow in viper)
                if echoed:
                    self._echo(echoed, size)
                    self._port.write(b"\r\n")
                return size
            if byte == _CONTROL_C and self._console:
                raise KeyboardInterrupt
            if editable and (byte == _BACKSPACE or byte == _DELETE):  # noqa: SIM109
                size -= 1
                if echoed > size:
                    echoed = size
                    self._port.write(b"\b \b")
            elif size < limit:
                line[size] = byte
                size += 1
            else:
                size = limit + 1

    def _echo(self, start: int, end: int) -> None:
        self._port.write(self.line[start:end])
