"""The cores, by the names that model files use."""

from hdcast_firmware.kernel import compact, kalmanhd, levels, reghd
from hdcast_firmware.kernel.frame import Core

CORES: dict[str, Core] = {
    "levels": levels,
    "reghd": reghd,
    "kalmanhd": kalmanhd,
    "compact": compact,
}

# The kernel checks these tables for flipped bits, so code that runs from RAM must read them there.
CHECKED_TABLES = ("term_weights", "term_checks")
