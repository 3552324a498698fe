"""Scoring a model beside baselines, in text, plots and a report."""
