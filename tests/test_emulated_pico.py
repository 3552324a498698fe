"""The emulated Pico on which the firmware tests stand."""

import subprocess
import sys

import pytest
import serial

from hdcast.run.emulator.firmware import GuestError

pytestmark = pytest.mark.firmware

ECHO = "import sys\nwhile True:\n    print('got', sys.stdin.readline().strip())\n"


def test_runs_code_with_preloaded_files(boot_pico):
    pico = boot_pico({"lib/answer.py": "VALUE = 42"})
    assert pico.run("import answer\nprint(answer.VALUE)") == "42\n"
    with pytest.raises(GuestError, match="ZeroDivisionError"):
        pico.run("answer.VALUE // 0")


def test_a_power_cycle_keeps_flash_and_loses_ram(boot_pico):
    pico = boot_pico()
    pico.run("kept = 1\nwith open('note', 'w') as file: file.write('x' * 5000)")
    pico.power_cycle()
    assert pico.run("print('kept' in globals(), len(open('note').read()))") == "False 5000\n"
    assert boot_pico(image=pico.flash()).files() == {"note": b"x" * 5000}


def test_the_port_serves_mpremote_and_survives_a_reset(boot_pico, tmp_path):
    pico = boot_pico({})
    (tmp_path / "main.py").write_text(ECHO)
    mpremote = [sys.executable, "-m", "mpremote", "connect", pico.port]
    subprocess.run([*mpremote, "cp", tmp_path / "main.py", ":", "+", "reset"], check=True)
    with serial.Serial(pico.port, timeout=1) as port:
        for _ in range(60):  # lines sent before the reset takes hold are lost
            port.write(b"hello\n")
            if port.read_until(b"got hello\r\n").endswith(b"got hello\r\n"):
                break
        else:
            pytest.fail("main.py never answered")
    assert pico.run("print(1 + 1)") == "2\n"


def test_the_uart_carries_more_than_its_fifo(boot_pico):
    program = (
        "from machine import UART\nuart = UART(0, 115200, timeout=5000, timeout_char=100)\n"
        "uart.write('ready\\n')\nuart.write(uart.readline().upper())"
    )
    pico = boot_pico({"main.py": program})
    assert pico.uart.read_until() == b"ready\n"
    pico.uart.write(b"abc" * 50 + b"\n")
    assert pico.uart.read_until() == b"ABC" * 50 + b"\n"


def test_cycle_counts_are_exact(boot_pico):
    pico = boot_pico()
    pico.run("""
        @micropython.asm_thumb
        def spin(r0):
            label(again)
            sub(r0, 1)
            bne(again)
    """)
    assert pico.cycles("pass") == [0]
    _, short, long = pico.cycles("f(n)", "f = spin", "for n in (1, 10, 1010)")
    assert long - short == 1000 * 3
