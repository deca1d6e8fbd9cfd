"""The base class of results, and the types that all results share.

A method's result is a subclass of Result. Its fields are the only source of its JSON and schema.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import batched, chain
from operator import eq
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from msgspec import UNSET, Struct, UnsetType, field, structs
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats, Label
from xplain_cli.data.dataset import RowId
from xplain_cli.diagnostics import HasDiagnostics, Resolution
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.results.flattening import flatten_to_frame
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import Summary

_UNIT_DESCRIPTIONS = {
    "log_odds": "log-odds",
    "value": "predicted value",
    "log": "log of the predicted value",
    "log_of_value_plus_1": "log of the predicted value plus 1",
    "square_root": "square root of the predicted value",
    "path_length": "path length (shorter is more anomalous)",
    "indicator": "decision (1 or 0)",
}


class OutputProvider(Protocol):
    """The part of a model that describes its prediction columns."""

    @property
    def unit(self) -> str: ...

    @property
    def labels(self) -> Sequence[Label | None]: ...

    @property
    def output_spec(self) -> Any: ...


class Explains(Struct):
    """The quantity that a result explains."""

    unit: str
    class_: Label | None = field(default=None, name="class")
    """Null if the model has no classes, or if each entry has its own."""
    multi_label: bool | UnsetType = UNSET
    """True if `class` is the index of a multi-label classifier's label; otherwise absent."""

    @classmethod
    def from_model(
        cls, model: OutputProvider, outputs: Sequence[int], unit: str | None = None
    ) -> Explains:
        """Describe the prediction columns `outputs` of `model`, by default in the model's unit."""
        label = model.labels[outputs[0]] if len(outputs) == 1 else None
        return cls(unit or model.unit, label, model.output_spec.is_multi_label or UNSET)

    def replace_unit(self, unit: str) -> Explains:
        return Explains(unit, self.class_, self.multi_label)

    def get_output_noun(self, *, plural: bool = False) -> str:
        """The term for one column of the prediction: `label`, `output` or `class`."""
        if self.multi_label is True:
            return "labels" if plural else "label"
        if self.unit in ("value", "log"):
            return "outputs" if plural else "output"
        return "classes" if plural else "class"

    def format_quantity(self, class_: Label | None = None) -> str:
        """Return text such as `probability of class good`. `class_` overrides `self.class_`."""
        unit = _UNIT_DESCRIPTIONS.get(self.unit, self.unit.replace("_", " "))
        label = self.class_ if class_ is None else class_
        return unit if label is None else f"{unit} of {self.get_output_noun()} {label}"


class Run(Struct):
    """The provenance of a result."""

    options: dict[str, Any]
    sha256: dict[str, str]
    versions: dict[str, str]
    seconds: float
    files: list[str] = []
    """The other files written with this one."""


class Result(Struct, kw_only=True, dict=True):
    schema_version: int = 1
    command: str
    features: list[str]
    explains: Explains
    warnings: list[str] = []
    notes: list[str] = []
    resolutions: list[Resolution] = []
    unmeasured_features: list[str] = []
    """Features that are constant in a default background, so that their effect is unknown."""
    run: Run | None = None
    rows_file: str | UnsetType = UNSET
    """With --format, the file beside this one that holds the rows instead of `rows`."""

    # The attributes below are not fields, so the JSON omits them. Copies and pickles keep them.
    main_table: ClassVar[str] = "rows"
    """The field that `to_frame` converts by default."""

    @cached_property
    def plot_data(self) -> PlotData | None:
        """The inputs of the figures that the fields lack, once they are attached."""
        return None

    @cached_property
    def display_summary(self) -> Summary | None:
        """What `repr` and notebooks show. The API sets it."""
        return None

    @cached_property
    def loaded_arrays(self) -> dict[str, NDArray[Any]]:
        """For a result that was loaded from disk, the contents of its .npy files, by file name."""
        return {}

    @property
    def method_name(self) -> str:
        """The key of this result's method. A command with several methods overrides it."""
        return self.command

    def add_diagnostics(self, *sources: HasDiagnostics) -> None:
        """Put the diagnostics of `sources` before this result's own, without duplicates."""
        for name in ("warnings", "notes", "resolutions"):
            entries = (entry for source in (*sources, self) for entry in getattr(source, name))
            setattr(self, name, list(dict.fromkeys(entries)))

    def to_frame(self, table: str | None = None) -> pd.DataFrame:
        """Convert the main table, or the list field named `table`, to a DataFrame.

        Nested fields become columns such as `values.age`, as they do with `--format parquet`.
        """
        records = self.get_main_records() if table is None else self._get_table(table)
        batches = records.iter_batches if isinstance(records, ChunkedRows) else lambda: [records]
        return flatten_to_frame(batches, self.features)

    def get_main_records(self) -> Sequence[Any]:
        """The records of the main table. A result whose table is not one field overrides this."""
        return self._get_table(self.main_table)

    def count_input_rows(self) -> int:
        """Return the number of explained rows, for figures that are plotted without plot data."""
        entries = getattr(self, "rows", None) or ()
        return len(entries) // count_entries_per_row(entries)

    def get_loaded_array(self, file_name: str) -> NDArray[Any]:
        if file_name not in self.loaded_arrays:
            raise InputError(f"{file_name} was not beside {self.command}.json when it was loaded.")
        return self.loaded_arrays[file_name]

    def get_unlisted_arrays(self) -> dict[str, NDArray[Any]]:
        """Computed values that no field lists. They are saved as `plot_data.arrays`."""
        return {}

    def _get_table(self, name: str) -> Sequence[Any]:
        tables = {
            key: value
            for key, value in structs.asdict(self).items()
            if isinstance(value, list | tuple | ChunkedRows)
            and all(isinstance(record, Struct) for record in value[:1])
        }
        if name not in tables:
            choices = format_list((key for key, records in tables.items() if records), 20)
            raise InputError(f"table must be one of {choices}; got {name!r}.")
        return tables[name]

    def __repr__(self) -> str:
        title = self.display_summary.title if self.display_summary else self.command
        return f"<{type(self).__name__}: {title}>"

    def _repr_html_(self) -> str | None:
        return self.display_summary.to_html(self.warnings) if self.display_summary else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_result, (type(self), structs.asdict(self), vars(self))

    def __copy__(self) -> Self:
        return _rebuild_result(type(self), structs.asdict(self), vars(self))


def _rebuild_result[T: Result](
    result_type: type[T], fields: dict[str, Any], attributes: dict[str, Any]
) -> T:
    result = result_type(**fields)
    vars(result).update(attributes)
    return result


class Row(Struct, kw_only=True):
    """The fields that every entry of `rows` has."""

    id: RowId
    class_: Label | None = field(default=None, name="class")
    decision: Label | list[float]

    def restore_order(self) -> None:
        """Sort any mapping whose order matters. CSV and Parquet files do not preserve it."""


def rank_by_magnitude(names: Sequence[str], magnitudes: Floats) -> dict[str, float]:
    """Map `names` to `magnitudes`, in stable descending order."""
    order = np.argsort(-magnitudes, kind="stable")
    return {names[index]: float(magnitudes[index]) for index in order}


def sort_weights(weights: dict[str, float]) -> dict[str, float]:
    """Sort by descending absolute value."""
    return dict(sorted(weights.items(), key=lambda item: -abs(item[1])))


def count_entries_per_row(entries: Sequence[Row]) -> int:
    """Return how many consecutive `entries` belong to each input row: 1, or one for each class."""
    classes: list[Label | None] = []
    for entry in entries:
        if entry.id != entries[0].id or entry.class_ in classes:
            break
        classes.append(entry.class_)
    count = len(classes)
    if count < 2 or len(entries) % count:
        return 1
    # Duplicate ids can make several rows look like one, so every row must repeat the pattern.
    is_interleaved = all(
        [(entry.id, entry.class_) for entry in batch] == [(batch[0].id, c) for c in classes]
        for batch in batched(entries, count, strict=True)
    )
    return count if is_interleaved else 1


def stack_attributions(entries: Sequence[Row], field_name: str, features: Sequence[str]) -> Floats:
    """Stack the mapping `field_name` of `entries`: rows × features, × classes if a row has several.

    A feature that an entry omits is 0.
    """
    mappings = (getattr(entry, field_name) for entry in entries)
    values = np.array([[mapping.get(name, 0.0) for name in features] for mapping in mappings])
    values = values.reshape(-1, count_entries_per_row(entries), len(features))
    return values[:, 0] if values.shape[1] == 1 else values.transpose(0, 2, 1)


class ChunkedRows[T](Sequence[T]):
    """Result rows that are stored as compact chunks, and expanded into objects while being read.

    `is_self_contained` declares that `expand` is picklable and references no model. The API then
    keeps the chunks; otherwise it expands all the rows before it returns.
    """

    def __init__(
        self,
        chunks: Sequence[Any],
        expand: Callable[[Any], Sequence[T]],
        count: int,
        *,
        is_self_contained: bool = False,
    ) -> None:
        self.chunks, self._expand, self._count = chunks, expand, count
        self._is_self_contained = is_self_contained
        self._chunk_starts: tuple[int, ...] = (0,)  # extended as indexing finds more of them
        self._cached_batch: tuple[int, Sequence[T]] = (-1, [])

    def iter_batches(self) -> Iterator[Sequence[T]]:
        return map(self._expand, self.chunks)

    def detach(self) -> Sequence[T]:
        """Return the same rows, without any reference to a model or a checkpoint file."""
        if not self._is_self_contained:
            return list(self)
        return ChunkedRows(list(self.chunks), self._expand, self._count, is_self_contained=True)

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.iter_batches())

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        """The first access to a row expands all the chunks before it, to find their lengths."""
        selection = range(self._count)[index]
        if isinstance(selection, range):
            return [self[row_index] for row_index in selection]
        while True:
            starts = self._chunk_starts
            chunk_index = bisect_right(starts, selection) - 1
            cached_index, batch = self._cached_batch
            if cached_index != chunk_index:
                batch = self._expand(self.chunks[chunk_index])
                self._cached_batch = chunk_index, batch
            if selection - starts[chunk_index] < len(batch):
                return batch[selection - starts[chunk_index]]
            self._chunk_starts = (*starts, starts[-1] + len(batch))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | tuple | ChunkedRows):
            return NotImplemented
        return len(self) == len(other) and all(map(eq, self, other, strict=True))

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self._count:,} rows>"
