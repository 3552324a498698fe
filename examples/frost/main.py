"""A battery node with no log and no clock: it forecasts six hours ahead, and warns of frost.

Wire a TMP36 to GP26, an HIH-5030 to GP27, and the warning's LED or relay to GP15. A sleeping
board does not answer on USB: join GP22 to ground and reset it to keep it awake.
"""

import time

import humidity
import machine
import temperature

from hdcast_firmware.store import Store

PERIOD_MS = 900_000  # the models count wakes, so this must be their --every
FROST_CELSIUS = 0
WARNING_CHANCE = 0.3


def counts(pin):
    """Of the supply's 3.3 V, in 65,536 parts."""
    sensor = machine.ADC(pin)
    return sum(sensor.read_u16() for _ in range(16)) >> 4


def learn(module, reading):
    model = module.Model()
    store = Store(model, module.IDENTITY)
    store.changed()
    model.step(reading)
    if not store.save_if_due():
        print("not saved:", store.problem)
    return model


def wake():
    # In sixteenths, which a float holds exactly.
    celsius = (counts(26) * 330 >> 12) / 16 - 50
    percent = ((counts(27) - 9929) * 1600 // 41681) / 16
    air, damp = learn(temperature, celsius), learn(humidity, percent)
    frost = air.chance(below=FROST_CELSIUS)
    machine.Pin(15, machine.Pin.OUT, value=frost >= WARNING_CHANCE)
    later = air.forecast(temperature.HORIZON), damp.forecast(humidity.HORIZON)
    print(f"now {celsius:.2f} C {percent:.2f} %", end="; ")
    print(f"in six hours {later[0]:.2f} C {later[1]:.2f} %; chance of frost {frost:.2f}")


if machine.Pin(22, machine.Pin.IN, machine.Pin.PULL_UP).value():
    try:
        wake()
    finally:  # one bad wake must not leave the node awake until its battery is flat
        machine.deepsleep(max(PERIOD_MS - time.ticks_ms(), 1))
