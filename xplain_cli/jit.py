"""Decorators that compile numba kernels: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from xplain_cli.cache_directory import get_private_cache_directory


def define_kernel(**overrides: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for `numba.njit(**overrides)`. Parallelism comes from threads only."""
    settings = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **overrides}

    def compile_lazily(function: Callable[..., Any]) -> Any:
        with suppress(RuntimeError):  # numba found no writable directory for its cache
            return numba.njit(cache=True, **settings)(function)
        if directory := get_private_cache_directory():
            numba.config.CACHE_DIR = str(directory / "numba")  # type: ignore[attr-defined]
            with suppress(RuntimeError):
                return numba.njit(cache=True, **settings)(function)
        return numba.njit(**settings)(function)

    return compile_lazily


define_inner_kernel = define_kernel(_nrt=False, no_cpython_wrapper=True)
"""For a function that only kernels call and that allocates nothing. It compiles faster."""
