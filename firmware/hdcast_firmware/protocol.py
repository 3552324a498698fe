"""The numbers of the line protocol, which docs/protocol.md describes. The host imports them too."""

VERSION = 1
READY = "# hdcast is ready"  # how a server's first line starts
ON_UART = "# hdcast serves on a UART; Ctrl-C stops it"  # its answer to any line on USB
DAMAGED = "error: damaged frame; send it again"  # the host knows a server by these words

# Requests. A reply has the same letter in lower case.
ROW = 0x52  # R
TRIAL_ROW = 0x54  # T
STATUS = 0x53  # S
SAVE = 0x56  # V
FLUSH = 0x46  # F
RESET = 0x5A  # Z
GET_STATE = 0x47  # G
GET_MODEL = 0x4D  # M
BEGIN_TRIAL = 0x42  # B
WRITE_STATE = 0x57  # W
KEEP_TRIAL = 0x4B  # K
QUIT_TRIAL = 0x51  # Q
LOWER_CASE = 0x20
REFUSAL = 0x65  # e

# Why a request was refused.
UNKNOWN_REQUEST = 1
OUT_OF_SEQUENCE = 2
OUT_OF_RANGE = 3
NO_TRIAL = 4
INVALID_STATE = 5
STORAGE_FAILED = 6

# version, flags, identity, sequence, saved sequence, state CRC-32, state words, model file bytes
STATUS_FORMAT = "<HHIIIIII"
IN_TRIAL = 1
FELL_BACK = 2
SAVE_FAILED = 4
FROZEN = 8

SEQUENCE_MASK = 0x3FFFFFFF  # stays a small integer in MicroPython
CHUNK_BYTES = 256  # of state or model file in one frame
