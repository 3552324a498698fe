"""A kernel as one viper function.

Viper has no optimizer, so the shape of the text is the shape of the machine code. It works out an
expression in two registers, and gives a register of its own to each of the first two arguments.
"""
