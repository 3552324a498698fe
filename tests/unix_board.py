"""Unix MicroPython dressed as a board: a serial port, a filesystem, resets, and a faulty cable."""

import os
import select
import subprocess
import threading
import tty
from contextlib import contextmanager, suppress

REPL_KEYS = {"plain": b"\r\x03", "raw": b"\r\x03\r\x01", "upload": b"\r\x03\r\x01\x05A\x01x = ("}


class UnixBoard:
    """Runs main.py and then the REPL in `folder`, behind the pty that `port` links to.

    The unix port exits where a board would soft reset, so this starts it again. `to_board` and
    `to_host` may be replaced by functions that spoil the bytes passing by. A `boot_script` runs
    in place of main.py, and is given that name when it is to run it.
    """

    def __init__(self, micropython, folder, boot_script=None):
        self.folder, self.port = folder / "flash", str(folder / "port")
        self.folder.mkdir(exist_ok=True)
        self.to_board = self.to_host = bytes
        self._micropython, self._boot_script = micropython, boot_script
        self._lock = threading.RLock()
        self._console, self._terminal = _raw_pty()
        self._cable = None
        self._running = True
        self.plug_in()
        self._boot()
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._running = False
        self._thread.join()
        self._process.kill()
        self._process.wait()
        self.unplug()
        os.close(self._console)
        os.close(self._terminal)

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def power_cycle(self):
        with self._lock:
            self._process.kill()
            self._process.wait()
            self._boot()

    def ignore_newlines_until_reset(self):
        """As a board's REPL does. The unix port's takes one for a carriage return."""
        self._ignored = b"\n"

    def plug_in(self):
        with self._lock:
            self._cable = _raw_pty()
            os.set_blocking(self._cable[0], False)
            os.symlink(os.ttyname(self._cable[1]), self.port)

    def unplug(self):
        with self._lock:
            if self._cable:
                os.unlink(self.port)
                for end in self._cable:
                    os.close(end)
                self._cable = None

    def _boot(self, raw_repl=False):
        tty.setraw(self._terminal)
        script = [self._boot_script] if self._boot_script else []
        if not raw_repl and (script or (self.folder / "main.py").exists()):
            script.append("main.py")
        self._awaits_raw_repl = raw_repl
        self._last_output = self._ignored = b""
        self._process = subprocess.Popen(
            [self._micropython, "-i", *script],
            cwd=self.folder,
            env={"MICROPYPATH": ":.frozen:lib", "HOME": str(self.folder.parent / "nowhere")},
            stdin=self._terminal,
            stdout=self._terminal,
            stderr=self._terminal,
        )

    def _relay(self):
        while self._running:
            with suppress(OSError):  # the cable may be pulled meanwhile
                select.select([self._console, *(self._cable or [])[:1]], [], [], 0.005)
            with self._lock:
                exited = self._process.poll() is not None
                if _readable(self._console):
                    self._pass_to_host(os.read(self._console, 4096))
                elif exited:
                    raw_repl = self._last_output.endswith(b"OK\r\n")
                    self._pass_to_host(b"MPY: soft reboot\r\n")
                    self._boot(raw_repl)
                elif self._cable and _readable(self._cable[0]):
                    data = os.read(self._cable[0], 1024).translate(None, self._ignored)
                    os.write(self._console, self.to_board(data))

    def _pass_to_host(self, data):
        self._last_output = (self._last_output + data)[-8:]
        if self._awaits_raw_repl and self._last_output.endswith(b">>> "):
            self._awaits_raw_repl = False
            os.write(self._console, b"\x01")
        data = self.to_host(data)
        if self._cable:
            with suppress(BlockingIOError):  # like USB, drop what nobody reads
                os.write(self._cable[0], data)


@contextmanager
def null_modem():
    """The names of two serial ports that are wired to each other."""
    (left, left_port), (right, right_port) = _raw_pty(), _raw_pty()
    done = threading.Event()

    def relay():
        while not done.is_set():
            for source in select.select([left, right], [], [], 0.01)[0]:
                os.write(right if source == left else left, os.read(source, 4096))

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield os.ttyname(left_port), os.ttyname(right_port)
    finally:
        done.set()
        thread.join()
        for end in (left, left_port, right, right_port):
            os.close(end)


def _raw_pty():
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, slave


def _readable(descriptor):
    return bool(select.select([descriptor], [], [], 0)[0])
