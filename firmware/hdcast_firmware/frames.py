"""Frames, the lines that programs exchange: ":", a letter, hex of a payload and its CRC, ";".

A payload is whole words. The CRC is CRC-16/CCITT, started from the letter's code, high byte
first. Here it is kept byte-swapped, so that it takes in a little-endian halfword at a time.
Viper gives registers only to a function's first two locals, hence the order of the arguments.
"""

import sys

if sys.implementation.name != "micropython":
    from hdcast_firmware.cpython import const, micropython, ptr8, ptr16

# A table has three parts of 256 halfwords. The first maps bytes to digits, or digits to values.
# The others give what the low and the high byte of a halfword add to the CRC.
_LOW = const(256)
_HIGH = const(512)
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
                table[_HIGH + byte] = crc >> 8 | (crc & 255) << 8
            crc = (crc << 1 ^ (crc >> 15) * 0x1021) & 0xFFFF
        table[_LOW + byte] = crc >> 8 | (crc & 255) << 8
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
def decode(table: ptr16, at: int, line: ptr16, payload: ptr8) -> int:
    """Fill `payload` from a frame with `at` bytes. Returns its CRC, swapped, or -1 if damaged."""
    end = at + 2
    crc = line[0] & 0xFF00
    first = second = seen = at = 0
    while at < end:
        digits = line[at + 1]
        first = table[digits & 255] << 4 | table[digits >> 8]
        payload[at] = first & 255
        at += 1
        digits = line[at + 1]
        second = table[digits & 255] << 4 | table[digits >> 8]
        payload[at] = second & 255
        at += 1
        seen |= first | second
        crc = table[((crc ^ first) & 255) + _LOW] ^ table[((crc >> 8 ^ second) & 255) + _HIGH]
    # Followed by its own CRC, a payload has a CRC of 0.
    if crc != 0 or seen > 255 or line[at + 1] & 255 != 0x3B:
        return -1
    return second << 8 | first


@micropython.viper
def encode(table: ptr16, at: int, line: ptr16, payload: ptr8, crc: int) -> int:
    """Write `at` bytes as a frame into `line`, which already starts with ":" and the letter.

    `crc` is the letter's code times 256; or, to go on with a frame, what the last call returned.
    """
    end = at
    at = 0
    while at < end:
        first = payload[at]
        at += 1
        line[at] = table[first]
        second = payload[at]
        at += 1
        line[at] = table[second]
        crc = table[(crc & 255 ^ first) + _LOW] ^ table[(crc >> 8 ^ second) + _HIGH]
    line[at + 1] = table[crc & 255]
    line[at + 2] = table[crc >> 8]
    line[at + 3] = 0x0A3B  # ";\n"
    return crc
