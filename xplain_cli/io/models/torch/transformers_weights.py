"""Loading weights through transformers, which renames keys between its files and its modules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import transformers


def load_converted_weights(module: Any, weights: Mapping[str, Any]) -> Any:
    """Return a model like `module` with `weights`, or None unless they match one to one."""
    with suppress_transformers_output(), torch.random.fork_rng(devices=[]):
        converted, report = type(module).from_pretrained(
            None,
            config=module.config,
            state_dict=dict(weights),
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    return None if any(report.values()) else converted


@contextmanager
def suppress_transformers_output() -> Iterator[None]:
    """Hide the progress bar and the load report of transformers, then restore their settings."""
    logging = transformers.logging
    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()
