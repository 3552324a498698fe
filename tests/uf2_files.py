"""UF2 files packed and flashed field by field from the specification, and what they hold."""

import re
import struct

from littlefs import UserContext

from hdcast_codegen import images

FLASH = 0x10000000


def block(address, payload, number, total, family, flags=0x2000):
    header = b"UF2\n" + struct.pack("<7I", 0x9E5D5157, flags, address, 256, number, total, family)
    return header + payload.ljust(476, b"\0") + struct.pack("<I", 0x0AB16F30)


def uf2(program, family):
    starts = range(0, len(program), 256)
    return b"".join(
        block(FLASH + at, program[at : at + 256], at // 256, len(starts), family) for at in starts
    )


ERRATUM = block(0x10FFFF00, b"\xef" * 256, 0, 2, 0xE48BFF57, flags=0xA000)


def stand_in_firmware(board, banner=b"MicroPython v1.25.0 on 2025-04-15", mpy=None):
    """No code, but the banner and the binary info that say what firmware this is.

    With `mpy` it also holds `sys.implementation`, with that value as `_mpy`.
    """
    header = struct.pack("<5I", 0x7188EBF2, FLASH + 0x200, FLASH + 0x204, 0, 0xE71AA390)
    entry = struct.pack(
        "<H2s4IH", 7, b"MP", 0, board.filesystem_start, board.filesystem_bytes, 0, 3
    )
    program = (bytes(0x1D4) + header).ljust(0x200) + struct.pack("<I", FLASH + 0x204) + entry
    if mpy is not None:
        program += bytes(-len(program) % 4)
        release = [2 * int(number) + 1 for number in re.findall(rb"\d+", banner)[:3]]
        implementation = [2, FLASH + len(program), FLASH, 2 * mpy + 1]
        program += struct.pack("<9I", FLASH, 3, *release, *implementation)
    lead = ERRATUM if board.core == "Cortex-M33" else b""
    return lead + uf2((program + banner).ljust(5000, b"\x55"), board.uf2_family)


def flash_with(data, flash):
    """Write a UF2 file to `flash` as the boot ROM does, checking what the ROM relies on."""
    data = data.removeprefix(ERRATUM)
    written = []
    for number, at in enumerate(range(0, len(data), 512)):
        address, size, *place = struct.unpack_from("<4I", data, at + 12)
        assert (size, place) == (256, [number, len(data) // 512])
        flash[address - FLASH : address - FLASH + size] = data[at + 32 : at + 32 + size]
        written.append(address)
    assert len(set(written)) == 16 * len({address // 4096 for address in written})
    return flash


def mount(flash, board):
    context = UserContext(buffer=flash[board.filesystem_start - FLASH :])
    filesystem = images.open_littlefs(context, board.filesystem_bytes)
    filesystem.mount()
    return filesystem


def files_in(filesystem):
    paths = [f"{top}/{name}" for top, _, names in filesystem.walk("/") for name in names]
    return {path.lstrip("/"): filesystem.open(path, "rb").read() for path in paths}
