"""The result types and files shared by attribution methods on images."""

import io
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec import Struct, structs

from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats
from xplain_cli.data.images import Preprocessing
from xplain_cli.io.images.options import MapView
from xplain_cli.io.results.encoding import get_result_rows
from xplain_cli.io.results.output_directory import File, make_file_name
from xplain_cli.models.networks.attribution_maps import AttributionEntry
from xplain_cli.models.networks.faithfulness import Faithfulness, select_test_quantity
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.results.result import ChunkedRows, Explains, Result, Row
from xplain_cli.results.summary import MAX_SUMMARY_ROWS, Summary, format_amount, format_count


class MapRow(Row, kw_only=True):
    label: str | None
    prediction: float
    """In the explained unit."""
    peak: tuple[int, int] | None
    """Row and column of the largest magnitude in the preprocessed image; null if all are zero."""
    probability: float | None = None
    """The probability of `class`, where the model's outputs give one."""
    faithfulness: Faithfulness | None = None
    """Null for a map that was not tested."""


class FaithfulnessSummary(Struct):
    unit: str
    """The unit of every `faithfulness`."""
    map_count: int
    """The number of maps that were tested."""
    mean: Faithfulness
    better_than_random_count: int
    """The number of maps with deletion < random < insertion."""


class MapsFile(Struct):
    """A NumPy file of float32 with one map for each entry of `rows`, in order."""

    file: str
    shape: tuple[int, ...]
    """Entries, height, width, and the model's channels or 1."""


class MapResult(Result, kw_only=True):
    method: str
    model_outputs: str
    """The detected or declared type of the model outputs."""
    preprocessing: Preprocessing
    maps: MapsFile
    view: MapView | None = None
    """The --view of the figures. Null for the method's default."""
    faithfulness: FaithfulnessSummary | None = None

    @property
    def has_maps(self) -> bool:
        """False for a result that was loaded without its file of maps."""
        return (
            isinstance(get_result_rows(self), ChunkedRows) or self.maps.file in self.loaded_arrays
        )

    @cached_property
    def values(self) -> Floats:
        """The attribution maps: entries of `rows` × height × width × channels."""
        if not isinstance(get_result_rows(self), ChunkedRows):
            return self.get_loaded_array(self.maps.file)
        return np.stack([entry.values for entry in iter_entries(self)], dtype=np.float32)


def build_map_result_fields(
    command: str,
    row_type: type[MapRow],
    chunks: Sequence[list[AttributionEntry]],
    inputs: ArrayDataset,
    quantity: ExplainedQuantity,
    view: MapView | None,
) -> dict[str, Any]:
    """Return the constructor arguments common to every `MapResult`."""
    explains, count = describe_entries(chunks, quantity)
    expand = partial(_build_map_rows, row_type)
    return {
        "features": inputs.feature_names,
        "explains": explains,
        "model_outputs": quantity.output_spec.kind,
        "preprocessing": inputs.preprocessing,
        "maps": MapsFile(
            make_file_name(command, "maps", "npy"), (count, *chunks[0][0].values.shape)
        ),
        "rows": ChunkedRows(chunks, expand, count, is_self_contained=True),
        "view": view,
        "faithfulness": _summarize_faithfulness(chunks, quantity),
    }


def _summarize_faithfulness(
    chunks: Sequence[list[AttributionEntry]], quantity: ExplainedQuantity
) -> FaithfulnessSummary | None:
    fields = (entry.extra_fields.get("faithfulness") for chunk in chunks for entry in chunk)
    tests = [test for test in fields if test is not None]
    if not tests:
        return None
    return FaithfulnessSummary(
        select_test_quantity(quantity).unit,
        len(tests),
        Faithfulness(*np.mean([structs.astuple(test) for test in tests], axis=0).tolist()),
        sum(test.deletion < test.random < test.insertion for test in tests),
    )


def describe_entries(
    chunks: Sequence[list[AttributionEntry]], quantity: ExplainedQuantity
) -> tuple[Explains, int]:
    """Return what the entries explain, and their count."""
    count, classes = 0, set()
    for chunk in chunks:
        count += len(chunk)
        classes |= {entry.class_ for entry in chunk}
    return Explains(quantity.unit, classes.pop() if len(classes) == 1 else None), count


def iter_entries(result: Any) -> Iterator[AttributionEntry]:
    """Iterate over a result's attribution entries in order."""
    if isinstance(result.rows, ChunkedRows):
        return chain.from_iterable(result.rows.chunks)
    return _rebuild_entries(result)


def _rebuild_entries(result: Any) -> Iterator[AttributionEntry]:
    """Build the entries of a result that has only its rows and, for images, its loaded maps."""
    entries_per_row = len(result.rows) // result.count_input_rows()
    for index, row in enumerate(result.rows):
        is_image = isinstance(row, MapRow)
        yield AttributionEntry(
            row_index=index // entries_per_row,
            id=row.id,
            label=row.label if is_image else None,
            class_=row.class_,
            decision=row.decision,
            prediction=row.prediction,
            values=result.values[index] if is_image else np.array([*row.values.values()]),
            extra_fields=structs.asdict(row),
        )


def export_maps(result: MapResult) -> File:
    """Return the .npy file of a result's attribution maps."""
    return export_array(
        result.maps.file, result.maps.shape, (e.values for e in iter_entries(result))
    )


def export_array(
    name: str, shape: Sequence[int], arrays: Iterator[Any], dtype: str = "<f4"
) -> File:
    """Return a .npy file of `shape`, streamed from `arrays` along the first axis."""
    header = io.BytesIO()
    array_format = {"descr": dtype, "fortran_order": False, "shape": tuple(shape)}
    np.lib.format.write_array_header_1_0(header, array_format)
    return name, chain([header.getvalue()], (np.asarray(p, dtype).tobytes() for p in arrays))


def summarize_maps(result: Any, title: str, notes: Sequence[str] = ()) -> Summary:
    """Build the terminal summary of an image result."""

    def format_row(row: MapRow) -> tuple[str, ...]:
        class_ = "" if row.class_ is None else str(row.class_)
        peak = "none" if row.peak is None else "row {}, column {}".format(*row.peak)
        return str(row.id), row.label or "", class_, format_amount(row.prediction), peak

    unit = Explains(result.explains.unit).format_quantity().capitalize()
    return Summary(
        title=(
            f"{title}: {result.explains.format_quantity()}, {format_count(len(result.rows), 'map')}"
        ),
        header=("Image", "Label", "Class", unit, "Strongest at"),
        table=[format_row(row) for row in islice(result.rows, MAX_SUMMARY_ROWS)],
        notes=[*notes, *describe_faithfulness(result), format_preprocessing(result.preprocessing)],
    )


def describe_faithfulness(result: MapResult) -> list[str]:
    """Return a sentence on the deletion and insertion tests, or none if there were none."""
    if (summary := result.faithfulness) is None:
        return []
    deletion, insertion, random = map(format_amount, structs.astuple(summary.mean))
    return [
        f"Faithfulness: {summary.better_than_random_count:,} of "
        f"{format_count(summary.map_count, 'tested map')} beat a random order. The mean "
        f"{Explains(summary.unit).format_quantity()} is {deletion} without the top regions, "
        f"{insertion} with only those, and {random} in a random order."
    ]


def format_preprocessing(preprocessing: Preprocessing) -> str:
    """Describe the preprocessing in one line."""
    mean, std = (
        ", ".join(f"{n:g}" for n in numbers) for numbers in (preprocessing.mean, preprocessing.std)
    )
    source = ", as saved with the model" if preprocessing.resize == "model" else ""
    return (
        f"Input{source}: {preprocessing.height}x{preprocessing.width}, {preprocessing.channels}, "
        f"0 to {preprocessing.scale:g}, mean {mean}, std {std}."
    )


def _build_map_rows(row_type: type[MapRow], chunk: list[AttributionEntry]) -> list[MapRow]:
    return [_build_map_row(row_type, entry) for entry in chunk]


def _build_map_row(row_type: type[MapRow], entry: AttributionEntry) -> MapRow:
    magnitudes = np.abs(entry.values).sum(axis=-1)
    # Patch-based methods give many tied pixels; select the one nearest their centroid.
    peak_indices = np.argwhere(magnitudes == magnitudes.max())
    row, column = peak_indices[
        ((peak_indices - peak_indices.mean(axis=0)) ** 2).sum(axis=1).argmin()
    ].tolist()
    return row_type(
        id=entry.id,
        class_=entry.class_,
        decision=entry.decision,
        label=entry.label,
        prediction=entry.prediction,
        peak=(row, column) if magnitudes.any() else None,
        **{name: v for name, v in entry.extra_fields.items() if name in row_type.__struct_fields__},
    )
