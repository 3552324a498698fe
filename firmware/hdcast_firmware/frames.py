"""Frames, the lines that programs exchange: ":", a letter, hex of a payload and its CRC, ";".

A payload is whole words. The CRC is CRC-16/CCITT, started from the letter's code, high byte
first. Here it is kept byte-swapped, so that it takes in a little-endian halfword at a time.
Viper gives registers only to a function's first two locals, hence the order of the arguments.
"""

import sys

if sys.implementation.name != "micropython":
    from hdcast_firmware.cpython import const, micropython, ptr8, ptr16

# A table has three parts of 256 halfwords. The first maps bytes to digits, or digits to values.
_CRC_LOW = const(256)
_CRC_HIGH = const(512)
_NOT_A_DIGIT = const(256)


@micropython.viper
def _make_table(for_encoding: bool) -> object:
    result = bytearray(2 * 3 * 256)
    table = ptr16(result)
    digits = ptr8(b"0123456789abcdef0123456789ABCDEF")
    for byte in range(256):
        table[byte] = digits[byte >> 4] | digits[byte & 15] << 8 if for_encoding else _NOT_A_DIGIT
        crc = byte << 8
        for bit in range(16):
            if bit == 8:
                table[_CRC_HIGH + byte] = crc >> 8 | (crc & 255) << 8
            crc = (crc << 1 ^ (crc >> 15) * 0x1021) & 0xFFFF
        table[_CRC_LOW + byte] = crc >> 8 | (crc & 255) << 8
    if not for_encoding:
        for at in range(32):
            table[digits[at]] = at & 15
    return result


DECODING = _make_table(False)
ENCODING = _make_table(True)


def line_size(payload_bytes: int) -> int:
    """The length of a frame with its newline."""
    return 2 * payload_bytes + 8


@micropython.viper
def decode(table: ptr16, at: int, line: ptr16, payload: ptr16) -> int:
    """Fill `payload` from a frame with `at` bytes. Returns its CRC, swapped, or -1 if damaged."""
    crc = line[0] & 0xFF00
    end = (at >> 1) + 1
    half = seen = at = 0
    while at < end:
        at += 1
        first = line[at + at - 1]
        second = line[at + at]
        first = table[first & 255] << 4 | table[first >> 8]
        second = table[second & 255] << 4 | table[second >> 8]
        seen |= first | second
        half = (first | second << 8) & 0xFFFF
        payload[at - 1] = half
        crc ^= half
        crc = table[_CRC_LOW + (crc & 255)] ^ table[_CRC_HIGH + (crc >> 8)]
    # Followed by its own CRC, a payload has a CRC of 0.
    if crc != 0 or seen > 255 or line[at + at + 1] & 255 != 0x3B:
        return -1
    return half


@micropython.viper
def encode(table: ptr16, at: int, line: ptr16, payload: ptr16) -> int:
    """Write `at` bytes as a frame into `line`, which already starts with ":" and the letter."""
    crc = line[0] & 0xFF00
    end = at >> 1
    at = 0
    while at < end:
        half = payload[at]
        at += 1
        line[at + at - 1] = table[half & 255]
        line[at + at] = table[half >> 8]
        crc ^= half
        crc = table[_CRC_LOW + (crc & 255)] ^ table[_CRC_HIGH + (crc >> 8)]
    line[at + at + 1] = table[crc & 255]
    line[at + at + 2] = table[crc >> 8]
    line[at + at + 3] = 0x0A3B  # ";\n"
    return 0
