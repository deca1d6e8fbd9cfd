"""The configuration, result types and preconditions that all Shapley algorithms share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.diagnostics import Resolution
from xplain_cli.models.model import Model
from xplain_cli.models.verification import Shortcut


@dataclass(frozen=True, kw_only=True)
class ShapleyConfig:
    """What to explain, and how precisely."""

    outputs: Sequence[int]
    """Indices of the model outputs to explain."""
    seed: int = 0
    explain_prediction: bool = False
    """Explain the prediction itself, such as a probability, even if the model has a margin."""
    use_background: bool = True
    """If false, trees use their node covers instead of the background."""
    interactions: bool = False
    precision: float = 0.02
    """The target standard error of estimates, as a fraction of the row's largest value."""
    use_shap_backend: bool = False
    """Run the shap package instead of xplain's algorithms."""


@dataclass(frozen=True)
class Attribution:
    """The Shapley values of a chunk of rows."""

    values: Floats
    """Shape (rows, requested outputs, players)."""
    errors: Floats | None = None
    """The standard errors of estimated values, in the same shape."""
    interactions: Floats | None = None
    """Shape (rows, outputs, players, players). Symmetric; the last axis sums to `values`."""
    predictions: Floats | None = None
    """The model's predictions for all outputs. Set by every explainer from `select_explainer`."""
    explained_outputs: Floats | None = None
    """What the values sum to: `predictions`, or the model's margins. Set with `predictions`."""


@dataclass(frozen=True, kw_only=True)
class Explainer:
    """A prepared algorithm, with the metadata that results report."""

    explain: Callable[..., Attribution]
    """Takes a feature matrix. Single-threaded, and serializable with cloudpickle.

    That of `select_explainer` also takes the model's own `predictions`, if they are known.
    """
    base_values: Floats
    """Shape (requested outputs,): the value of the empty coalition."""
    method: str
    on_margin: bool
    """Whether the values sum to the model's margin rather than to its prediction."""
    exact: bool
    rows_per_chunk: int
    reference: Literal["tree_covers", "background"] = "background"
    background_row_count: int | None = None
    shortcut: Shortcut | None = None
    """The capability to disable if the values do not sum to the model's output."""
    term_scale: float = 0.0
    """The magnitude of terms that may cancel within the model, which bounds its rounding error."""
    unmeasured_features: list[str] = field(default_factory=list)
    """Players that are constant in a default background, and therefore have the value 0."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)


def should_explain_margin(model: Model, config: ShapleyConfig) -> bool:
    """Return whether the values are to sum to the margin rather than to the prediction."""
    margin = model.capabilities.margin
    return margin is not None and (not config.explain_prediction or margin.unit == model.unit)


def validate_background(data: ExplanationData) -> None:
    """Require one row in an explicit background, or two if DATA is its own background."""
    data.validate_background(1 if data.has_explicit_background else 2, "SHAP")
