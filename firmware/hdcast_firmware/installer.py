"""The board's half of a deploy. The host sends this file through mpremote and calls into it."""

import gc
import os
import sys
import time
from array import array
from binascii import crc32, hexlify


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


def prove(staging: str, name: str, vectors: str, others: "list[str]") -> "dict[str, object]":
    """Step the staged module through the rows in `vectors`, timing each. Imports `others` too."""
    ticks_us, ticks_diff = time.ticks_us, time.ticks_diff  # type: ignore[attr-defined]
    sys.path.insert(0, staging)
    for other in others:
        __import__(other)
    began = ticks_us()
    module = __import__(name)
    import_us = ticks_diff(ticks_us(), began)
    model = module.Model()
    words, step = model.words, model.step_fixed
    row = array("i", [0] * (4 + len(module.INPUTS)))
    outputs = words[module.OUTPUTS_AT : module.OUTPUTS_AT + module.OUTPUT_WORDS]
    crc, times = 0, []
    with open(vectors, "rb") as file:
        while file.readinto(row):
            words[module.FROZEN_AT], words[module.SERIES_AT] = row[0], row[1]
            words[module.TIME_AT] = row[2]
            for at in range(len(module.INPUTS)):
                words[module.INPUTS_AT + at] = row[3 + at]
            reading = row[-1]
            first = ticks_us()
            second = ticks_us()
            step(reading)
            third = ticks_us()
            times.append(ticks_diff(third, second) - ticks_diff(second, first))
            crc = crc32(outputs, crc)
    os.remove(vectors)
    gc.collect()
    return {
        "crc": crc32(words, crc),
        "import_us": import_us,
        "step_us": times,
        "free_ram": gc.mem_free(),  # type: ignore[attr-defined]
        "clock_hz": _clock_hz(),
    }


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
