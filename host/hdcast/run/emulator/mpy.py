"""Reading the constants and the functions out of a .mpy file (format 6) from mpy-cross."""

import io
from dataclasses import dataclass, field
from enum import IntEnum


class Kind(IntEnum):
    BYTECODE = 0
    NATIVE_PYTHON = 1
    VIPER = 2
    ASSEMBLY = 3


class Tag(IntEnum):
    """The constants that need their own treatment; tags 1 to 4 are None, False, True and `...`."""

    FUNCTION_TABLE = 0
    STR = 5
    BYTES = 6
    INT = 7
    TUPLE = 10


@dataclass(frozen=True)
class Constant:
    tag: int
    data: bytes = b""
    items: tuple["Constant", ...] = ()


@dataclass
class CompiledModule:
    names: list[bytes] = field(default_factory=list)  # b"" for those built into the firmware
    constants: list[Constant] = field(default_factory=list)
    functions: list[tuple[Kind, bytes]] = field(default_factory=list)
    tail: bytes = b""  # what follows the module in its file

    def last(self, kind: Kind) -> bytes:
        return [code for found, code in self.functions if found == kind][-1]


def read_mpy(data: bytes) -> CompiledModule:
    file, module = io.BytesIO(data), CompiledModule()
    if file.read(4)[:2] != b"M\x06":
        raise ValueError("not a .mpy file of format 6")
    names, constants = _number(file), _number(file)
    module.names = [_name(file) for _ in range(names)]
    module.constants = [_constant(file) for _ in range(constants)]
    _read_function(file, module)
    module.tail = file.read()
    return module


def _number(file: io.BytesIO) -> int:
    value = 0
    while True:
        (byte,) = file.read(1)
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            return value


def _name(file: io.BytesIO) -> bytes:
    length, built_in = divmod(_number(file), 2)
    return b"" if built_in else file.read(length + 1)[:-1]


def _constant(file: io.BytesIO) -> Constant:
    (tag,) = file.read(1)
    if tag < Tag.STR:
        return Constant(tag)
    length = _number(file)
    if tag == Tag.TUPLE:
        return Constant(tag, items=tuple(_constant(file) for _ in range(length)))
    terminator = tag in (Tag.STR, Tag.BYTES)
    return Constant(tag, file.read(length + terminator)[:length])


def _read_function(file: io.BytesIO, module: CompiledModule) -> None:
    header = _number(file)
    kind = Kind(header & 3)
    module.functions.append((kind, file.read(header >> 3)))
    for _ in range({Kind.BYTECODE: 0, Kind.ASSEMBLY: 3}.get(kind, 1)):
        _number(file)  # flags and signature
    for _ in range(_number(file) if header & 4 else 0):
        _read_function(file, module)
