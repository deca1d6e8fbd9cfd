"""Locating the model's inputs, the id, the targets and the auxiliary columns in each table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xplain_cli.data.columns import InputSignature
from xplain_cli.data.names import (
    deduplicate_names,
    is_unnamed,
    locate_columns,
    locate_option_column,
    locate_required_columns,
)
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.tables.auxiliary import (
    AuxiliaryOption,
    get_auxiliary_names,
    locate_auxiliary_columns,
)
from xplain_cli.io.tables.readers import open_table
from xplain_cli.io.tables.sources import TableSource
from xplain_cli.io.tables.table_file import TableFile


@dataclass(frozen=True)
class ColumnLayout:
    """An open table, and the indices of its columns by their role."""

    table: TableFile
    input_indices: list[int]
    """In the order of the model's inputs."""
    id_index: int | None
    target_indices: list[int]
    auxiliary_indices: dict[AuxiliaryOption, int]


def locate_data_columns(
    source: TableSource, signature: InputSignature, options: DataOptions, requires_target: bool
) -> tuple[ColumnLayout, Sequence[Hashable]]:
    """Open DATA. Return its layout, and the model's key for each input column."""
    input_names = [str(key) for key in signature.names or ()]
    table = _open_with_labels(source, input_names, options)
    auxiliary_indices = locate_auxiliary_columns(table, options, weight_required=False)
    is_positional = signature.names is None or not table.has_names
    input_indices = (
        [] if is_positional else locate_required_columns(input_names, table.names, table.name)
    )
    id_index = None
    if options.id is not None:
        id_index = locate_option_column(options.id, table.names, table.name, "--id")
    target_names = _get_target_names(table, options)
    if not requires_target and set(locate_columns(target_names, table.names, table.name)) == {None}:
        target_names = []
    target_indices = [
        locate_option_column(name, table.names, table.name, "--target") for name in target_names
    ]
    if id_index in target_indices:
        raise InputError("--id and --target name the same column. Leave out --id.")
    if input_targets := [table.names[j] for j in target_indices if j in input_indices]:
        raise InputError(
            f"--target {format_list(input_targets)} is one of the model's inputs. Name the true "
            "label's column."
        )
    if is_positional:
        input_indices = _select_positional_columns(
            table,
            _count_inputs(signature),
            {id_index, *target_indices},
            set(auxiliary_indices.values()),
        )
    layout = ColumnLayout(table, input_indices, id_index, target_indices, auxiliary_indices)
    return layout, _get_keys(table, input_indices) if signature.names is None else signature.names


def locate_background_columns(
    source: TableSource,
    keys: Sequence[Hashable],
    signature: InputSignature,
    data: ColumnLayout,
    options: DataOptions,
) -> ColumnLayout:
    """Open the background, which unlike DATA need not have the id and the targets."""
    input_names = [str(key) for key in keys]
    table = open_table(source, input_names, options)
    auxiliary_indices = locate_auxiliary_columns(table, options, weight_required=False)
    (id_index,) = (
        [None] if options.id is None else locate_columns([options.id], table.names, table.name)
    )
    located = locate_columns(_get_target_names(data.table, options), table.names, table.name)
    target_indices = [] if None in located else [j for j in located if j is not None]
    is_data_positional = signature.names is None or not data.table.has_names
    if is_data_positional and table.names == data.table.names:
        input_indices = data.input_indices
    elif not table.has_names and len(table.names) == len(keys):
        # An array of the inputs alone. Column numbers in the options refer to DATA.
        input_indices, id_index, target_indices = list(range(len(keys))), None, []
        if options.exposure is None and options.offset is None:
            auxiliary_indices = {}
    elif table.has_names and (data.table.has_names or signature.names is not None):
        input_indices = locate_required_columns(input_names, table.names, table.name)
    else:
        input_indices = _select_positional_columns(
            table, len(keys), {id_index, *target_indices}, set(auxiliary_indices.values())
        )
    return ColumnLayout(table, input_indices, id_index, target_indices, auxiliary_indices)


def find_positional_names(
    source: TableSource, signature: InputSignature, options: DataOptions
) -> tuple[str, ...]:
    """Return the columns that a model without names would take from `source`, in its order."""
    table = _open_with_labels(source, [], options)
    label_names = [*_get_target_names(table, options), *filter(None, [options.id])]
    label_indices = locate_columns(label_names, table.names, table.name)
    auxiliary_indices = locate_auxiliary_columns(table, options, weight_required=False)
    input_indices = _select_positional_columns(
        table, _count_inputs(signature), set(label_indices), set(auxiliary_indices.values())
    )
    return _get_keys(table, input_indices)


def _open_with_labels(source: TableSource, names: list[str], options: DataOptions) -> TableFile:
    label_names = [name for name in (options.id, options.target) if name]
    expected_names = [*names, *label_names, *get_auxiliary_names(options).values()]
    return open_table(source, expected_names, options)


def _count_inputs(signature: InputSignature) -> int | None:
    inputs = signature.names if signature.inputs is None else signature.inputs
    return None if inputs is None else len(inputs)


def _get_keys(table: TableFile, indices: Sequence[int]) -> tuple[str, ...]:
    return tuple(deduplicate_names([table.names[j].strip() or f"Unnamed: {j}" for j in indices]))


def _get_target_names(table: TableFile, options: DataOptions) -> list[str]:
    """Split --target at commas, unless the whole text is the name of a column."""
    if options.target is None:
        return []
    is_one_name = locate_columns([options.target], table.names, table.name) != [None]
    return [options.target] if is_one_name else options.target.split(",")


def _select_positional_columns(
    table: TableFile,
    input_count: int | None,
    label_indices: set[int | None],
    auxiliary_indices: set[int],
) -> list[int]:
    """Select the columns in order, except for labels, an index and trailing unnamed columns."""
    named = [
        j
        for j, name in enumerate(table.names)
        if not is_unnamed(name) and j not in table.index_columns
    ]
    indices = [j for j in range(named[0], named[-1] + 1) if j not in label_indices] if named else []
    if len(indices) != input_count:  # Otherwise the model takes the auxiliary columns too.
        indices = [j for j in indices if j not in auxiliary_indices]
    names = [table.names[j] for j in indices]
    if input_count is not None and len(names) == input_count + 1 and names[0] == "index":
        return indices[1:]
    if not names or input_count not in (None, len(names)):
        if not table.has_names:
            raise InputError(
                f"The model takes {input_count or 'some'} columns, and the array {table.name} has "
                f"{len(names)}. Give the model's columns in training order, or a DataFrame."
            )
        raise InputError(
            f"The model takes {input_count or 'some'} columns and stores no names, but "
            f"{table.name} has {len(names)}: {format_list(names)}. Name the label with --target "
            "and the id with --id; the rest must be the model's columns, in order. Or list those "
            "with --columns A,B."
        )
    if input_count is not None and (unordered := table.unordered_columns.intersection(indices)):
        raise InputError(
            f"The model stores no column names, and {table.name} does not store the position of "
            f"{format_list(table.names[j] for j in sorted(unordered))}. List the model's columns "
            "in training order with --columns A,B."
        )
    return indices
