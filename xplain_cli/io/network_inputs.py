"""Reading the inputs of array models: images, or a numeric table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from xplain_cli.data.arrays import ArrayDataset, ArrayExplanationData, format_text_columns_error
from xplain_cli.data.columns import Floats, InputSignature
from xplain_cli.data.groups import parse_groups
from xplain_cli.data.images import ImageProcessor, Preprocessing
from xplain_cli.data.options import DataOptions
from xplain_cli.data.selection import (
    describe_conditions,
    reset_zero_weights,
    select_plotted_rows,
    select_requested_rows,
)
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.images.listing import ImageListing, list_images, validate_and_hash_images
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.images.preprocessing import resolve_preprocessing
from xplain_cli.io.images.reading import read_image, read_processed_image
from xplain_cli.io.tables.label_column import LabelColumn
from xplain_cli.io.tables.loading import ParsedTables, TableSources, parse_tables, read_tables
from xplain_cli.io.tables.sources import TableInput

_DEFAULT_PLOTTED_COUNT = 6


def read_images(
    data: Any,
    images: ImageOptions,
    options: DataOptions,
    layout: str,
    background: Any = None,
    processor: ImageProcessor | None = None,
) -> ArrayExplanationData:
    """List and validate the images in `data`, which are decoded on demand.

    `layout` is the default axis order of the model's framework. `background` takes precedence over
    `options.background`. `processor` is the preprocessing that was saved with the model.
    """
    for flag, value in (("--group", options.group), ("--after-step", options.after_step)):
        if value:
            raise InputError(f"{flag} does not apply to images. Leave it out.")
    listings = [list_images(data, "data", images.paths, options, "--sheet")]
    preprocessing = resolve_preprocessing(images, listings[0].images[0], layout, processor)
    background_rows = _build_image_dataset(listings[0], preprocessing, processor)
    rows = select_requested_rows(background_rows, options)
    sha256 = {"data": _hash_images(rows)}
    background = options.background if background is None else background
    if background is not None:
        unlabeled = replace(options, target=None, id=None, sheet=options.background_sheet)
        listings.append(
            list_images(background, "background", images.paths, unlabeled, "--background-sheet")
        )
        background_rows = _build_image_dataset(listings[-1], preprocessing, processor)
        sha256["background"] = _hash_images(background_rows)
    return ArrayExplanationData(
        rows=rows,
        background=background_rows,
        has_explicit_background=background is not None,
        groups=(),
        plotted_row_indices=_select_plotted_indices(rows, options),
        sha256=sha256,
        warnings=[warning for listing in listings for warning in listing.warnings],
        notes=[note for listing in listings for note in listing.notes],
        resolutions=[resolution for listing in listings for resolution in listing.resolutions],
    )


def read_numeric_table(
    data: TableInput,
    signature: InputSignature,
    options: DataOptions,
    background: TableInput | None = None,
) -> ArrayExplanationData:
    """Read a table of finite numbers, whose labels need not be the model's classes."""
    tables = read_tables(data, options, background)
    parsed = parse_tables(tables, signature, options)
    if text_columns := [column.name for column in parsed.columns if column.kind != "number"]:
        raise InputError(format_text_columns_error(text_columns))
    names = [column.name for column in parsed.columns]
    is_finite = np.isfinite(parsed.data).all(axis=0) & np.isfinite(parsed.background).all(axis=0)
    if not is_finite.all():
        raise InputError(
            "A network cannot take missing or infinite values, and these columns have some: "
            f"{format_list(np.compress(~is_finite, names).tolist())}. Fill them in as in training."
        )
    return build_table_data(tables, parsed, options, np.asarray)


def build_table_data(
    tables: TableSources,
    parsed: ParsedTables,
    options: DataOptions,
    make_items: Callable[[Floats], Any],
) -> ArrayExplanationData:
    """Read the labels and select the rows. `make_items` maps a feature matrix to model inputs."""
    names = [column.name for column in parsed.columns]
    background_rows, all_rows = (
        ArrayDataset(
            make_items(file.scan.feature_matrix),
            file.ids.astype(object),
            np.full(len(file.ids), None),
            columns=names,
            weights=file.auxiliary.get("weight"),
        )
        for file in (parsed.tables[0], parsed.tables[-1])
    )
    if target_indices := parsed.tables[-1].target_indices:
        if len(target_indices) > 1:
            raise InputError(f"--target must name one column here; got {options.target!r}.")
        column = LabelColumn(parsed.tables[-1].scan, target_indices[0], options)
        all_rows = replace(all_rows, labels=column.texts, parse_labels=column.parse_numbers)
    source = parsed.tables[-1].make_column_source(parsed.columns, options)
    rows, weight_notes = reset_zero_weights(select_requested_rows(all_rows, options, source))
    notes = [*parsed.notes, *describe_conditions(options), *weight_notes]
    return ArrayExplanationData(
        rows=rows,
        background=background_rows.drop_zero_weight_rows(),
        has_explicit_background=tables.background is not None,
        groups=parse_groups(options.group, parsed.columns),
        plotted_row_indices=_select_plotted_indices(rows, options),
        sha256=tables.sha256,
        warnings=parsed.warnings,
        notes=notes,
        resolutions=parsed.resolutions,
    )


def _build_image_dataset(
    listing: ImageListing, preprocessing: Preprocessing, processor: ImageProcessor | None
) -> ArrayDataset:
    read_item = partial(read_image, preprocessing)
    if processor and preprocessing.resize == "model":
        read_item = partial(read_processed_image, processor, preprocessing)
    return ArrayDataset(
        items=np.array(listing.images, object),
        ids=np.array(listing.ids, object),
        labels=np.array(listing.labels, object),
        preprocessing=preprocessing,
        parse_labels=listing.parse_labels,
        read_item=read_item,
    )


def _hash_images(images: ArrayDataset) -> str:
    return validate_and_hash_images(
        images.items.tolist(), [images.ids.tolist(), images.labels.tolist()]
    )


def _select_plotted_indices(rows: ArrayDataset, options: DataOptions) -> list[int]:
    """By default space the indices evenly, since the first images of a directory share a label."""
    if options.rows or options.ids:
        return list(select_plotted_rows(len(rows), options))
    count = min(
        len(rows), _DEFAULT_PLOTTED_COUNT if options.plot_rows is None else options.plot_rows
    )
    return np.linspace(0, len(rows) - 1, count).round().astype(int).tolist()
