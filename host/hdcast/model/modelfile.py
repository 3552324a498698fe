"""The model file. docs/model-format.md fixes its bytes."""

import dataclasses
import json
import math
import os
import struct
import zlib
from typing import Any

import numpy as np

from hdcast.errors import HdcastError
from hdcast.files import PathLike, write_atomically
from hdcast.model import Input, Model, Scale, limits, migration, version1
from hdcast.model.stored import Stored, schema_words, state_crc
from hdcast_codegen.generate import proved_kernel
from hdcast_codegen.program import TABLE_TYPES, Program

MAGIC = b"\x89HDCAST\n"
VERSION = 2
PREAMBLE = struct.Struct("<8sII")  # magic, version, bytes of JSON
CHECKSUM = struct.Struct("<I")
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def to_bytes(model: Model) -> bytes:
    tables = sorted(model.program.tables.items())
    header = model.behaviour() | {
        "identity": model.identity,
        "origins": model.origins,
        "preset": model.preset,
        "period_ms": model.period_ms,
        "reading": model.reading,
        "notes": model.notes,
        "tables": [[name, values.dtype.name, len(values)] for name, values in tables],
    }
    text = json.dumps(header, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()
    arrays = [values.tobytes() for _, values in tables] + [model.state.tobytes()]
    body = b"".join([PREAMBLE.pack(MAGIC, VERSION, len(text)), text, *arrays])
    return body + CHECKSUM.pack(zlib.crc32(body))


def _typed(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"expected {kinds[0].__name__}, not {type(value).__name__}")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in _typed(values, list))


def _scale(fields: dict[str, Any]) -> Scale:
    offset, shift = float(_typed(fields["offset"], float, int)), _typed(fields["shift"], int)
    is_exact = math.ldexp(math.frexp(offset)[0], 24).is_integer()
    if not (is_exact and abs(offset) <= limits.MAX_MAGNITUDE and abs(shift) <= limits.MAX_SHIFT):
        raise ValueError("a scale is out of range")
    return Scale(offset, shift)


def _check_constants(value: Any, key: str = "") -> None:
    """Keep the work of generating a kernel bounded, and keys from ever reaching code as text."""
    if isinstance(value, dict):
        for name, item in value.items():
            _check_constants(item, name)
    elif isinstance(value, list):
        for item in value:
            _check_constants(item, key)
    elif abs(_typed(value, int, bool)) > limits.CONSTANT_LIMITS.get(key, 1 << 31):
        raise ValueError(f"the constant {key} is out of range")


def _read(version: int, header: dict[str, Any], arrays: memoryview) -> Stored:
    tables = {}
    for name, kind, length in header.pop("tables"):
        if not (name.isidentifier() and name.isascii() and kind in TABLE_TYPES and length >= 0):
            raise ValueError("a table is malformed")
        tables[name] = np.frombuffer(arrays, kind, length).copy()
        arrays = arrays[tables[name].nbytes :]
    _check_constants(header["constants"])
    if version == 1:
        header = header | {
            "identity": version1.identity(header, tables),
            "state": version1.schema(header["core"], header["constants"]),
            "origins": [],
        }
    return Stored.of(version, header, tables, np.frombuffer(arrays, np.int32))


def _built(stored: Stored) -> Model:
    header, tables = stored.header, stored.tables
    program = Program(_typed(header["core"], str), _typed(header["constants"], dict), tables)
    model = Model(
        program=program,
        state=stored.words_for(program),
        target=_typed(header["target"], str),
        inputs=tuple(
            Input(_typed(each["name"], str), _scale(each["scale"]), _texts(each["categories"]))
            for each in header["inputs"]
        ),
        series=_texts(header["series"]),
        scales=tuple(map(_scale, header["scales"])),
        preset=_typed(header["preset"], str, type(None)),
        period_ms=_typed(header["period_ms"], int, type(None)),
        reading=_typed(header["reading"], dict),
        notes=_typed(header["notes"], dict),
    )
    shape = program.shape
    if not (
        len(model.inputs) == shape.input_count
        and len(model.scales) == shape.series_count == max(len(model.series), 1)
        and 1 <= shape.near <= shape.horizon
        and shape.ticks_per_second in (0, 1, 1000)
        and not tables.keys() & program.layout.keys()
    ):
        raise ValueError("its parts disagree")
    return model.with_state(model.state)


def _earlier(origin: dict[str, Any], stored: Stored) -> Stored:
    earlier = Stored.from_origin(origin, stored.header, stored.tables)
    _check_constants(earlier.constants)
    for key in ("version", "identity", "start_crc"):
        _typed(origin[key], int)
    _typed(origin["became_crc"], int, type(None))
    _typed(schema_words(earlier.header["state"]), int)
    return earlier


def opened(stored: Stored) -> Model:
    """Today's model for one of any version. Its kernel is not yet proved."""
    model = _built(migration.migrated(stored))
    origins = _typed(stored.header["origins"], list)
    earlier = [(_earlier(origin, stored), origin["became_crc"]) for origin in origins]
    if model.identity != _typed(stored.header["identity"], int):
        header, tables, crc = model.behaviour(), model.program.tables, state_crc(model.state)
        origins = [
            each.as_origin(header, tables, crc if became_crc == stored.start_crc else None)
            for each, became_crc in (*earlier, (stored, stored.start_crc))
        ]
    return dataclasses.replace(model, origins=tuple(origins))


def from_bytes(data: bytes, name: str = "the model file") -> Model:
    """Open a model, having proved that its kernel is safe to run."""
    if not data.startswith(MAGIC) or len(data) < PREAMBLE.size + CHECKSUM.size:
        raise HdcastError(f"{name} is not an hdcast model; make one with `hdcast train`")
    body = memoryview(data)[: -CHECKSUM.size]
    _, version, length = PREAMBLE.unpack_from(body)
    if CHECKSUM.unpack(data[-CHECKSUM.size :])[0] != zlib.crc32(body):
        raise HdcastError(f"{name} is damaged (wrong checksum); copy it again or train again")
    if not 1 <= version <= VERSION:
        raise HdcastError(f"{name} has format version {version}; upgrade hdcast to open it")
    end = PREAMBLE.size + length
    try:
        model = opened(_read(version, json.loads(bytes(body[PREAMBLE.size : end])), body[end:]))
        proved_kernel(model.program)
    except MALFORMED as error:
        cause = " ".join(str(error).split())[:200]
        raise HdcastError(f"{name} is malformed ({cause}); train it again") from error
    return model


def save(model: Model, path: PathLike) -> None:
    write_atomically(path, to_bytes(model))


def load(path: PathLike) -> Model:
    try:
        with open(path, "rb") as file:
            data = file.read(len(MAGIC))
            if data == MAGIC:
                if os.fstat(file.fileno()).st_size > limits.MAX_MODEL_BYTES:
                    raise HdcastError(f"{path} is larger than any model; check the file")
                data += file.read()
    except OSError as error:
        raise HdcastError(f"cannot read {path}: {error.strerror}; check the path") from error
    return from_bytes(data, str(path))
