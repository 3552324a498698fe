"""Running `hdcast emulate` in tests."""

import subprocess
import threading
from contextlib import contextmanager

import pytest
from commands import PROGRAM


@contextmanager
def emulate(firmware, *options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*PROGRAM, "emulate", "--firmware", firmware, *options]
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        watchdog = threading.Timer(900, process.kill)
        watchdog.start()
        try:
            yield process, process.stdout.readline().strip()
        finally:
            watchdog.cancel()
            process.kill()


def shown(process, words):
    for line in process.stderr:
        print(line, end="")
        if words in line:
            return line
    pytest.fail(f"the board never showed {words!r}")
