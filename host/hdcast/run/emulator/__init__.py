"""An emulated RP2040 that counts cycles, with stock MicroPython or with no firmware at all."""
