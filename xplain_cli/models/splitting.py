"""Splitting a pipeline after a named step, and running the steps up to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xplain_cli.exceptions import InputError, suggest_choice
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.introspection import iter_nested_estimators
from xplain_cli.models.pipelines.decomposition import apply_steps


class SparseConverter:
    """The first step of estimators that take a sparse matrix, in which XGBoost omits zeros."""

    def __init__(self, matrix_type: type) -> None:
        self.matrix_type = matrix_type

    def transform(self, frame: pd.DataFrame) -> Any:
        return self.matrix_type(sparse.csr_matrix(frame.to_numpy(dtype=float)))


def split_steps(estimator: Any, steps: Sequence[Any], name: str) -> tuple[list[Any], list[Any]]:
    """Return the `steps` of `estimator` up to and including `name`, and those after it.

    `name` is a step's own name, or its path through nested pipelines, such as `prepare__ratios`.
    """
    flat_steps = [leaf for step in steps for leaf in _flatten_step(step)]
    end_indices, other_names, end_index = {}, set(), 0
    for path, step in _iter_named_steps(estimator, ()):
        leaves = _flatten_step(step)
        # A nested pipeline follows its own steps, and so ends where the last of them did.
        start = end_index - 1 if _is_pipeline(step) else end_index
        matches = (
            index
            for index in range(max(start, 0), len(flat_steps))
            if leaves and flat_steps[index] is leaves[-1]
        )
        if (index := next(matches, None)) is None:
            other_names |= {path[-1], "__".join(path)}
        else:
            end_indices[path] = end_index = index + 1
    paths = [path for path in end_indices if "__".join(path) == name]
    paths = paths or [path for path in end_indices if path[-1] == name]
    if len(paths) == 1:
        return flat_steps[: end_indices[paths[0]]], flat_steps[end_indices[paths[0]] :]
    if paths:
        choices = " or ".join("__".join(path) for path in paths)
        raise InputError(f"--after-step: several steps are named {name!r}. Pass {choices}.")
    if not end_indices:
        raise InputError(
            "--after-step needs a Pipeline with a transformer before its estimator, and the model "
            "has none that all its predictions share. Leave it out."
        )
    problem = (
        f"{name!r} is not a transformer that precedes the final estimator"
        if name in other_names
        else f"the pipeline has no step {name!r}"
    )
    step_names = ["__".join(path) for path in end_indices]
    raise InputError(f"--after-step: {problem}. {suggest_choice(name, step_names)}")


def transform_with_names(
    steps: Sequence[Any], inputs: Any, input_names: list[str]
) -> tuple[Any, list[str] | None]:
    """Apply `steps` to `inputs`. Return the outputs, and their column names if those are known."""
    names: list[str] | None = input_names
    for step in steps:
        inputs = apply_steps([step], inputs)
        if hasattr(inputs, "columns"):
            has_names = all(isinstance(label, str) for label in inputs.columns)
            names = list(inputs.columns) if has_names else _get_output_names(step, names)
        else:
            names = _get_output_names(step, names)
        if names is not None and np.shape(inputs)[1:] != (len(names),):
            names = None
    return inputs, names


def _get_output_names(step: Any, input_names: list[str] | None) -> list[str] | None:
    # Without input names, a step that was fitted on an array would invent x0, x1 and so on.
    if input_names is not None:
        with suppress(AttributeError, TypeError, ValueError):
            return list(map(str, step.get_feature_names_out(input_names)))
    if hasattr(step, "feature_names_in_"):
        with suppress(AttributeError, TypeError, ValueError):
            return list(map(str, step.get_feature_names_out()))
    return None


def _iter_named_steps(
    estimator: Any, parent_path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the path and the object of each step of each nested pipeline, in postorder."""
    for name, inner, _ in iter_nested_estimators(estimator):
        if _is_pipeline(estimator):
            path = (*parent_path, str(name))
            yield from _iter_named_steps(inner, path)
            yield path, inner
        else:
            yield from _iter_named_steps(inner, parent_path)


def _flatten_step(step: Any) -> list[Any]:
    if not _is_pipeline(step):
        return [step] if hasattr(step, "transform") else []
    return [leaf for _, inner in step.steps for leaf in _flatten_step(inner)]


def _is_pipeline(step: Any) -> bool:
    return type(step).__name__ == "Pipeline" and get_library_name(step) in ("sklearn", "imblearn")
