"""Options for reading a table and for selecting the rows to explain."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.options import Options, SeedOptions, define_option


@dataclass(frozen=True, kw_only=True)
class DataOptions(SeedOptions):
    target: str | None = define_option(
        None, "Column with the true label. Never a feature.", "COLUMN"
    )
    target_transform: Literal["log", "log1p", "none"] | None = define_option(
        None, "The function of --target that the model predicts."
    )
    weight: str | None = define_option(
        None, "Column of sample weights, for every mean, metric and background.", "COLUMN"
    )
    exposure: str | None = define_option(
        None, "Column whose logarithm is added to the model's margin.", "COLUMN"
    )
    offset: str | None = define_option(
        None, "Column that is added to the model's margin.", "COLUMN"
    )
    id: str | None = define_option(
        None, "Column that names rows in results. Default: their position, from 0.", "COLUMN"
    )
    text: str | None = define_option(
        None,
        "Column of text, whose words are explained. Default for a model of text: the only such "
        "column.",
        "COLUMN",
    )
    rows: Sequence[str] = define_option(
        (), "Explain only the rows at these positions.", "0,5,10-19"
    )
    ids: Sequence[str] = define_option((), "Explain only the rows with these ids.", "A,B")
    where: Sequence[str] = define_option(
        (),
        "Explain only the rows that satisfy this condition on any column of DATA, such as "
        "'Age<=25' or 'Home=rent,other'. Repeatable.",
        "CONDITION",
    )
    sample: int | None = define_option(
        None, "Explain a random sample of the rows.", "N", min=1, max=1_000_000_000
    )
    background: Path | None = define_option(
        None, "The background rows. Default: all of DATA.", "FILE"
    )
    group: Sequence[str] = define_option(
        (), "Treat several columns as one. Repeatable.", "NAME=A,B"
    )
    after_step: str | None = define_option(
        None,
        "Explain the columns that this pipeline step outputs, such as engineered ratios, instead "
        "of the table's.",
        "NAME",
    )
    plot_rows: int | None = define_option(
        None,
        "How many rows get a figure of their own. Default: 3, or up to 20 with --rows or --ids.",
        "N",
        min=0,
        max=10_000,
    )
    sheet: str | None = define_option(
        None, "The sheet of a workbook, or the file in a zip archive, that holds DATA.", "NAME"
    )
    background_sheet: str | None = define_option(None, "The same for --background.", "NAME")
    columns: Sequence[str] = define_option(
        (), "The model's input columns in training order, if it stores no names.", "A,B"
    )
    encoding: str = define_option("utf-8", "Text encoding of the tables.", "NAME")
    separator: str | None = define_option(
        None, "What separates fields, or 'tab'. Default: found from the header.", "CHARACTER"
    )
    header_line: int | None = define_option(
        None,
        "Line of the column names, or 0 if there is none. Default: found.",
        "N",
        min=0,
        max=100_000,
    )
    decimal: Literal["point", "comma"] | None = define_option(
        None, "The decimal mark, which resolves numbers such as 1,234."
    )
    date_order: Literal["day-first", "month-first"] | None = define_option(
        None, "The field order of ambiguous dates such as 01/02/2024."
    )
    time_zone: str | None = define_option(
        None, "The zone in which the model takes times that have a UTC offset.", "NAME"
    )
    strip: Sequence[str] = define_option(
        (), "A unit to remove from numbers, such as kg. Repeatable.", "TEXT"
    )
    missing: Sequence[str] = define_option(
        (), "Another text that means a missing value, such as ?. Repeatable.", "TEXT"
    )
    fill_missing: str | None = define_option(
        None, "The text that training put in place of a missing category.", "TEXT"
    )
    zeros: Literal["missing", "values"] | None = define_option(
        None, "What 0 meant when an XGBoost model was trained. Default: found from its splits."
    )
    number_columns: Sequence[str] = define_option(
        (), "Columns to read as numbers, where the model does not say what it takes.", "A,B"
    )
    text_columns: Sequence[str] = define_option(
        (), "Columns to read as written, where the model does not say what it takes.", "A,B"
    )


@dataclass(frozen=True, kw_only=True)
class BinOptions(Options):
    """The base of the options of a command that cuts number columns into segments."""

    bins: Sequence[str] = define_option(
        (),
        "Cut a column of numbers or dates at these upper bounds. Default: at its quartiles. "
        "Repeatable.",
        "COLUMN=25,40,62",
    )


@dataclass(frozen=True, kw_only=True)
class SegmentOptions(BinOptions):
    """The base of the options of a command that has --by."""

    by: Sequence[str] = define_option(
        (), "Also summarize each segment of this column of DATA. Several are crossed.", "COLUMN"
    )
