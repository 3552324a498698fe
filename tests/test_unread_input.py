"""MicroPython misses Ctrl-C once 511 bytes wait unread on USB, so we must not leave them there."""

import os
import tty

import pytest
from device_models import plain_model

import hdcast_boards
from hdcast.deploy.pico import SerialTarget, board_files, pull
from hdcast.deploy.pico.remote import Remote
from hdcast.errors import HdcastError

BUSY_PROGRAM = "import time\nwhile True:\n    print('error: no sensor')\n    time.sleep(3)\n"


def test_a_board_that_never_answers_is_sent_seven_bytes_and_no_ctrl_c():
    master, slave = os.openpty()
    tty.setraw(slave)
    with pytest.raises(HdcastError, match="no answer"):
        pull(os.ttyname(slave))
    sent = os.read(master, 4096)
    os.close(master)
    os.close(slave)
    assert len(sent) <= 7 and b"\x03" not in sent


@pytest.mark.firmware
def test_a_users_program_can_be_interrupted_after_unanswered_commands(boot_pico):
    pico = boot_pico({"main.py": BUSY_PROGRAM})
    pico.usb.read_until(b"no sensor")
    for ask in (pull, pull, lambda port: SerialTarget(plain_model(), port)):
        with pytest.raises(HdcastError, match="no answer"):
            ask(pico.port)
    pico.usb.read_all()
    pico.usb.read_until(b"no sensor")  # it was left running
    Remote(pico.port).interrupt()


@pytest.mark.firmware
def test_a_server_on_a_uart_says_so_on_usb_and_keeps_it_empty(boot_pico):
    model = plain_model()
    pico = boot_pico(board_files(model, "model", hdcast_boards.load("pico"), "native", "0,0,1"))
    pico.uart.read_until(b"try: help")
    with pytest.raises(HdcastError, match="serves on a UART"):
        pull(pico.port)
    pico.usb.write(b"x" * 1500 + b"\n")
    pico.usb.read_until(b"serves on a UART")
    assert pull(pico.uart.port).identity == model.identity
    Remote(pico.port).interrupt()
