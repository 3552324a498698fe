"""Getting a model onto a board: export folders, flash images, the Pico and the Pi."""
