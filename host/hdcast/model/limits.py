"""The largest models that hdcast makes or opens. `hdcast.logs.limits` has the limits on logs."""

MAX_HORIZON = 1024
MAX_WINDOW = 2048
MAX_DIMENSIONS = 4096  # of the default model
MAX_TERMS = 120  # of its linear part: with more, the sum of their variances could overflow
MAX_INPUTS = 256
MAX_SERIES = 10_000
MAX_CATEGORIES = 256  # for each input; rarer ones count as missing
MAX_NAME_LENGTH = 32  # of an exported module or header
MAX_MODEL_BYTES = 200_000_000
MAX_MAGNITUDE = 1e30  # of a typical reading: the board's floats have 32 bits
MAX_SHIFT = 120
MAX_PERIOD_MS = 5 * 366 * 86_400_000

# Constants of a model file that set how long its kernel takes to generate or to run.
CONSTANT_LIMITS = {
    "horizon": MAX_HORIZON,
    "input_count": MAX_INPUTS,
    "series_count": MAX_SERIES,
    "longest_gap": MAX_WINDOW,
    "words": 1024,
    "dimensions": 16_384,
    "models": 64,
    "depth": 8,
    "shift": 31,
    "term_bits": 30,
}
