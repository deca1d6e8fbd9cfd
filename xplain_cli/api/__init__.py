"""The Python API, and the command line's only route to the methods and workflows.

functions.py   the public function of each command
commands.py    the table of commands: their options classes, and the function that runs each
context.py     the state of one run: its request, input digests and output
"""
