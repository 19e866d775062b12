"""The commands, by subject. Each is a function named after it, whose docstring is its help.

To add one, write the function, name it in `main.COMMANDS`, and run `make reference`.
"""
