"""The model, its file, and the rows and outputs of its kernel."""

from hdcast.model.model import Model, category_name, input_numbers, to_ticks
from hdcast_codegen.description import Input, Scale

__all__ = ["Input", "Model", "Scale", "category_name", "input_numbers", "to_ticks"]
