"""Result types of the `surrogate` command."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label
from xplain_cli.data.dataset import RowId
from xplain_cli.results.result import Result
from xplain_cli.results.rules import Node, Rule
from xplain_cli.results.terms import Term

SurrogateKind = Literal["tree", "linear", "gam"]


class ClassAgreement(Struct):
    class_: Label = field(name="class")
    rows: int
    """Held-out rows that the model gives this class."""
    agreement: float | None
    """The fraction of them that the surrogate gives it too."""


class Fidelity(Struct, kw_only=True):
    """How well a surrogate matches the model on rows that it was not fitted to."""

    kind: SurrogateKind
    r2: float
    mean_abs_error: float
    agreement: float | None
    """The fraction of decisions that match; null for a regressor."""
    by_class: list[ClassAgreement]
    worst_rows: list[RowId]
    """The held-out rows with the largest errors, largest first."""
    trusted: bool
    verdict: str


class DepthFidelity(Struct):
    depth: int
    leaves: int
    r2: float
    agreement: float | None


class Intercept(Struct):
    kind: SurrogateKind
    class_: Label | None = field(name="class")
    value: float


class HeldOutPoints(Struct):
    """Predictions for a sample of the held-out rows, in one class."""

    class_: Label | None = field(name="class")
    model: list[float]
    surrogates: dict[SurrogateKind, list[float]]


class SurrogateResult(Result, kw_only=True):
    command: str = "surrogate"
    classes: list[Label | None]
    """The classes or outputs explained."""
    fitted_on: Literal["data", "background"]
    fitted_rows: int
    held_out_rows: int
    fidelity: Fidelity
    """Of the requested kind; with `all`, of the kind with the highest R²."""
    comparison: list[Fidelity]
    by_depth: list[DepthFidelity]
    rules: list[Rule]
    nodes: list[Node]
    terms_unit: str | None
    intercepts: list[Intercept]
    terms: list[Term]
    held_out: list[HeldOutPoints]

    def get_main_records(self) -> Sequence[Any]:
        """The rules or the terms of the surrogate that `fidelity` describes."""
        if self.fidelity.kind == "tree":
            return self.rules
        return [term for term in self.terms if term.kind == self.fidelity.kind]
