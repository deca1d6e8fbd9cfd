"""The result of the `report` command."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Literal

from msgspec import Struct, structs

from xplain_cli.results.result import Result

type Status = Literal["done", "failed", "not_run"]
type Verdict = Literal["sound", "caution", "poor"]


class MethodRun(Struct, kw_only=True):
    method: str
    status: Status
    rows: int | None = None
    """The number of rows that the method received."""
    source: Literal["data", "background"] = "data"
    message: str | None = None
    """The cause of a failure, or how to enable a method that was not run."""
    files: list[str] = []


class Finding(Struct):
    method: str
    text: str


class Trust(Struct):
    method: str
    verdict: Verdict
    text: str


class Driver(Struct):
    feature: str
    share: float


class Drivers(Struct):
    method: str
    measure: str
    """The quantity that `shares` divides, with its class and unit."""
    shares: list[Driver]
    """In descending order."""


class ReportResult(Result, kw_only=True):
    main_table: ClassVar[str] = "findings"

    command: str = "report"
    complete: bool
    """Whether no method failed."""
    row_count: int
    """The number of selected rows of DATA."""
    table_rows: int
    """The number of those rows that are explained individually."""
    drivers: Drivers | None
    findings: list[Finding]
    trust: list[Trust]
    methods: list[MethodRun]

    @cached_property
    def method_results(self) -> dict[str, Result]:
        """In the Python API, the result of each method that finished. The JSON omits it."""
        return {}

    @cached_property
    def html(self) -> str | None:
        """In the Python API, the content of report.html. The JSON omits it."""
        return None

    def record_method_files(self, file_names: Mapping[str, Sequence[str]]) -> None:
        """Replace `methods` by copies that list `file_names`, which is keyed by method."""
        self.methods = [
            structs.replace(run, files=list(file_names.get(run.method, ()))) for run in self.methods
        ]
