"""Installing a model on a Pi, and fetching what it has learned."""

import base64
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import hdcast_boards
from hdcast.compile.code import check_name
from hdcast.deploy import saved
from hdcast.deploy.pi import folder, ssh
from hdcast.deploy.pico.layout import firmware_source
from hdcast.deploy.pico.rehearsing import expected_crc, make_vectors
from hdcast.errors import HdcastError
from hdcast.files import PathLike
from hdcast.model import Model, modelfile
from hdcast.progress import Progress, silent
from hdcast_boards import Board

HOME = ".local/share/hdcast"
_TEST_ROWS = 500


def deploy(
    model: Model,
    host: str,
    *,
    name: str = "model",
    board: Board | None = None,
    serial_port: str = folder.DEFAULT_SERIAL_PORT,
    ssh_options: Sequence[str] = (),
    ssh_config: PathLike | None = None,
    service: bool = True,
    forget: bool = False,
    progress: Progress | None = None,
) -> list[str]:
    """Upload, compare with the simulator, then switch over. Returns lines for the user.

    Only `forget` deletes what has been learned there.
    """
    progress = progress or silent
    board = board or hdcast_boards.load("pi")
    if board.mpy_arch:
        raise HdcastError(f"--host is for a Pi, not a {board.title}; set --board pi")
    request = install_request(model, name, board, serial_port if service else None, progress)
    progress(f"installing on {host}")
    reply = ssh.ask(
        host, request | {"forget": forget}, ssh_options, ssh_config, partial(_carried, model)
    )
    lines = [f"installed {name} on {host}: {_TEST_ROWS} test rows are identical to the simulator"]
    if request["stem"] in reply["learned"]:
        lines.append("it carries on from what it had learned")
    if set(reply["learned"]) - {request["stem"], *request["earlier_stems"]}:
        lines.append("what earlier models learned is kept: deploy one again to carry on with it")
    if not service:
        lines.append(f"run it there with: python3 ~/{HOME}/{name}/current/serve_{name}.py")
    else:
        lines.append(f"{folder.unit_name(name)} serves it on {reply['port']}")
        if not reply["lingers"]:
            lines.append(
                "it stops when you log out, until you run: sudo loginctl enable-linger $USER"
            )
    return lines


def pull(
    host: str,
    *,
    name: str = "model",
    ssh_options: Sequence[str] = (),
    ssh_config: PathLike | None = None,
) -> Model:
    """The deployed model with what it has learned. Its service restarts, in order to save."""
    reply = ssh.ask(host, _request("fetch", name), ssh_options, ssh_config)
    model = modelfile.from_bytes(base64.b64decode(reply["model"]))
    if not reply["states"]:
        return model
    for state in reply["states"]:  # newest first, as the server tries them
        try:
            return saved.learning_on(saved.parse(model, base64.b64decode(state)).model)
        except saved.Unfit:
            print(f"note: skipping a damaged saved state on {host}", file=sys.stderr)
    raise HdcastError(f"every saved state on {host} is damaged; use the model that you deployed")


def install_request(
    model: Model, name: str, board: Board, serial_port: str | None, progress: Progress = silent
) -> dict[str, Any]:
    request = _request("install", name)
    unit = serial_port and folder.unit_text(name, f"{request['folder']}/current", serial_port)
    progress("compiling for 32-bit and 64-bit ARM")
    files = folder.folder_files(model, board, name)
    rows = make_vectors(model, _TEST_ROWS)
    return request | {
        "files": {path: base64.b64encode(content).decode() for path, content in files.items()},
        "rows": base64.b64encode(rows.astype("<i4").tobytes()).decode(),
        "crc": expected_crc(model, rows),
        "board_installer": firmware_source("installer"),
        "stem": saved.stem(model),
        "earlier_stems": saved.earlier_stems(model),
        "unit": unit,
        "serial_port": serial_port,
        "forget": False,
    }


def _carried(model: Model, states: dict[str, str]) -> str | None:
    found = saved.to_carry(model, {name: base64.b64decode(data) for name, data in states.items()})
    return base64.b64encode(found.to_bytes()).decode() if found else None


def _request(action: str, name: str) -> dict[str, Any]:
    check_name(name)
    return {
        "action": action,
        "name": name,
        "folder": f"{HOME}/{name}",
        "unit_name": folder.unit_name(name),
        "model_file": folder.model_file(name),
    }
