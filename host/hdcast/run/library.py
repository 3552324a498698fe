"""Building C into a library for this computer, and loading it."""

import atexit
import ctypes
import platform
import sys
import sysconfig
import tempfile
from pathlib import Path

from hdcast.compile.toolchain import compile_c
from hdcast.errors import HdcastError

# A source marks its public functions with EXPORT.
_PREAMBLE = """
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
/* The entry point, which would otherwise come from the C library. */
int __stdcall DllMainCRTStartup(void *module, unsigned long reason, void *reserved) { return 1; }
#else
#define EXPORT __attribute__((visibility("default")))
#endif
"""
_FLAGS = (
    *("-O1", "-s", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-mcpu=baseline"),
    "-fno-strict-aliasing",
)
_WINDOWS_PROCESSORS = {"win-amd64": "x86_64", "win-arm64": "aarch64", "win32": "x86"}


def host_target() -> str:
    """Zig's name for this Python's platform, which is not the machine's under emulation.

    Naming it also keeps zig from looking for Xcode or Visual Studio.
    """
    if sys.platform == "win32":
        return f"{_WINDOWS_PROCESSORS[sysconfig.get_platform()]}-windows-gnu"
    if sys.platform == "darwin":
        return f"{platform.machine().replace('arm64', 'aarch64')}-macos"
    return "native"


def build(source: str, target: str) -> bytes:
    return compile_c(_PREAMBLE + source, ("-target", target, *_FLAGS))


def load(source: str) -> ctypes.CDLL:
    built = build(source, host_target())
    folder = tempfile.TemporaryDirectory(prefix="hdcast-", ignore_cleanup_errors=True)
    path = Path(folder.name, "kernel.dll" if sys.platform == "win32" else "kernel.so")
    try:
        path.write_bytes(built)
        library = ctypes.CDLL(str(path))
    except OSError as error:
        folder.cleanup()
        raise HdcastError(
            f"cannot load the simulator ({error}); set TMPDIR to a folder where programs may run"
        ) from error
    if sys.platform == "win32":  # which cannot delete a library that is loaded
        atexit.register(folder.cleanup)
        atexit.register(ctypes.windll.kernel32.FreeLibrary, ctypes.c_void_p(library._handle))
    else:
        folder.cleanup()
    return library
