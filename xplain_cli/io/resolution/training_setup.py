"""Resolving --exposure, --offset and --target-transform for a model that records them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.names import locate_columns
from xplain_cli.data.options import DataOptions
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import AmbiguityError
from xplain_cli.io.tables.loading import TableSources
from xplain_cli.io.tables.readers import open_table
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.fitted_terms import FittedOffset
from xplain_cli.models.model import Model

_NO_COLUMN = "none"
_TYPICAL_QUANTILES = (0.25, 0.75)
_TARGET_TRANSFORMS = {
    "np.log(y)": "log",
    "np.log1p(y)": "log1p",
    "np.log(y+1)": "log1p",
    "np.log(1+y)": "log1p",
}


def apply_training_setup(
    adapter: Adapter, tables: TableSources, options: DataOptions
) -> DataOptions:
    """Return `options` with what the estimator stores in place of each option that is not set."""
    if offsets := adapter.get_fitted_offsets():
        options = _select_offset_columns(offsets, tables, options)
    expression = adapter.get_target_expression()
    if expression and options.target and not options.target_transform:
        transform = _parse_target_transform(expression, options.target)
        return replace(options, target_transform=transform)
    return options


def confirm_training_setup(
    adapter: Adapter, model: Model, data: ExplanationData, options: DataOptions
) -> None:
    """Check and record what `apply_training_setup` added to the user's `options`."""
    if offsets := adapter.get_fitted_offsets():
        _confirm_offset_columns(offsets, model, data, options)
    if data.target_transform and not options.target_transform:
        model.diagnostics.resolutions.append(
            Resolution("target_transform", data.target_transform, "the model's formula")
        )


def _parse_target_transform(expression: str, target: str) -> Any:
    """Return the --target-transform that turns the column `target` into `expression`, if needed."""
    name = re.escape(target)
    form, match_count = re.subn(rf"""Q\(['"]{name}['"]\)|`{name}`|\b{name}\b""", "y", expression)
    form = form.replace(" ", "").replace("numpy.", "np.")
    if not match_count or form == "y" or expression == target:
        return None
    if form not in _TARGET_TRANSFORMS:
        raise AmbiguityError(
            f"The model's formula predicts {expression}, and --target is {target!r}. Name a column "
            "that holds that expression, or pass --target-transform none to compare them as they "
            "are."
        )
    return _TARGET_TRANSFORMS[form]


def _select_offset_columns(
    offsets: Sequence[FittedOffset], tables: TableSources, options: DataOptions
) -> DataOptions:
    changes: dict[str, Any] = {
        option: None for option in ("exposure", "offset") if getattr(options, option) == _NO_COLUMN
    }
    for offset in _list_unspecified(offsets, options):
        if not offset.name:
            raise _build_error(offset, "does not store its column's name")
        table = open_table(tables.data, [offset.name], options)
        if None in locate_columns([offset.name], table.names, table.name):
            raise _build_error(offset, f"DATA has no column {offset.name!r}")
        changes[offset.option] = offset.name
    return replace(options, **changes)


def _confirm_offset_columns(
    offsets: Sequence[FittedOffset], model: Model, data: ExplanationData, options: DataOptions
) -> None:
    """Check the columns that `options` did not name against their training values.

    A pandas column keeps its name through `np.log(frame.years)` or `frame.days / 365`.
    """
    for offset in _list_unspecified(offsets, options):
        values = getattr(data.background, offset.option)
        median = np.median(values)
        low, high = np.quantile(offset.training_values, _TYPICAL_QUANTILES)
        if not np.isclose(median, np.clip(median, low, high)):
            raise _build_error(
                offset,
                f"its typical training values ({low:.3g} to {high:.3g}) differ from the column "
                f"{offset.name!r} (median {median:.3g})",
            )
        may_be_exposure = offset.option == "offset" and (values > 0).all()
        if may_be_exposure and low <= np.log(median) <= high:
            raise _build_error(
                offset,
                f"its typical training values ({low:.3g} to {high:.3g}) match both the column "
                f"{offset.name!r} and its logarithm, which --exposure {offset.name!r} would use",
            )
        evidence = "the name and the training values that the model stores"
        model.diagnostics.resolutions.append(Resolution(offset.option, repr(offset.name), evidence))


def _list_unspecified(offsets: Sequence[FittedOffset], options: DataOptions) -> list[FittedOffset]:
    """Either option can supply a single term, since an exposure is an offset's exponential."""
    if len(offsets) == 1 and (options.exposure or options.offset):
        return []
    return [offset for offset in offsets if getattr(options, offset.option) is None]


def _build_error(offset: FittedOffset, cause: str) -> AmbiguityError:
    flag, neutral_value = f"--{offset.option}", int(offset.option == "exposure")
    return AmbiguityError(
        f"The model was fitted with an {offset.option}, and {cause}. Pass {flag} COLUMN, or "
        f"{flag} {_NO_COLUMN} to explain its predictions at an {offset.option} of {neutral_value}."
    )
