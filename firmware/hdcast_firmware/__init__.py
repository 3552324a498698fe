"""What runs on a board: the kernel source, the serial server and the state store."""
