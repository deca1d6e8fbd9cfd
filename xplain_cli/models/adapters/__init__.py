"""One adapter per library. Only the adapters and the tree converters import model libraries."""

from typing import Any


def is_network(estimator: Any) -> bool:
    """Return whether `estimator` is a `Network`, by module name to avoid importing torch."""
    return type(estimator).__module__ == "xplain_cli.models.networks.network"


def get_library_name(estimator: Any) -> str:
    """Return the top-level package that defines `estimator`'s class."""
    return type(estimator).__module__.partition(".")[0]
