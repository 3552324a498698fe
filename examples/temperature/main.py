"""A Pico forecasts its own temperature, with no host, and keeps what it learns."""

import time

import machine
import temperature

from hdcast_firmware.store import Store

PERIOD_SECONDS = 10


def read_celsius(sensor):
    counts = sum(sensor.read_u16() for _ in range(64)) / 64  # one count is about 0.5 degrees
    return 27 - (counts * 3.3 / 65535 - 0.706) / 0.001721


sensor = machine.ADC(machine.ADC.CORE_TEMP)
model = temperature.Model()
store = Store(model, temperature.IDENTITY)
print(store.note)
try:
    while True:
        reading = read_celsius(sensor)
        store.changed()
        forecast = model.step(reading)
        print(f"now {reading:.2f} C, next {forecast:.2f} C")
        if not store.save_if_due():
            print("not saved:", store.problem)
        time.sleep(PERIOD_SECONDS)
finally:
    store.save()
