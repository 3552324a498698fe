"""Installing a model on a MicroPython board, so that a cut at any point leaves one that works."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hdcast.compile import code
from hdcast.cost import footprint
from hdcast.deploy.pico import layout, learning, rehearsing
from hdcast.deploy.pico.client import SerialTarget
from hdcast.deploy.pico.link import Link
from hdcast.deploy.pico.ports import find_port
from hdcast.deploy.pico.remote import Remote
from hdcast.deploy.pico.survey import Survey, survey
from hdcast.deploy.pico.visit import visit
from hdcast.deploy.saved import Saved
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.progress import Progress, silent
from hdcast.run.simulator import Simulator
from hdcast_firmware import protocol

_TEST_ROWS = 64
_LIBRARY = layout.LIBRARY
_STORE = f"{_LIBRARY}/{layout.PACKAGE}/store.mpy"
_START_SECONDS = 30  # a user's boot.py may first join a network
_SERVER_RAM = 8192  # for the server's buffers, and for the garbage of typed lines


@dataclass(frozen=True)
class Request:
    name: str = "model"
    form: str | None = None
    library: bool = False
    with_store: bool = False
    overwrite: bool = False
    discard_learning: bool = False
    uart: str | None = None


@dataclass(frozen=True)
class Deployment:
    port: str
    machine: str
    micropython: str
    name: str
    form: str
    library: bool
    test_rows: int
    step_microseconds: float
    free_ram: int
    kept_learning: bool
    backups: tuple[str, ...]

    def summary(self) -> str:
        what = f"{_LIBRARY}/{self.name}.mpy" if self.library else "the model and its server"
        lines = [
            f"installed {what} ({self.form}) on {self.port}: {self.machine}, "
            f"MicroPython {self.micropython}",
            f"identical to the simulator over {self.test_rows} test rows; a step takes "
            f"{self.step_microseconds:,.0f} microseconds; {self.free_ram // 1024} KB of RAM free",
        ]
        if self.kept_learning:
            lines.append("it carries on from what it had learned")
        return "\n".join(lines + [f"your earlier file is now {path}" for path in self.backups])


def deploy(
    model: Model,
    port: str | None = None,
    *,
    name: str = "model",
    form: str | None = None,
    library: bool = False,
    with_store: bool = False,
    overwrite: bool = False,
    discard_learning: bool = False,
    uart: str | None = None,
    progress: Progress | None = None,
) -> Deployment:
    """Install `model` with its server, or with `library` only as lib/NAME.mpy.

    Nothing that hdcast did not write is replaced without `overwrite`, which keeps a backup, and
    nothing that the board has learned is lost without `discard_learning`.
    """
    if with_store and not library:
        raise HdcastError("--with-store goes with --library; the server always has its store")
    if library and (uart or discard_learning):
        raise HdcastError("--library installs no server; leave out --uart and --discard-learning")
    code.check_name(name)
    layout.parse_uart(uart)
    progress = progress or silent
    request = Request(name, form, library, with_store, overwrite, discard_learning, uart)
    port = find_port(port)
    progress(f"connecting to {port}")
    with visit(port, may_lose_learning=discard_learning) as remote:
        deployment = install(remote, model, request, progress)
    if not library and not uart:
        progress("checking the restarted board through its server")
        _check_server(model, port)
    return deployment


def install(remote: Remote, model: Model, request: Request, progress: Progress) -> Deployment:
    """Stage the files in the spare slot, rehearse them there, and switch over by renaming."""
    name = request.name
    rivals = [f"{name}.py", f"{name}.mpy", f"{_LIBRARY}/{name}.py", f"{_LIBRARY}/{name}.mpy"]
    found = survey(remote, [*rivals, _STORE] if request.library else [layout.MAIN])
    users_files = _users_files(found, request)
    if request.library:
        learned = learning.for_library(remote, model)
    else:
        learned = learning.for_server(remote, found, model, request.discard_learning)

    progress(f"compiling for {found.machine}")
    form = _choose_form(model, found, request.form)
    slot = found.spare_slot
    staged, moves = _plan(model, found, request, form, learned.written)
    try:
        rehearsal = _rehearse(remote, slot, staged, model, request, progress)
    except BaseException:
        with suppress(HdcastError):
            remote.interrupt()
            remote.call("tidy", layout.HOME, [slot])
        raise

    outbox = _outbox(slot, request)
    backups = remote.call(
        "commit", outbox, users_files + learned.displaced, moves + learned.retired
    )
    if request.library:  # which must not be shadowed
        unwanted = [path for path in rivals[:-1] if path in found.files]
    else:
        unwanted = [*learned.removed, *(other for other in layout.SLOTS if other != slot)]
    remote.call("tidy", layout.HOME, [*unwanted, outbox])
    return Deployment(
        port=remote.port,
        machine=found.machine,
        micropython=found.version,
        name=name,
        form=form,
        library=request.library,
        test_rows=_TEST_ROWS,
        step_microseconds=float(np.median(rehearsal.step_microseconds)),
        free_ram=rehearsal.free_ram,
        kept_learning=learned.carries_on,
        backups=tuple(backups),
    )


def _choose_form(model: Model, found: Survey, wanted: str | None) -> str:
    """`wanted`, or else the fastest form that builds and fits."""
    if wanted not in (None, *found.forms):
        raise HdcastError(f"{found.machine} cannot run the {wanted} form; use {found.forms[0]}")
    *faster, last = (wanted,) if wanted else found.forms
    for form in faster:
        with suppress(HdcastError):
            footprint.require_fit(model, found.board, form)
            return form
    footprint.require_fit(model, found.board, last)
    return last


def _outbox(slot: str, request: Request) -> str:
    """Where files wait to be renamed out of the slot.

    After a power cut within such a rename, littlefs hides the entry that follows the source until
    the next write. So the source's folder must hold nothing that the board needs to start.
    """
    return slot if request.library else f"{slot}/outbox"


def _plan(
    model: Model, found: Survey, request: Request, form: str, states: dict[str, bytes]
) -> tuple[dict[str, bytes], list[list[str]]]:
    """The files to stage in the spare slot, and the renames that put them to use."""
    slot, board, name = found.spare_slot, found.board, request.name
    if request.library:
        has_store = request.with_store or _STORE in found.files
        files = layout.store_files(board) if has_store else {}
        files[f"{_LIBRARY}/{name}.mpy"] = code.module_binary(model, name, board, form)
    else:
        files = layout.board_files(model, name, board, form, request.uart, slot)
    staged, moves = {}, []
    for path, data in (states | files).items():
        source = path
        if not path.startswith(f"{slot}/"):
            source = f"{_outbox(slot, request)}/{path.rpartition('/')[2]}"
            moves.append([source, path])
        staged[source] = data
    return staged, moves


def _rehearse(
    remote: Remote,
    slot: str,
    staged: dict[str, bytes],
    model: Model,
    request: Request,
    progress: Progress,
) -> rehearsing.Rehearsal:
    serves = not request.library
    rehearsal = rehearsing.rehearse(
        remote,
        slot,
        staged,
        model,
        request.name,
        rehearsing.make_vectors(model, _TEST_ROWS),
        progress,
        also_import=(f"{layout.PACKAGE}.board",) if serves else (),
        spare_bytes=2 * rehearsing.flash_bytes(len(Saved(model).to_bytes())) * serves,
    )
    if not rehearsal.identical:
        raise HdcastError(
            f"the board on {remote.port} computed other results than the simulator, so nothing "
            "was installed; try another --form, or another release of MicroPython"
        )
    if serves and rehearsal.free_ram < _SERVER_RAM:
        raise HdcastError(
            f"the model leaves the board on {remote.port} too little RAM for the server; "
            "train with a smaller --max-ram"
        )
    if request.uart and (fault := remote.call("try_uart", slot, layout.parse_uart(request.uart))):
        raise HdcastError(f"the board refuses --uart {request.uart} ({fault}); see its pinout")
    return rehearsal


def _users_files(found: Survey, request: Request) -> list[str]:
    """The files in the way that hdcast did not write."""
    paths = []
    for path, start in found.files.items():
        if start is None:
            raise HdcastError(f"{path} on the board is a folder; rename it")
        is_module = path.endswith(".mpy") and b"step_fixed" in start and b"STATE_WORDS" in start
        if not (path in (layout.SETTINGS, _STORE) or start == layout.MAIN_SOURCE or is_module):
            paths.append(path)
    if paths and not request.overwrite:
        other_way = "choose another --name" if request.library else "use --library"
        raise HdcastError(
            f"the board has your own {' and '.join(paths)}; {other_way}, or add --overwrite to "
            "keep it as a .bak file"
        )
    return paths


def _check_server(model: Model, port: str) -> None:
    with Link(port) as link:
        link.command(protocol.STATUS, _START_SECONDS)
    rows = rehearsing.make_vectors(model, _TEST_ROWS)
    with Simulator(model) as simulator, SerialTarget(model, port, scratch=True) as board:
        if not np.array_equal(board.run(rows), simulator.run(rows)):
            raise HdcastError(
                f"the server on {port} answers differently from the simulator; "
                "see whether the board's boot.py interferes, and deploy again"
            )
