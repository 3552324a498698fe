"""The simulator for Windows and macOS, and the ports of Windows, as far as Linux can try them."""

import io
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import serial
from device_models import rooms_model

import hdcast
from hdcast.compile.toolchain import compile_c
from hdcast.deploy.pico import ports
from hdcast.deploy.pico.rehearsing import make_vectors
from hdcast.errors import HdcastError
from hdcast.files import standard_input
from hdcast.run import library
from hdcast.run.simulator import Simulator, library_source

# Loads the library as ctypes does, runs the rows, and writes the state to standard output.
LOADER = """
__declspec(dllimport) void *LoadLibraryA(const char *);
__declspec(dllimport) void *GetProcAddress(void *, const char *);
__declspec(dllimport) void *GetStdHandle(int);
__declspec(dllimport) int WriteFile(void *, const void *, int, int *, void *);
__declspec(dllimport) void ExitProcess(int);
typedef void Run(int *, int *, int *, long long, int *, int *, long long);
typedef int Step(int *, int *, int);

void start(void)
{
    int written;
    void *kernel = LoadLibraryA("kernel.dll");
    Run *run = GetProcAddress(kernel, "hdcast_run");
    Step *step = GetProcAddress(kernel, "hdcast_step");
    if (!run || !step)
        ExitProcess(1);
    run(state, tables, rows, COUNT, 0, 0, 0);
    step(state, tables, 1234);
    WriteFile(GetStdHandle(-11), state, sizeof state, &written, 0);
    ExitProcess(0);
}
"""


@pytest.fixture
def wine(tmp_path):
    """Runs a Windows program in `tmp_path`, and returns its output."""
    if not shutil.which("wine"):
        pytest.skip("wine is not on PATH")
    prefix = tmp_path / "wine"
    # Without the overrides, Wine would offer to download .NET and a browser.
    settings = {"WINEPREFIX": str(prefix), "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=d"}
    environment = os.environ | settings | {"WINEDEBUG": "-all", "DISPLAY": ""}

    def run(program):
        with open(tmp_path / "output", "wb") as output:
            options = {"cwd": tmp_path, "env": environment, "stdout": output, "timeout": 600}
            subprocess.run(["wine", program], check=True, **options)
        return (tmp_path / "output").read_bytes()

    yield run
    subprocess.run(["wineserver", "--kill"], env=environment)  # only this prefix's
    shutil.rmtree(prefix, ignore_errors=True)  # 700 MB


def test_the_simulator_for_windows_equals_this_one(wine, tmp_path):
    model = rooms_model()
    rows = make_vectors(model, 300)
    tables = np.frombuffer(model.program.table_bytes, np.int32)
    data = f"#define COUNT {len(rows)}\n" + "".join(
        f"static int {name}[] = {{{', '.join(map(str, words.ravel()))}}};\n"
        for name, words in {"state": model.state, "tables": tables, "rows": rows}.items()
    )
    target = "x86_64-windows-gnu"
    flags = ["-target", target, "-O1", "-s", "-nostdlib", "-lkernel32", "-Wl,--entry=start"]
    (tmp_path / "loader.exe").write_bytes(compile_c(data + LOADER, flags))
    (tmp_path / "kernel.dll").write_bytes(library.build(library_source(model.program), target))
    simulator = Simulator(model)
    simulator.run(rows)
    simulator.step_fixed(1234)
    assert wine("loader.exe") == simulator.words.tobytes()


@pytest.mark.parametrize(("machine", "cpu"), [("arm64", 0x0100000C), ("x86_64", 0x01000007)])
def test_the_simulator_for_macos_is_one_that_its_loader_accepts(monkeypatch, machine, cpu):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr("platform.machine", lambda: machine)
        target = library.host_target()
    built = library.build(library_source(rooms_model().program), target)
    magic, found_cpu, _, kind, count, _, flags, _ = struct.unpack_from("<8I", built)
    dynamic_library, nothing_undefined, signature = 6, 1, 0x1D
    assert (magic, found_cpu, kind) == (0xFEEDFACF, cpu, dynamic_library)
    assert flags & nothing_undefined
    commands, at = [], 32
    for _ in range(count):
        command, size = struct.unpack_from("<2I", built, at)
        commands.append(command)
        at += size
    assert signature in commands or machine != "arm64"
    assert b"/usr/lib/libSystem.B.dylib" in built[:at]  # macOS refuses a library that needs none
    assert b"_hdcast_run\0" in built and b"_hdcast_step\0" in built


def test_a_com_port_is_not_taken_for_a_path(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        addresses = [ports.device_address(port) for port in ("COM3", "COM12@9600")]
    assert addresses == ["COM3", "COM12"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (PermissionError(13, "Access is denied."), "another program is using it"),
        (FileNotFoundError(2, "The system cannot find the file specified."), "no such port"),
    ],
)
def test_windows_reasons_for_not_opening_a_port_are_named(monkeypatch, error, cause):
    def fail(device, *_, **__):
        raise serial.SerialException(f"could not open port {device!r}: {error!r}")

    monkeypatch.setattr(serial, "Serial", fail)
    with pytest.raises(HdcastError, match=f"COM3: .*{cause}"):
        ports.open_port("COM3")


def test_a_pipe_on_windows_is_read_live_though_it_claims_to_be_seekable(monkeypatch):
    reader, writer = os.pipe()
    os.write(writer, b"21.5\n")
    claiming = SimpleNamespace(fileno=lambda: reader, buffer=io.BytesIO())
    with monkeypatch.context() as patch:
        for name, value in {"platform": "win32", "stdin": claiming, "__stdin__": claiming}.items():
            patch.setattr(sys, name, value)
        pipe = standard_input()
    assert not pipe.seekable() and pipe.read1() == b"21.5\n"
    os.close(reader)
    os.close(writer)


def test_only_the_emulated_pico_needs_modules_that_windows_lacks():
    importing = re.compile(r"(?m)^(import|from) (fcntl|termios|tty|pty|pwd|grp|resource)\b")
    sources = Path(hdcast.__file__).parent.rglob("*.py")
    needing = {path.stem for path in sources if importing.search(path.read_text(encoding="utf-8"))}
    assert needing == {"emulated", "wire"}
