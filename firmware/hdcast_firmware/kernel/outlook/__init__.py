"""Forecasts for a whole horizon, made at a few anchors and drawn between them along the rhythm."""
