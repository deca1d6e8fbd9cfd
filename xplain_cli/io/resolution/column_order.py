"""Resolving the columns and their order for a model that stores no feature names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from xplain_cli.data.columns import Column
from xplain_cli.data.names import locate_columns, normalize_name
from xplain_cli.data.selection import sample_evenly
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import AmbiguityError, InputError, OptionError, format_list
from xplain_cli.io.resolution.column_matching import find_misordered_columns
from xplain_cli.io.resolution.column_types import resolve_column_types
from xplain_cli.io.resolution.interpretations import (
    Evidence,
    Interpretation,
    select_interpretation,
)
from xplain_cli.io.resolution.target_evidence import build_target_evidence
from xplain_cli.io.resolution.trials import InputCandidate, InputPlan, predict_trial
from xplain_cli.io.tables.layout import find_positional_names
from xplain_cli.io.tables.readers import open_table

_DATA_ORDER, _BACKGROUND_ORDER = "the order in DATA", "the order in --background"
_NUMBERED_ORDER = "the order of their numbers"
_TRIAL_ROWS = 256


def resolve_column_order(plan: InputPlan) -> InputCandidate:
    """Select the column order, and raise AmbiguityError if the model's statistics contradict it."""
    plan = _drop_absent_numbered_names(plan)
    if plan.signature.names or plan.options.columns:
        return resolve_column_types(plan)
    saved_names, inputs = plan.loaded_model.feature_names, plan.signature.inputs
    if saved_names and (inputs is None or len(inputs) == len(saved_names)):
        candidate = resolve_column_types(replace(plan, feature_names=saved_names))
        candidate.model.diagnostics.resolutions.append(
            Resolution("column_order", format_list(saved_names), "the names saved with the model")
        )
    elif (orders := _find_orders(plan)).keys() <= {_DATA_ORDER}:
        try:
            candidate = resolve_column_types(plan)
        except InputError as error:
            if (
                isinstance(error, AmbiguityError | OptionError)
                or not orders
                or len(inputs or ()) < 2
            ):
                raise
            raise InputError(
                f"{error} The model stores no column names: if the file's order differs from "
                "training's, list the columns with --columns A,B."
            ) from error
    else:
        candidate = _select_order(plan, orders)
    if reassignments := find_misordered_columns(candidate):
        raise AmbiguityError(_describe_contradiction(candidate.model.columns, reassignments))
    return candidate


def _drop_absent_numbered_names(plan: InputPlan) -> InputPlan:
    """Drop the default names 0, 1, ... if the header lacks them, so that columns go by position."""
    names = plan.signature.names or plan.loaded_model.feature_names
    if not names or list(map(str, names)) != _build_numbered_names(len(names)):
        return plan
    if _has_numbered_header(plan, len(names)):
        return plan
    loaded_model = replace(plan.loaded_model, feature_names=None)
    signature = replace(plan.signature, names=None)
    return replace(plan, loaded_model=loaded_model, signature=signature)


def _build_numbered_names(input_count: int) -> list[str]:
    return [str(index) for index in range(input_count)]


def _has_numbered_header(plan: InputPlan, input_count: int) -> bool:
    """Whether DATA's header names 0, 1... for every input, in any order."""
    names = _build_numbered_names(input_count)
    # Searching the first lines for these names could take a row of small integers for the header.
    for header_line in (plan.options.header_line, 1):
        with suppress(InputError):
            table = open_table(plan.tables.data, [], replace(plan.options, header_line=header_line))
            return None not in locate_columns(names, table.names, table.name)
    return False


def _find_orders(plan: InputPlan) -> dict[str, tuple[str, ...]]:
    """Return the distinct plausible column orders, keyed by a description of their source."""
    orders: dict[str, tuple[str, ...]] = {}
    input_count = len(plan.signature.inputs or ())
    is_numbered = input_count > 0 and _has_numbered_header(plan, input_count)
    sources = {_DATA_ORDER: plan.tables.data, _BACKGROUND_ORDER: plan.tables.background}
    for description, source in sources.items():
        for header_line in (plan.options.header_line, *([1] if is_numbered else [])):
            if source is not None and description not in orders:
                options = replace(plan.options, header_line=header_line)
                with suppress(InputError):
                    orders[description] = find_positional_names(source, plan.signature, options)
    if is_numbered:
        orders[_NUMBERED_ORDER] = tuple(_build_numbered_names(input_count))
    if _DATA_ORDER not in orders:
        return orders
    data_keys = list(map(normalize_name, orders[_DATA_ORDER]))
    distinct_orders = {}
    for description, names in orders.items():
        keys = list(map(normalize_name, names))
        is_permutation = keys != data_keys and set(keys) == set(data_keys)
        if description == _DATA_ORDER or is_permutation:
            distinct_orders[description] = names
    return distinct_orders


def _select_order(plan: InputPlan, orders: dict[str, tuple[str, ...]]) -> InputCandidate:
    interpretations, errors = [], []
    for description, names in orders.items():
        try:
            candidate = resolve_column_types(replace(plan, feature_names=names))
        except AmbiguityError:
            raise
        except InputError as error:
            errors.append(error)
            continue
        rows = sample_evenly(candidate.parsed.background, _TRIAL_ROWS)
        hint = f"--columns {','.join(names)!r} for {description}"
        predictions = predict_trial(candidate.model, rows)
        interpretations.append(Interpretation(candidate, format_list(names), hint, predictions))
    if not interpretations:
        raise errors[0]
    candidate, resolution = select_interpretation(
        "column_order",
        "The model stores no column names, and its predictions depend on their order.",
        interpretations,
        [
            Evidence.from_predicate(
                "the model's statistics", lambda item: not find_misordered_columns(item.value)
            ),
            build_target_evidence(lambda candidate: candidate),
            Evidence.from_predicate(
                _BACKGROUND_ORDER,
                lambda item: item.value.plan.feature_names == orders.get(_BACKGROUND_ORDER),
            ),
        ],
    )
    if len(interpretations) == 1:
        resolution = replace(resolution, evidence="the only order that fits the model")
    candidate.model.diagnostics.resolutions.append(resolution)
    return candidate


def _describe_contradiction(columns: Sequence[Column], reassignments: dict[int, int]) -> str:
    input_index, column_index = next(iter(reassignments.items()))
    # A moved column leaves its position to one that was displaced.
    vacated = [index for index in reassignments.values() if index not in reassignments]
    displaced = [index for index in reassignments if index not in reassignments.values()]
    sources = reassignments | dict(zip(vacated, displaced, strict=False))
    order = [columns[sources.get(index, index)].name for index in range(len(columns))]
    return (
        "The model stores no column names, and its statistics contradict the order "
        f"{format_list(column.name for column in columns)}: input {input_index + 1} was trained "
        f"on values like those of {columns[column_index].name!r}, not "
        f"{columns[input_index].name!r}. List the columns in training "
        f"order with --columns A,B. The closest fit is {format_list(order, 20)}."
    )
