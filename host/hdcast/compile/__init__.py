"""The toolchain, and a model as a module, a header or a library."""
