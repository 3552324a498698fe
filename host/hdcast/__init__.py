"""Forecasters that keep learning on a Raspberry Pi Pico."""
