"""Runs the server under MicroPython, on USB or a UART."""

import select
import sys

import micropython

from hdcast_firmware.protocol import ON_UART
from hdcast_firmware.server import Server
from hdcast_firmware.session import Session
from hdcast_firmware.store import NOR_FLASH

if sys.implementation.name != "micropython":
    from typing import Any


class Port:
    def __init__(self, source: "Any", sink: "Any") -> None:
        poller: Any = select.poll()
        poller.register(source, select.POLLIN)
        self.wait, self.readinto, self.write = poller.ipoll, source.readinto, sink.write


class UartPort:
    """A UART. It also empties USB's input, since once that is full MicroPython misses Ctrl-C."""

    def __init__(self, uart: "Any") -> None:
        self.readinto, self.write = uart.readinto, uart.write
        self._usb: Any = sys.stdin.buffer
        self._byte = bytearray(1)
        self._poller: Any = select.poll()
        self._poller.register(uart, select.POLLIN)
        self._poller.register(self._usb, select.POLLIN)

    def wait(self, milliseconds: int) -> "tuple[bool, ...]":
        while True:
            on_uart = on_usb = False
            for event in self._poller.ipoll(milliseconds):
                if event[0] is self._usb:
                    on_usb = True
                else:
                    on_uart = True
            if on_usb:
                self._read_usb()
            if on_uart or not on_usb:
                return (True,) if on_uart else ()

    def _read_usb(self) -> None:
        self._usb.readinto(self._byte)
        if self._byte[0] == 0x03:
            raise KeyboardInterrupt
        if self._byte[0] in (0x0A, 0x0D):
            print(ON_UART)


def serve(name: str, state_folder: str, model_file: str, uart: "list[int] | None") -> None:
    """Serve the module `name` until Ctrl-C. `uart` is its number, TX and RX pins and baud rate."""
    port = uart_port(*uart) if uart else Port(sys.stdin.buffer, sys.stdout.buffer)
    session = Session(__import__(name), state_folder, model_file, NOR_FLASH)
    try:
        Server(session, port, console=not uart).run()
    except KeyboardInterrupt:
        pass
    finally:
        _save_and_report(session)


def uart_port(number: int, tx: int, rx: int, baud: int) -> UartPort:
    from machine import UART, Pin

    # The pull-up keeps an unplugged line from reading as noise.
    pins = {"tx": Pin(tx), "rx": Pin(rx, Pin.IN, Pin.PULL_UP)}
    uart = UART(number, baud, rxbuf=2048, timeout=1000, timeout_char=100, **pins)
    return UartPort(uart)


def _save_and_report(session: Session) -> None:
    """mpremote follows its Ctrl-C with a soft reset, and may send a second Ctrl-C first."""
    saved = None
    while saved is None:
        try:
            micropython.kbd_intr(-1)
            saved = session.save()
        except KeyboardInterrupt:
            pass
        finally:
            micropython.kbd_intr(3)
    outcome = "its state is saved" if saved else f"NOT saved: {session.store.problem}"
    print("# hdcast has stopped; " + outcome)
