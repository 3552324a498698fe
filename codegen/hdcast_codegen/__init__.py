"""Turns the one kernel source into viper and C for a given model."""
