"""Feature groups, and the resolution of the column names that options give."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from xplain_cli.data.columns import Column, Floats, Ints
from xplain_cli.data.names import find_name_index
from xplain_cli.exceptions import InputError, suggest_choice

_MIN_ROWS_FOR_DUMMY_DETECTION = 20


@dataclass(frozen=True)
class FeatureGroup:
    """Columns that are perturbed together and get one attribution."""

    name: str
    column_indices: tuple[int, ...]

    def is_dummy_encoded(self, columns: Sequence[Column]) -> bool:
        """Return whether the group consists of several binary columns."""
        return len(self.column_indices) > 1 and all(
            columns[j].is_binary for j in self.column_indices
        )

    def format_value(self, row: Floats, columns: Sequence[Column]) -> str:
        """Format the group's value in `row`. For dummies, that is the category that is set."""
        if not self.is_dummy_encoded(columns):
            return ", ".join(columns[j].format_value(row[j]) for j in self.column_indices)
        names = [columns[j].name for j in self.column_indices if row[j] == 1]
        prefixes = tuple(self.name + separator for separator in "_=:. ")
        if not all(columns[j].name.startswith(prefixes) for j in self.column_indices):
            return ", ".join(names) or "none"
        return ", ".join(name[len(prefixes[0]) :] or name for name in names) or "the base level"


def resolve_names(requested_names: Iterable[str], names: Sequence[str], flag: str) -> list[int]:
    """Return the unique indices in `names` of the names that the option `flag` gives.

    Commas separate names, unless the whole text is a name.
    """
    indices: list[int] = []
    for item in requested_names:
        for name in [item] if item in names else [part.strip() for part in item.split(",")]:
            if (index := find_name_index(name, names)) is None:
                raise InputError(
                    f"{flag}: the model has no column {name!r}. {suggest_choice(name, names)}"
                )
            indices.append(index)
    return list(dict.fromkeys(indices))


def resolve_columns(
    requested_names: Iterable[str], columns: Sequence[Column], flag: str
) -> list[int]:
    """Return the unique indices in `columns` of the names that the option `flag` gives."""
    return resolve_names(requested_names, [column.name for column in columns], flag)


def parse_groups(specs: Iterable[str], columns: Sequence[Column]) -> list[FeatureGroup]:
    """Return a group for each `NAME=A,B` in `specs` and each other column, in column order."""
    explicit_groups: list[FeatureGroup] = []
    for spec in specs:
        name, _, members = spec.partition("=")
        if not name.strip() or not members:
            raise InputError(f"--group must be of the form NAME=A,B; got {spec!r}.")
        explicit_groups.append(
            FeatureGroup(name.strip(), tuple(resolve_columns([members], columns, "--group")))
        )
    grouped_indices = [j for group in explicit_groups for j in group.column_indices]
    if repeated_indices := [j for j in grouped_indices if grouped_indices.count(j) > 1]:
        raise InputError(
            f"--group: {columns[repeated_indices[0]].name!r} is in two groups. Keep it in one."
        )
    singleton_groups = [
        FeatureGroup(column.name, (j,))
        for j, column in enumerate(columns)
        if j not in grouped_indices
    ]
    names = [group.name for group in explicit_groups + singleton_groups]
    if repeated_names := [group.name for group in explicit_groups if names.count(group.name) > 1]:
        raise InputError(
            f"--group: the name {repeated_names[0]!r} is taken by another group or column."
        )
    return sorted(explicit_groups + singleton_groups, key=lambda group: min(group.column_indices))


def map_columns_to_groups(groups: Sequence[FeatureGroup]) -> Ints:
    """Return the group index of each column."""
    group_indices = np.empty(sum(len(group.column_indices) for group in groups), dtype=np.intp)
    for group_index, group in enumerate(groups):
        group_indices[list(group.column_indices)] = group_index
    return group_indices


def merge_dummy_groups(
    groups: Sequence[FeatureGroup], columns: Sequence[Column], background: Floats
) -> list[FeatureGroup]:
    """Merge the dummy columns of each categorical variable, to avoid impossible perturbations.

    Binary columns count as dummies if no row of `background` sets two, and either every row sets
    one or their names share a prefix such as `color_` (the first category was dropped).
    """
    candidates = [
        group.column_indices[0]
        for group in groups
        if len(group.column_indices) == 1 and columns[group.column_indices[0]].is_binary
    ]
    if len(candidates) < 2 or len(background) < _MIN_ROWS_FOR_DUMMY_DETECTION:
        return list(groups)
    is_set = {j: background[:, j] == 1 for j in candidates}
    used_names = {group.name for group in groups}
    merged_groups: list[FeatureGroup] = []
    while candidates:
        prefix = _get_name_prefix(columns[candidates[0]].name)
        same_prefix_indices = [
            j for j in candidates if prefix and columns[j].name.startswith(prefix)
        ]
        members, is_exhaustive = _select_mutually_exclusive(
            same_prefix_indices, is_set, stop_when_exhaustive=False
        )
        if len(members) < 2 or members != same_prefix_indices:
            members, is_exhaustive = _select_mutually_exclusive(
                candidates, is_set, stop_when_exhaustive=True
            )
            members = members if is_exhaustive else candidates[:1]
        candidates = [j for j in candidates if j not in members]
        if len(members) > 1:
            names = [columns[j].name for j in members]
            name = _get_name_prefix(commonprefix(names)).rstrip("_=:. ")
            name = name if name and name not in used_names else " / ".join(names)
            used_names.add(name)
            merged_groups.append(FeatureGroup(name, tuple(members)))
    merged_indices = {j for group in merged_groups for j in group.column_indices}
    other_groups = [group for group in groups if group.column_indices[0] not in merged_indices]
    return sorted(other_groups + merged_groups, key=lambda group: min(group.column_indices))


def _get_name_prefix(name: str) -> str:
    return name[: max(name.rfind(separator) for separator in "_=:.") + 1]


def _select_mutually_exclusive(
    candidates: list[int], is_set: dict[int, np.ndarray], stop_when_exhaustive: bool
) -> tuple[list[int], bool]:
    """Greedily select columns of which no row sets two, and report whether every row sets one."""
    members: list[int] = []
    is_any_set = np.zeros(1, dtype=bool)
    for j in candidates:
        if not (stop_when_exhaustive and is_any_set.all()) and not (is_any_set & is_set[j]).any():
            members.append(j)
            is_any_set = is_any_set | is_set[j]
    return members, bool(is_any_set.all())
