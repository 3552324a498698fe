"""The self-contained folder that serves a model under CPython."""

import platform
import re
import sys
from pathlib import Path

import hdcast_boards
from hdcast.compile import code
from hdcast.deploy import saved
from hdcast.deploy.pico.layout import LINUX_SOURCES, PACKAGE, firmware_source
from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model, modelfile
from hdcast_boards import Board

DEFAULT_SERIAL_PORT = "header"  # which the server turns into the device on pins 8 and 10
UNIT_MARK = "# Written by hdcast. Use `systemctl --user edit` for changes: a deploy keeps those."
_MACHINES = {"aarch64": "pi", "arm": "pi32"}

_LAUNCHER = '''\
#!/usr/bin/env python3
"""Serves the model `{name}`. Written by hdcast; see --help."""

import os
import sys

from {package}.linux import main

# With links resolved, a running server keeps its own files while a deploy switches to others.
here = os.path.dirname(os.path.realpath(__file__))
state = os.path.realpath(os.path.join(here, "state"))
model_file = os.path.join(here, "{model_file}")
sys.argv[1:1] = ["{name}", "--state", state, "--model-file", model_file]
sys.exit(main())
'''

_UNIT = """\
{mark}
[Unit]
Description=hdcast forecaster {name}
StartLimitIntervalSec=0

[Service]
ExecStart=/usr/bin/env python3 %h/{folder}/serve_{name}.py --port {port}
Restart=always
RestartSec=5
NoNewPrivileges=yes

[Install]
WantedBy=default.target
"""


def export_folder(model: Model, folder: PathLike, board: Board, name: str) -> list[Path]:
    """Write the module, its kernel for either kind of Pi and for this machine, and the server."""
    files = folder_files(model, board, name)
    files[unit_name(name)] = unit_text(name, name, DEFAULT_SERIAL_PORT).encode()
    states = {
        f"state/{path.name}": path.read_bytes() for path in Path(folder).glob("state/hdcast-*")
    }
    if carried := saved.to_carry(model, states):
        path = f"state/{saved.stem(model)}{saved.STATE}"
        files |= {f"{path}.bak": states[path]} if path in states else {}
        files[path] = carried.to_bytes()
    for path, content in files.items():
        write_atomically(Path(folder, path), content)
    return [Path(folder, path) for path in files]


def folder_files(model: Model, board: Board, name: str) -> dict[str, bytes]:
    launcher = _LAUNCHER.format(name=name, package=PACKAGE, model_file=model_file(name))
    files = {
        f"{name}.py": code.module_source(model, name, board, "ctypes").encode(),
        f"lib{name}.c": code.library_source(model, name).encode(),
        f"serve_{name}.py": launcher.encode(),
        model_file(name): modelfile.to_bytes(model),
    }
    boards: dict[str, Board | None] = {m: hdcast_boards.load(b) for m, b in _MACHINES.items()}
    if sys.platform == "linux":
        boards.setdefault(platform.machine(), None)
    for machine, target in boards.items():
        files[f"lib{name}-{machine}.so"] = code.shared_library(model, name, target)
    for source in LINUX_SOURCES:
        files[f"{PACKAGE}/{source}"] = firmware_source(source.removesuffix(".py")).encode()
    return files


def model_file(name: str) -> str:
    return f"{PACKAGE}/{name}.hdc"  # out of the way of the user's own model files


def unit_name(name: str) -> str:
    return f"hdcast-{name}.service"


def unit_text(name: str, folder: str, serial_port: str) -> str:
    """A systemd user unit. `folder` is relative to the home folder."""
    if serial_port != DEFAULT_SERIAL_PORT and not re.fullmatch(
        r"/[A-Za-z0-9_./:+,=-]+", serial_port
    ):
        raise HdcastError(
            f"{serial_port!r} is not a device's path; set --serial-port to one like /dev/ttyUSB0"
        )
    return _UNIT.format(mark=UNIT_MARK, name=name, folder=folder, port=serial_port)
