"""A prediction as a function of the margins of a few tree ensembles and linear models.

A booster's probability is such a function, and so are calibrators, target transforms, soft votes,
stacks and one-versus-rest classifiers of such models, nested to any depth. The function is a
copy of the meta-estimator whose members read precomputed margins, or one of `calibration_links`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.matrices import to_dense
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapter_registry import create_adapter
from xplain_cli.models.adapters.base import Link
from xplain_cli.models.base import BaseModel, translate_prediction_errors
from xplain_cli.models.calibration_links import list_calibration_links
from xplain_cli.models.capabilities import LinearModel, Margin, TreeModel
from xplain_cli.models.verification import FLOAT32_SUM_TOLERANCE
from xplain_cli.trees.forest import Forest

_MAX_LINEAR_INPUTS = 4096
_MAX_MARGINS = 64
_PROBABILITY_GRID, _SCORE_GRID = np.linspace(0, 1, 257), np.sinh(np.linspace(-6, 6, 257))


@dataclass(frozen=True)
class CompositeModel:
    """The predictions are `link` of the margins: one for each forest, then the linear ones."""

    compute_inputs: Callable[[Floats], Floats]
    """Maps a feature matrix, columnwise, to the linear inputs followed by the forests' inputs."""
    source_column_indices: Ints
    """For each input, its source column in the feature matrix."""
    forests: Sequence[Forest]
    coefficients: Floats
    """Linear inputs × linear margins."""
    intercept: Floats
    link: Link
    """Maps rows × margins to rows × outputs."""
    scales: Floats
    """For each margin, the magnitude of its terms, which bounds its rounding error near zero."""

    def compute_linear_margins(self, inputs: Floats) -> Floats:
        """Map rows × inputs to rows × linear margins."""
        return inputs[:, : len(self.coefficients)] @ self.coefficients + self.intercept

    def compute_margins(self, inputs: Floats) -> Floats:
        """Map rows × inputs to rows × margins."""
        sums = []
        if self.forests:
            from xplain_cli.trees.kernels.predict import predict_forest  # imports numba

            sums = [predict_forest(forest, inputs) for forest in self.forests]
        return np.column_stack([*sums, self.compute_linear_margins(inputs)])

    def matches_predictions(self, margins: Floats, predictions: Floats, scale: float) -> bool:
        """Whether `link(margins)` equals `predictions`, of magnitude `scale`, up to rounding.

        A steep link, such as an isotonic calibrator, magnifies the rounding of the margins. A row
        that differs is therefore also allowed the change that this rounding can cause.
        """
        actual = self.link(margins)
        if actual.shape != predictions.shape:
            return False
        tolerances = FLOAT32_SUM_TOLERANCE * np.maximum(np.abs(predictions), scale)
        excess = np.abs(actual - predictions) - tolerances
        differs = ~(excess <= 0).all(axis=1)
        if not differs.any():
            return True
        margins, actual, excess = margins[differs], actual[differs], excess[differs]
        steps = FLOAT32_SUM_TOLERANCE * np.maximum(np.abs(margins), self.scales)
        for direction in np.eye(margins.shape[1]):
            shifted = [self.link(margins + sign * direction * steps) for sign in (-1, 1)]
            excess -= np.abs(np.array(shifted) - actual).max(axis=0)
        return bool((excess <= 0).all())


class ModelParts(NamedTuple):
    """A model with the capabilities that `detect_composite` builds on."""

    model: BaseModel
    structure: TreeModel | LinearModel | None
    margin: Margin | None
    get_members: Callable[[], Iterable[ModelParts]]


@dataclass
class _Component:
    """A tree ensemble or linear model within the estimator."""

    model: BaseModel
    structure: TreeModel | LinearModel
    margin: Margin
    margin_indices: list[int] = field(default_factory=list)
    """Its consecutive columns among the margins of the `CompositeModel`."""

    @property
    def outputs(self) -> slice:
        """The margins to compute. A binary classifier's first follows from its second."""
        return slice(int(len(self.model.classes) == 2 == len(self.model.labels)), None)


def detect_composite(parts: ModelParts) -> CompositeModel | None:
    """Take the model apart, and return the result if it reproduces the validation rows."""
    model = parts.model
    components: list[_Component] = []
    try:
        with translate_prediction_errors():  # this calls methods that the meta-estimator may not
            estimator = _replace_components(parts, components)
        composite = None if estimator is None else _join_components(model, estimator, components)
        if composite is None:
            return None
        margins = composite.compute_margins(composite.compute_inputs(model.validation_rows))
        expected = model.predict(model.validation_rows)
        if not composite.matches_predictions(margins, expected, model.prediction_scale):
            return None
        return _select_calibration_link(composite, estimator, components, margins)
    except InputError:  # a member fails, or a meta-estimator rejects its substitute
        return None


def _select_calibration_link(
    composite: CompositeModel, estimator: Any, components: list[_Component], margins: Floats
) -> CompositeModel:
    """Return `composite` with a faster formula as its link, if one is equivalent.

    A calibrator may be flat at all the validation rows' `margins`, where a wrong formula then
    agrees. Mixed rows reach other margins, so a grid over each margin's range is compared too.
    """
    if not (links := list_calibration_links(estimator)):
        return composite
    grid = np.empty((len(_PROBABILITY_GRID), margins.shape[1]))
    for component in components:
        values = _PROBABILITY_GRID if component.margin.unit == "probability" else _SCORE_GRID
        grid[:, component.margin_indices] = values[:, None]
    margins = np.vstack([margins, grid])
    expected = composite.link(margins)
    candidates = (replace(composite, link=link) for link in links)
    return next((c for c in candidates if c.matches_predictions(margins, expected, 1)), composite)


def _replace_components(parts: ModelParts, components: list[_Component]) -> Any | None:
    """Return an equivalent of the final estimator that takes margins, or None if there is none.

    The tree ensembles and linear models that it contains are appended to `components`.
    """
    if parts.structure and parts.margin:
        components.append(_Component(parts.model, parts.structure, parts.margin))
        return _MarginReader(components[-1])
    adapter = parts.model.pipeline.final_adapter
    if adapter.copy_with_members(adapter.get_members()) is None:
        return None
    members = []
    for member in parts.get_members():
        members.append(_replace_components(member, components))
        if members[-1] is None:
            return None
    return adapter.copy_with_members(members)


def _join_components(
    model: BaseModel, estimator: Any, components: list[_Component]
) -> CompositeModel | None:
    """Concatenate the components' inputs and margins, and assign their `margin_indices`."""
    linear = [
        (component, component.structure)
        for component in components
        if isinstance(component.structure, LinearModel)
    ]
    trees = [
        (component, component.structure)
        for component in components
        if isinstance(component.structure, TreeModel)
    ]
    blocks = [part.coefficients[:, component.outputs] for component, part in linear]
    input_count = sum(map(len, blocks))
    if input_count > _MAX_LINEAR_INPUTS:
        return None
    forests: list[Forest] = []
    scales: list[float] = []
    for component, tree_model in trees:
        for forest in tree_model.forests[component.outputs]:
            component.margin_indices.append(len(scales))
            forests.append(forest._replace(column=forest.column + np.int32(input_count)))
            scales.append(tree_model.scale)
        input_count += len(tree_model.source_column_indices)
    intercepts = []
    for component, linear_model in linear:
        for intercept in linear_model.intercept[component.outputs]:
            component.margin_indices.append(len(scales))
            intercepts.append(intercept)
            scales.append(abs(intercept))
    if len(scales) > _MAX_MARGINS:
        return None

    def compute_inputs(feature_matrix: Floats) -> Floats:
        inputs = [to_dense(part.compute_inputs(feature_matrix)) for _, part in linear]
        shared_inputs = model.transform(feature_matrix) if trees else None
        for component, part in trees:
            own_steps = component.model.pipeline.steps[len(model.pipeline.steps) :]
            inputs.append(
                part.compute_inputs(feature_matrix) if own_steps else part.encode(shared_inputs)
            )
        return np.ascontiguousarray(np.hstack(inputs), np.float64)

    return CompositeModel(
        compute_inputs=partial(model.apply_in_chunks, compute_inputs),
        source_column_indices=np.concatenate(
            [component.structure.source_column_indices for component, _ in [*linear, *trees]]
        ),
        forests=forests,
        coefficients=block_diag(*blocks) if blocks else np.zeros((0, 0)),
        intercept=np.array(intercepts),
        link=_build_link(model, estimator),
        scales=np.array(scales),
    )


def _build_link(model: BaseModel, estimator: Any) -> Link:
    if isinstance(estimator, _MarginReader):
        return estimator.predict_outputs
    adapter = create_adapter(estimator)

    def apply_link(margins: Floats) -> Floats:
        with translate_prediction_errors():
            return model.to_predictions(adapter.predict_scores(margins, model.output_spec), margins)

    return apply_link


class _MarginReader:
    """Substitutes for a fitted estimator in a meta-estimator. Its inputs are rows × margins."""

    def __init__(self, component: _Component) -> None:
        self._component, self._margin = component, component.margin
        self._is_binary = component.outputs.start == 1
        self._estimator = component.model.final_estimator

    def __getattribute__(self, name: str) -> Any:
        """Hide the methods that the estimator lacks, since meta-estimators test for them."""
        if name in ("predict_proba", "decision_function") and not hasattr(self._estimator, name):
            raise AttributeError(name)
        return super().__getattribute__(name)

    def __sklearn_tags__(self) -> Any:
        return self._estimator.__sklearn_tags__()

    @property
    def classes_(self) -> Any:
        return self._estimator.classes_

    def predict(self, margins: Floats) -> Floats:
        """Return a regressor's predictions, or a classifier's labels."""
        outputs = self.predict_outputs(margins)
        if self._component.model.task == "classification":
            return self.classes_[outputs.argmax(axis=1)]
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def predict_outputs(self, margins: Floats) -> Floats:
        """Return rows × outputs, like `Model.predict`."""
        selected = self._select_margins(margins)
        if not self._is_binary:
            # The identity link returns a view of `margins`, which a meta-estimator might modify.
            return np.require(self._margin.apply_link_to_sums(selected), requirements="O")
        pairs, scores = np.empty((len(margins), 2), order="F"), selected[:, 0]
        if self._margin.link is expit:  # the link of one column takes half the time
            pairs[:, 1] = expit(scores)
            np.subtract(1, pairs[:, 1], out=pairs[:, 0])
            return pairs
        pairs[:, 0], pairs[:, 1] = float(self._margin.unit == "probability") - scores, scores
        return self._margin.apply_link_to_sums(pairs)

    def _select_margins(self, margins: Floats) -> Floats:
        indices = self._component.margin_indices
        return margins[:, indices[0] : indices[-1] + 1]

    def predict_proba(self, margins: Floats) -> Floats:
        # A calibrator clips probabilities at the resolution of their dtype.
        return self.predict_outputs(margins).astype(self._component.model.score_dtype, copy=False)

    def decision_function(self, margins: Floats) -> Floats:
        selected = self._select_margins(margins).copy()
        return selected[:, 0] if self._is_binary else selected
