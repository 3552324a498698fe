"""The integer kernel, written once. `language` describes the subset of Python that it uses."""
