"""Result types of the `describe` command."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field

from xplain_cli.data.columns import Label, Value
from xplain_cli.models.fitted_terms import Coefficient
from xplain_cli.models.introspection import Step
from xplain_cli.results.result import Result, Row
from xplain_cli.results.rules import Node, Rule
from xplain_cli.results.terms import Term


class InputColumn(Struct):
    name: str
    kind: str | None
    """`number`, `category` or `date`; null if it cannot be inferred without DATA."""
    levels: list[Value]
    """The categories that the model was fitted on."""


class EnsembleSize(Struct):
    trees: int
    leaves: int


class Intercept(Struct):
    class_: Label | None = field(name="class")
    value: float


class LinearDescription(Struct, kw_only=True):
    """A linear model in the table's units."""

    unit: str
    has_scale: bool
    """Whether there were enough rows to give effects per standard deviation instead of per unit."""
    intercepts: list[Intercept]
    """The output where every number is 0 and every category is at its level of weight 0."""
    odds_against: Label | None
    """With several classes under a softmax: the class that odds are measured against."""
    terms: list[Term]


class ShapeAxis(Struct, kw_only=True):
    """The bins of one column. The first holds missing values, and the last unseen categories."""

    feature: str
    edges: list[float] | None
    """For a number: the training minimum, the value that starts each later bin, and the maximum."""
    levels: list[list[Label]] | None
    """For a category: those in each bin but the first and the last."""
    shares: list[float]
    """The fraction of the training rows in each bin."""


class ShapeFunction(Struct, kw_only=True):
    """A term of an additive model: what one column, or a combination, adds to the margin."""

    text: str
    class_: Label | None = field(name="class")
    importance: float
    """The mean absolute score of the training rows."""
    axes: list[ShapeAxis]
    scores: list[Any]
    """Nested lists, indexed by the bin of each of `axes`."""
    standard_deviations: list[float] | None
    """For a single column: those of `scores`, among the bagged models."""


class AdditiveDescription(Struct):
    """A model whose margin is an intercept plus one score from each of `shapes`."""

    unit: str
    intercepts: list[Intercept]
    shapes: list[ShapeFunction]


class TreeDescription(Struct):
    """A model that is a single tree."""

    nodes: list[Node]
    rules: list[Rule]
    coverage_of: Literal["training", "background"] = "training"
    """The rows that `coverage` counts: the background, if the model stores no training counts."""


class PathRow(Row, kw_only=True, gc=False):
    prediction: float
    node: int
    """The leaf."""
    path: list[str]
    """The accumulated condition on the tested column after each split, from the root down."""


class DescribeResult(Result, kw_only=True):
    command: str = "describe"
    model: str
    """The final estimator's type."""
    input_kind: str | None = None
    """`image` or `text` for a pretrained network, and otherwise null."""
    task: str | None
    multi_label: bool = False
    """Whether each output is a label of its own. `task` is then `regression`."""
    classes: list[Label]
    explained: list[Label | None]
    """The classes or outputs that `linear` and `tree` cover."""
    columns: list[InputColumn]
    steps: list[Step]
    libraries: dict[str, str]
    size: EnsembleSize | None = None
    linear: LinearDescription | None = None
    coefficients: Sequence[Coefficient] = []
    """Those of a statsmodels model, for the columns of its design matrix."""
    additive: AdditiveDescription | None = None
    tree: TreeDescription | None = None
    rows: Sequence[PathRow] = []

    def get_main_records(self) -> Sequence[Any]:
        """The model's terms, the rules of a single tree, or else the model's columns."""
        if self.linear:
            return self.linear.terms
        if self.additive:
            return self.additive.shapes
        if self.coefficients:
            return self.coefficients
        return self.tree.rules if self.tree else self.columns
