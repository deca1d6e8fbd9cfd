"""Reading the columns that are not model inputs: --id and --target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from xplain_cli.data.categories import CategoryEncoder
from xplain_cli.data.columns import FeatureSpec, Floats, Label, to_json_scalar
from xplain_cli.data.options import DataOptions
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.tables.numbers import (
    NumberReader,
)
from xplain_cli.io.tables.scanning import TableScan, TextReader


def read_ids(scan: TableScan, column_index: int | None) -> tuple[NDArray[Any], list[str]]:
    """Return the ids as text, and a note if any repeat. The raw column's memory is released."""
    if column_index is None:
        return np.arange(len(scan.feature_matrix)), []
    # StringDType stores short texts in a quarter of the memory of Python strings.
    row_count = len(scan.feature_matrix)
    ids = np.empty(row_count, np.dtypes.StringDType() if row_count > 1_000_000 else object)
    hashes = np.empty(len(ids), np.int64)
    is_space_padded = scan.table.names[column_index].startswith(" ")
    start, chunks = 0, scan.raw_columns[column_index]
    while chunks:
        texts = chunks.pop(0).cast(pa.string()).fill_null("").to_pylist()
        texts = [text.removeprefix(" ") for text in texts] if is_space_padded else texts
        ids[start : start + len(texts)] = texts
        hashes[start : start + len(texts)] = list(map(hash, texts))
        start += len(texts)
        pa.default_memory_pool().release_unused()
    hashes.sort()
    repeated_hashes = hashes[1:][hashes[1:] == hashes[:-1]]
    if not len(repeated_hashes):
        return ids, []
    example_hashes = set(repeated_hashes[:100_000].tolist())
    example_index = next(index for index, name in enumerate(ids) if hash(name) in example_hashes)
    return ids, [
        f"{scan.table.name}: ids in {scan.table.names[column_index].strip()!r} are not unique: "
        f"{len(repeated_hashes):,} of the rows repeat an earlier one, such as that of row "
        f"{example_index:,} (from 0). Each row is explained on its own, in the file's order."
    ]


def read_target(
    scan: TableScan, column_index: int, classes: Sequence[Label], options: DataOptions
) -> Floats:
    """Return one target per row: an index into `classes` or, if that is empty, a number."""
    if not classes:
        # Of two columns, the second may be a survival time's upper bound.
        may_be_bound = (options.target or "").count(",") == 1
        number_reader = NumberReader(
            scan.table, column_index, options, required=True, allow_infinity=may_be_bound
        )
        try:
            return scan.read_raw_numbers(number_reader)
        except InputError as error:
            if not number_reader.first_invalid or any(
                map(str.isdigit, number_reader.first_invalid.text)
            ):
                raise
            raise InputError(
                f"{error} The model is taken as a regressor; if it is a network that classifies, "
                "pass --outputs logits --classes A,B."
            ) from error

    reader = TextReader(scan.table, column_index)
    codes = scan.read_raw_column(reader)
    encoder = CategoryEncoder(FeatureSpec("category", tuple(classes)), options.missing)
    class_indices = encoder.encode_texts(reader.texts)
    if len(encoder.categories) > encoder.fitted_category_count:
        labels = [
            to_json_scalar(encoder.categories[int(k)])
            for k in np.unique(class_indices[~np.isnan(class_indices)])
        ]
        example = reader.find_example(
            int(np.argmax(class_indices >= encoder.fitted_category_count)), codes
        )
        raise InputError(
            f"{scan.table.format_field_location(example.row, column_index)}: the labels "
            f"({format_list(labels)}) do not match the model's classes ({format_list(classes)}). "
            "Recode the column, or leave out --target. A network's classes are named with "
            "--classes."
        )
    reader.translate_codes(codes, class_indices)
    return codes
