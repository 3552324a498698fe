"""A kernel as C99 that a firmware engineer can review."""
