"""Running a model: the simulator, the emulator, and what any target offers."""
