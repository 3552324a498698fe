"""The model, its file, and the rows and outputs of its kernel."""

from hdcast.model.model import Model, input_numbers
from hdcast_codegen.description import Input, Scale
from hdcast_codegen.units import category_name, to_ticks

__all__ = ["Input", "Model", "Scale", "category_name", "input_numbers", "to_ticks"]
