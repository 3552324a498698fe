"""The board's half of a deploy. The host sends this file through mpremote and calls into it."""

import gc
import os
import sys
import time
from array import array
from binascii import b2a_base64, crc32, hexlify

if sys.implementation.name != "micropython":
    from typing import Any


def survey(home: str, paths: "list[str]") -> "dict[str, object]":
    """Facts about the board, the start of each of `paths` that exists, and of saved states."""
    gc.collect()
    states = [name for name in _list(home) if name.split(".")[-1] in ("state", "previous")]
    return {
        "machine": getattr(sys.implementation, "_machine", sys.platform),
        "version": sys.implementation.version[:3],
        "mpy": getattr(sys.implementation, "_mpy", 0),
        "free_ram": gc.mem_free(),  # type: ignore[attr-defined]
        "files": {path: _start(path, 2048) for path in paths if _kind(path)},
        "states": {name: _start(home + "/" + name, 32) for name in states},
    }


def prepare(staging: str, folders: "list[str]") -> int:
    """Empty the staging folder and make `folders`. Returns the free bytes."""
    _remove(staging)
    for folder in folders:
        _make_folder(folder)
    sizes = os.statvfs(".")
    return sizes[1] * sizes[4]


def run_rows(module: "Any", file: "Any", timed: "Any" = None) -> int:
    """The CRC-32 of the outputs after each row in `file`, and then of the state. A Pi runs it too.

    `timed`, if given, makes each call of the step.
    """
    model = module.Model()
    words, step, inputs = model.words, model.step_fixed, module.OUTPUTS_AT
    row = array("i", [0] * (inputs + 1))
    outputs = words[inputs : inputs + module.OUTPUT_WORDS]
    crc = 0
    while file.readinto(row):
        words[:inputs] = memoryview(row)[:inputs]
        timed(step, row[-1]) if timed else step(row[-1])
        crc = crc32(outputs, crc)
    return crc32(words, crc)


def rehearse(staging: str, name: str, vectors: str, others: "list[str]") -> "dict[str, object]":
    """Step the staged module through the rows in `vectors`, timing each. Imports `others` too."""
    ticks_us, ticks_diff = time.ticks_us, time.ticks_diff  # type: ignore[attr-defined]
    times, kept = [], [None]

    def timed(step: "Any", reading: int) -> None:
        kept[0] = step  # and with it the state, while the free RAM is measured
        first = ticks_us()
        second = ticks_us()
        step(reading)
        third = ticks_us()
        times.append(ticks_diff(third, second) - ticks_diff(second, first))

    sys.path.insert(0, staging)
    for other in others:
        __import__(other)
    began = ticks_us()
    module = __import__(name)
    import_us = ticks_diff(ticks_us(), began)
    with open(vectors, "rb") as file:
        crc = run_rows(module, file, timed)
    os.remove(vectors)
    gc.collect()
    return {
        "crc": crc,
        "import_us": import_us,
        "step_us": times,
        "free_ram": gc.mem_free(),  # type: ignore[attr-defined]
        "clock_hz": _clock_hz(),
    }


def saved_files() -> "dict[str, int]":
    """The size of each file of a store, in the root or a folder just below it."""
    sizes = {}
    for folder in [""] + [name + "/" for name in os.listdir() if _kind(name) == "folder"]:
        for entry in os.ilistdir(folder[:-1] or "."):  # type: ignore[attr-defined]
            name = entry[0]  # a list of a logger's files might not fit in RAM
            if name[:7] == "hdcast-" and name.split(".")[-1] in ("state", "previous", "journal"):
                sizes[folder + name] = os.stat(folder + name)[6]
    return sizes


def read(path: str, offset: int, size: int) -> str:
    with open(path, "rb") as file:
        file.seek(offset)
        return b2a_base64(file.read(size)).decode()


def try_uart(staging: str, uart: "list[int]") -> "str | None":
    """The board's complaint, if it has no such UART on these pins."""
    sys.path.insert(0, staging)
    try:
        __import__("hdcast_firmware.board").board.uart_port(*uart)
    except (ValueError, OverflowError) as error:
        return str(error)
    return None


def commit(outbox: str, keep: "list[str]", moves: "list[list[str]]") -> "list[str]":
    """Back up the files in `keep`, then rename in order. Returns the names of the backups.

    A rename is atomic on littlefs, so each destination is always the old file or the new one.
    """
    backups = []
    for path in keep:
        backup, number = path + ".bak", 1
        while _kind(backup):
            number += 1
            backup = path + ".bak" + str(number)
        _copy(path, outbox + "/backup")
        os.rename(outbox + "/backup", backup)
        backups.append(backup)
    for source, destination in moves:
        _make_folder(destination.rpartition("/")[0])
        os.rename(source, destination)
    return backups


def tidy(home: str, paths: "list[str]") -> None:
    for path in paths:
        _remove(path)
    if not _list(home):
        _remove(home)


def _kind(path: str) -> "str | None":
    try:
        return "folder" if os.stat(path)[0] & 0x4000 else "file"
    except OSError:
        return None


def _list(folder: str) -> "list[str]":
    return os.listdir(folder) if _kind(folder) == "folder" else []


def _start(path: str, size: int) -> "str | None":
    if _kind(path) == "folder":
        return None
    with open(path, "rb") as file:
        return hexlify(file.read(size)).decode()


def _make_folder(path: str) -> None:
    if path and not _kind(path):
        _make_folder(path.rpartition("/")[0])
        os.mkdir(path)


def _remove(path: str) -> None:
    if _kind(path) == "folder":
        for name in _list(path):
            _remove(path + "/" + name)
        os.rmdir(path)
    elif _kind(path):
        os.remove(path)


def _copy(source: str, destination: str) -> None:
    with open(source, "rb") as original, open(destination, "wb") as copy:
        while chunk := original.read(1024):
            if copy.write(chunk) != len(chunk):
                raise OSError(28, "short write")


def _clock_hz() -> "int | None":
    import machine

    clock = machine.freq() if hasattr(machine, "freq") else None
    return clock if isinstance(clock, int) else None
