"""Checking that the packages of an optional extra are installed."""

from importlib.util import find_spec

from xplain_cli.exceptions import InputError


def check_extra_installed(purpose: str, extra: str, *packages: str) -> None:
    """Raise InputError with the install command of `extra` if one of `packages` is missing.

    `purpose` is the subject of the message. `packages` defaults to the one named like `extra`.
    """
    for package in packages or [extra]:
        if find_spec(package) is None:
            raise InputError(
                f"{purpose} needs {package}, which is not installed. Install the extra with: "
                f"pip install 'xplain-cli[{extra}]'"
            )
