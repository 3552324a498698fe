"""Flash images: UF2, Intel hex and littlefs."""

import io
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from intelhex import IntelHex
from littlefs import LittleFS, LittleFSError, UserContext

SECTOR = 4096
PAGE = 256
ERASED = b"\xff"
MAX_UF2_BYTES = 32 << 20  # all 16 MB that the chips address

_BLOCK = struct.Struct("<8I476sI")
_MAGIC = (0x0A324655, 0x9E5D5157, 0x0AB16F30)
_NOT_FLASH, _HAS_FAMILY = 0x1, 0x2000
_ABSOLUTE_FAMILY = 0xE48BFF57
_FLASH = range(0x10000000, 0x11000000)

# The Pico SDK's "binary info": a header near the start of the program points to a list of entries.
_INFO_START, _INFO_END = struct.pack("<I", 0x7188EBF2), 0xE71AA390
_BLOCK_DEVICE_ENTRY = b"\x07\x00MP"
_WRITABLE = 0x2


class ImageError(ValueError):
    pass


@dataclass(frozen=True)
class Image:
    family: int
    sectors: dict[int, bytes]
    """Whole sectors by address: the RP2040's boot ROM can lose one that is written in part."""
    erratum_block: bytes = b""
    """What leads an RP2350 file, to work round erratum E10."""

    def read(self, address: int, size: int) -> bytes:
        skip = address % SECTOR
        starts = range(address - skip, address + size, SECTOR)
        return b"".join(self.sectors.get(at, ERASED * SECTOR) for at in starts)[skip : skip + size]

    def filesystem(self) -> tuple[int, int] | None:
        """Where MicroPython says that its filesystem starts, and its size."""
        start = self.read(_FLASH.start, SECTOR)
        if (header := start.find(_INFO_START)) < 0:
            return None
        first, last, _, end = struct.unpack("<4I", self.read(_FLASH.start + header + 4, 16))
        if end != _INFO_END or not 0 < last - first <= SECTOR:
            return None
        for (entry,) in struct.iter_unpack("<I", self.read(first, (last - first) // 4 * 4)):
            kind, _, address, size, _, flags = struct.unpack("<4s4IH", self.read(entry, 22))
            if kind == _BLOCK_DEVICE_ENTRY and flags & _WRITABLE:
                return address, size
        return None


def parse_uf2(data: bytes) -> Image:
    if len(data) > MAX_UF2_BYTES:
        raise ImageError(f"it is larger than {MAX_UF2_BYTES >> 20} MB")
    if not data or len(data) % _BLOCK.size:
        raise ImageError("it is not made of 512-byte UF2 blocks")
    sectors: dict[int, bytearray] = {}
    families, totals, numbers, pages, erratum_block = set(), set(), [], set(), b""
    for at, block in enumerate(_BLOCK.iter_unpack(data)):
        first, second, flags, address, size, number, total, family, payload, last = block
        if (first, second, last) != _MAGIC:
            raise ImageError(f"block {at} is not a UF2 block")
        if at == 0 and family == _ABSOLUTE_FAMILY and total == 2:
            erratum_block = data[: _BLOCK.size]
            continue
        numbers.append(number)
        totals.add(total)
        if flags & _NOT_FLASH:
            continue
        if not flags & _HAS_FAMILY or size != PAGE or address % PAGE or address not in _FLASH:
            raise ImageError(f"block {at} is not a page of a Pico's flash")
        if address in pages:
            raise ImageError(f"two blocks write to {address:#x}")
        families.add(family)
        pages.add(address)
        offset = address % SECTOR
        sector = sectors.setdefault(address - offset, bytearray(ERASED * SECTOR))
        sector[offset : offset + PAGE] = payload[:PAGE]
    if totals != {len(numbers)} or sorted(numbers) != list(range(len(numbers))):
        raise ImageError("blocks are missing or repeated")
    if len(families) != 1:
        raise ImageError("it is not for one kind of chip")
    return Image(families.pop(), {at: bytes(s) for at, s in sectors.items()}, erratum_block)


def to_uf2(image: Image) -> bytes:
    pages = list(_pages(image))
    return image.erratum_block + b"".join(
        _BLOCK.pack(
            *_MAGIC[:2], _HAS_FAMILY, at, PAGE, n, len(pages), image.family, page, _MAGIC[2]
        )
        for n, (at, page) in enumerate(pages)
    )


def to_hex(image: Image) -> bytes:
    records = IntelHex()
    for address, sector in image.sectors.items():
        records.frombytes(sector, address)
    text = io.StringIO()
    records.write_hex_file(text, byte_count=32)
    return text.getvalue().encode()


def with_files(image: Image, files: Mapping[str, bytes], start: int, size: int) -> Image:
    """The image with a new filesystem, in place of any that it had."""
    program = {at: s for at, s in image.sectors.items() if not start <= at < start + size}
    filesystem = {start + at: sector for at, sector in littlefs_sectors(files, size).items()}
    return Image(image.family, program | filesystem, image.erratum_block)


def littlefs_sectors(files: Mapping[str, bytes], size: int) -> dict[int, bytes]:
    """A filesystem as MicroPython formats it, by offset. Other sectors may hold anything."""
    flash = _WatchedFlash(size)
    filesystem = open_littlefs(flash, size)
    try:
        filesystem.format()
        filesystem.mount()
        for path, content in files.items():
            if "/" in path:
                filesystem.makedirs(str(PurePosixPath(path).parent), exist_ok=True)
            with filesystem.open(path, "wb") as file:
                file.write(content)
        filesystem.unmount()
    except LittleFSError as error:
        raise ImageError(f"the files do not fit a {size >> 10} KB filesystem ({error})") from error
    offsets = (block * SECTOR for block in sorted(flash.used))
    return {at: bytes(flash.buffer[at : at + SECTOR]) for at in offsets}


def open_littlefs(flash: UserContext, size: int) -> LittleFS:
    return LittleFS(
        flash,
        mount=False,
        block_size=SECTOR,
        block_count=size // SECTOR,
        prog_size=PAGE,
        disk_version=0x20000,  # which every MicroPython mounts
    )


class _WatchedFlash(UserContext):
    """Notes blocks that are only read, too. A directory is a pair of blocks, and the unwritten
    one has to be flashed as erased, or what a board held there before could pass as newer."""

    def __init__(self, size: int) -> None:
        super().__init__(buffer=bytearray(ERASED * size))
        self.used: set[int] = set()

    def read(self, cfg: Any, block: int, off: int, size: int) -> bytearray:
        self.used.add(block)
        return super().read(cfg, block, off, size)

    def erase(self, cfg: Any, block: int) -> int:
        self.used.add(block)
        return super().erase(cfg, block)


def _pages(image: Image) -> Iterator[tuple[int, bytes]]:
    for address, sector in sorted(image.sectors.items()):
        for offset in range(0, SECTOR, PAGE):
            yield address + offset, sector[offset : offset + PAGE]
