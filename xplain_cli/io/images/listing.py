"""Listing of the images in DATA: a directory, one file, a table of paths, or in-memory images."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from xplain_cli.data.dataset import RowId
from xplain_cli.data.names import locate_option_column
from xplain_cli.data.options import DataOptions
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.directories import list_files
from xplain_cli.io.images.memory import ImageSource, MemoryImage, convert_images
from xplain_cli.io.images.options import is_image
from xplain_cli.io.images.reading import check_readable
from xplain_cli.io.tables.label_column import LabelColumn, read_raw_texts
from xplain_cli.io.tables.parquet_parts import has_parts
from xplain_cli.io.tables.readers import open_table
from xplain_cli.io.tables.scanning import TableScan
from xplain_cli.io.tables.sources import TableSource, open_source, to_path
from xplain_cli.io.tables.table_file import TableFile

_UNSUPPORTED_IMAGE = re.compile(r"\.(hei[cf]|jxl|dcm|dng|cr[23]|nef|arw|exr)$", re.IGNORECASE)


@dataclass(frozen=True)
class ImageListing:
    """The source, id and label of each image, with diagnostics."""

    images: Sequence[ImageSource]
    ids: Sequence[RowId]
    labels: list[str | None]
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)
    parse_labels: Callable[[Any], Any] | None = None


def list_images(
    data: Any, name: str, paths_column: str | None, options: DataOptions, sheet_flag: str
) -> ImageListing:
    """List the images in `data`, which messages call `name`. `paths_column` is --paths."""
    path = to_path(data)
    if path is None and not hasattr(data, "__arrow_c_stream__"):
        if options.target or options.id:
            raise InputError(
                "--target and --id name columns of a table. For in-memory images, pass labels "
                f"as {name}=(images, labels); the ids are the indices."
            )
        images, labels = convert_images(data, name)
        return ImageListing(images, list(range(len(images))), labels)
    if path and path.is_dir():
        names = sorted(list_files(path))
        if any(map(is_image, names)) or not has_parts(path):
            if options.target or options.id:
                raise InputError(
                    "In a directory of images the subdirectories are the labels (--target) and "
                    "the file names are the ids (--id). Omit these options."
                )
            return _list_from_directory(path, names)
    elif path and is_image(path.name):
        return ImageListing([str(path)], [path.name], [None])
    source = open_source(data, name, options.sheet, sheet_flag)
    return _list_from_table(source, path.parent if path else Path(), paths_column, options)


def validate_and_hash_images(images: Sequence[ImageSource], metadata: Sequence[Any]) -> str:
    """Return one SHA-256 digest of `metadata` and the images; raise if a file is not an image."""
    digest = hashlib.sha256(json.dumps(metadata).encode())
    for image in images:
        if isinstance(image, MemoryImage):
            digest.update(f"{image.pixels.dtype}{image.pixels.shape}".encode())
            digest.update(image.pixels.tobytes())
            continue
        check_readable(image)
        with Path(image).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _list_from_table(
    source: TableSource, directory: Path, paths_column: str | None, options: DataOptions
) -> ImageListing:
    """The paths in the table are relative to `directory`."""
    column_names = {"--paths": paths_column, "--id": options.id, "--target": options.target}
    table = open_table(source, [name for name in column_names.values() if name], options)
    column_names["--paths"] = paths_column or _find_paths_column(table)
    indices = {
        flag: locate_option_column(name, table.names, table.name, flag)
        for flag, name in column_names.items()
        if name is not None
    }
    scan = TableScan(table, [], list(indices.values()))
    names = read_raw_texts(scan, indices["--paths"])
    labels = LabelColumn(scan, indices["--target"], options) if "--target" in indices else None
    return ImageListing(
        images=[str(directory / name) for name in names],
        ids=read_raw_texts(scan, indices["--id"]) if "--id" in indices else names,
        labels=labels.texts.tolist() if labels else [None] * len(names),
        # The paths are the ids, so skipped empty rows shift nothing.
        notes=[*table.warnings, *table.notes],
        resolutions=table.resolutions,
        parse_labels=labels.parse_numbers if labels else None,
    )


def _list_from_directory(directory: Path, names: Sequence[str]) -> ImageListing:
    images = [name for name in names if is_image(name)]
    if not images:
        raise InputError(
            f"{directory} holds no images. Give a directory of PNG or JPEG files, or a CSV file."
        )
    unsupported = list(filter(_UNSUPPORTED_IMAGE.search, names))
    others = [name for name in names if not (is_image(name) or _UNSUPPORTED_IMAGE.search(name))]
    warning = (
        f"Left out, as their format is not read: {format_list(unsupported)}. Save them as PNG."
    )
    return ImageListing(
        images=[str(directory / name) for name in images],
        ids=[os.fsencode(name).decode(errors="backslashreplace") for name in images],
        labels=[_get_directory_label(name) for name in images],
        warnings=[warning] if unsupported else [],
        notes=[f"Left out, as not named like images: {format_list(others)}."] if others else [],
    )


def _get_directory_label(name: str) -> str | None:
    subdirectory, separator, _ = name.partition("/")
    return os.fsencode(subdirectory).decode(errors="backslashreplace") if separator else None


def _find_paths_column(table: TableFile) -> str:
    chunk = next(table.iter_chunks(range(len(table.names))))
    first_values = (column[:1].cast(pa.string())[0].as_py() or "" for column in chunk.columns)
    candidates = [
        name for name, value in zip(table.names, first_values, strict=True) if is_image(value)
    ]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name} has {len(candidates) or 'no'} columns of image paths. Name the one to "
            "use with --paths; or, for a table of numbers, leave out the image options."
        )
    return candidates[0]
