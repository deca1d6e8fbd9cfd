"""The entry point of `python -m xplain_cli`."""

from xplain_cli.cli.app import main

main()
