"""A model's RAM, flash and cycles."""
