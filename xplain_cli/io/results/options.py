"""The options that select where results are written and how the work is executed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.options import Options, define_option


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    """None of these changes a result's numbers."""

    out: Path = define_option(Path("xplain-out"), "Output directory.", "DIR")
    format: Literal["json", "jsonl", "csv", "parquet"] = define_option(
        "json",
        "Where per-row results go: json (inside the result), or a jsonl, csv or parquet file "
        "beside it.",
        "FORMAT",
    )
    no_plots: bool = define_option(False, "Write no PNG figures.")
    quiet: bool = define_option(False, "Print only warnings and errors.")
    json: bool = define_option(False, "Also send the result, and nothing else, to standard output.")
    jobs: int | None = define_option(
        None, "Workers. Default: the cores this process may use.", "N", min=1, max=1024
    )
    resume: bool = define_option(
        False, "Continue a stopped job from its finished chunks, if inputs and options match."
    )
    cluster: str | None = define_option(None, "Run the chunks on this Dask scheduler.", "ADDRESS")
