"""The `--engine shap` backend, which runs the shap package's usual explainer for a model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shap
from scipy import sparse
from shap.utils._exceptions import InvalidModelError
from shap.utils._legacy import DenseData

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.data.selection import sample_rows
from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import (
    Attribution,
    Explainer,
    ShapleyConfig,
    should_explain_margin,
    validate_background,
)
from xplain_cli.shapley.game import build_game
from xplain_cli.stats.weights import compute_mean, fill_weights, resample_indices

_KERNEL_BACKGROUND_SIZE = 100
_MIN_RESAMPLED_ROWS, _MAX_REPEATED_ROWS = 2048, 100_000
_MAX_ENUMERATED_PLAYERS = 11
"""Up to this many players, KernelExplainer's default budget covers every coalition."""
_HINT = "Omit --engine shap to use xplain's own algorithms."
_global_rng_lock = threading.Lock()


def build_backend_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer:
    """Wrap TreeExplainer, LinearExplainer or KernelExplainer, with an additivity check."""
    on_margin = should_explain_margin(model, config)
    explainer = None
    if on_margin and model.capabilities.source_column_indices is not None:
        # The package raises this if it has no model-specific explainer.
        with _translate_backend_errors(), suppress(InvalidModelError):
            is_linear = model.capabilities.linear is not None
            build_explainer = _build_linear_explainer if is_linear else _build_tree_explainer
            explainer = build_explainer(model, data, config)
    explainer = explainer or _build_kernel_explainer(model, data, config, on_margin)
    explain_unverified = explainer.explain

    def explain_rows(feature_matrix: Floats) -> Attribution:
        with _translate_backend_errors():
            attribution = explain_unverified(feature_matrix)
        if additivity_error := _compute_additivity_error(
            model, explainer, config, feature_matrix, attribution
        ):
            raise InputError(
                f"The values of {explainer.method} do not add up to this model's prediction (they "
                f"are off by {additivity_error:.3g}), so the shap package misreads it. {_HINT}"
            )
        return attribution

    return replace(explainer, explain=explain_rows)


def _build_tree_explainer(model: Model, data: ExplanationData, config: ShapleyConfig) -> Explainer:
    # Implicit entries of a sparse matrix are zero to most libraries, and missing to some.
    explainer = _wrap_tree_explainer(0.0, model, data, config)
    rows = data.background.feature_matrix[:16]
    if sparse.issparse(model.transform(rows)) and _compute_additivity_error(
        model, explainer, config, rows, explainer.explain(rows)
    ):
        return _wrap_tree_explainer(np.nan, model, data, config)
    return explainer


def _wrap_tree_explainer(
    sparse_fill_value: float, model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer:
    def compute_inputs(feature_matrix: Floats) -> Any:
        return _to_dense(model.transform(feature_matrix), sparse_fill_value)

    estimator, use_background = model.final_estimator, config.use_background
    aggregate_inputs, outputs = _build_aggregator(model, data, config), list(config.outputs)
    notes: list[str] = []
    if use_background:
        validate_background(data)
        background, notes = _expand_by_weight(data.background, config.seed)
        masker = _build_masker(compute_inputs(background.feature_matrix))
        shap_explainer = shap.TreeExplainer(
            estimator, masker, feature_perturbation="interventional"
        )
        _reject_interactions(config)
        # The package omits CatBoost's bias from its expected value.
        base = _predict_explained_output(model, True, background.feature_matrix).mean(axis=0)
    else:
        shap_explainer = shap.TreeExplainer(estimator, feature_perturbation="tree_path_dependent")
        # `expected_value` is final only after the first call.
        shap_explainer.shap_values(
            compute_inputs(data.background.feature_matrix[:1]), check_additivity=False
        )
        base = _expand_binary_output(model, np.ravel(shap_explainer.expected_value))

    def explain_rows(feature_matrix: Floats) -> Attribution:
        rows = compute_inputs(feature_matrix)
        values = aggregate_inputs(shap_explainer.shap_values(rows, check_additivity=False), 1)
        pairs = (
            aggregate_inputs(shap_explainer.shap_interaction_values(rows), 2)
            if config.interactions
            else None
        )
        return Attribution(values, interactions=pairs)

    input_counts = np.bincount(_get_input_players(model, data))
    if input_counts.max() > 1:
        notes.append(
            "The shap package explains encoded columns, such as one-hot ones, and their values "
            "were added up. The sums are not Shapley values of the table's columns."
        )
    if use_background:
        notes.append(
            "Against a background the shap package rounds split thresholds, which can move "
            "contributions between columns although the values add up."
        )
    values_per_row = int(input_counts.sum()) ** (2 if config.interactions else 1)
    return Explainer(
        explain=explain_rows,
        base_values=base[outputs].astype(float),
        method="shap.TreeExplainer",
        on_margin=True,
        exact=not notes,
        rows_per_chunk=int(np.clip(1_000_000 // values_per_row, 1, 256)),
        reference="background" if use_background else "tree_covers",
        background_row_count=len(data.background) if use_background else None,
        notes=notes,
    )


def _build_linear_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer:
    validate_background(data)
    linear, weights = model.capabilities.linear, model.capabilities.get_linear_weights()
    assert linear is not None and weights is not None

    def compute_inputs(feature_matrix: Floats) -> Floats:
        return np.asarray(_to_dense(linear.compute_inputs(feature_matrix), 0.0), dtype=float)

    background = compute_inputs(data.background.feature_matrix)
    # The package uses only the background's mean.
    masker = _build_masker(compute_mean(background, data.background.weights)[None])
    # From the estimator, the package would read a wrong intercept for PLS and gblinear.
    output = 0 if len(weights.intercept) == 1 else slice(None)
    parameters = weights.coefficients.T[output], weights.intercept[output]
    shap_explainer = shap.LinearExplainer(parameters, masker)
    _reject_interactions(config)
    aggregate_inputs = _build_aggregator(model, data, config)

    def explain_rows(feature_matrix: Floats) -> Attribution:
        rows = compute_inputs(feature_matrix)
        return Attribution(aggregate_inputs(shap_explainer.shap_values(rows), 1))

    return Explainer(
        explain=explain_rows,
        base_values=_expand_binary_output(model, np.ravel(shap_explainer.expected_value))[
            list(config.outputs)
        ],
        method="shap.LinearExplainer",
        on_margin=True,
        exact=True,
        rows_per_chunk=1024,
        background_row_count=len(data.background),
    )


def _build_kernel_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig, on_margin: bool
) -> Explainer:
    validate_background(data)
    _reject_interactions(config)
    background = data.background
    if background.weights is not None and len(background) > _KERNEL_BACKGROUND_SIZE:
        background = _resample_rows(background, _KERNEL_BACKGROUND_SIZE, config.seed)
    background = sample_rows(background, _KERNEL_BACKGROUND_SIZE, config.seed)
    weights = fill_weights(background.weights, len(background))
    game = build_game(model, replace(data, background=background), list(config.outputs), on_margin)

    def explain_row(row: Floats) -> Floats:
        # The package sees one number per player: the index of the first row with its value.
        feature_matrix = np.vstack([background.feature_matrix, row])
        factorizations = (
            factorize_rows(feature_matrix[:, group.column_indices]) for group in data.groups
        )
        sources = np.column_stack(
            [unique_indices[row_codes] for unique_indices, row_codes in factorizations]
        ).astype(np.int16)
        encoded, columns = game.encode(feature_matrix), np.arange(len(game.player_indices))

        def predict_masked(source_rows: Floats) -> Floats:
            return game.predict(
                encoded[source_rows[:, game.player_indices].astype(np.intp), columns]
            )

        # DenseData is the package's weighted background. It normalizes the weights in place.
        weighted_background = DenseData(
            sources[:-1], [group.name for group in data.groups], None, weights.copy()
        )
        shap_explainer = shap.KernelExplainer(
            lambda source_rows: model.apply_in_chunks(predict_masked, source_rows),
            weighted_background,
        )
        with _seed_global_rng(config.seed):
            # The default regularization zeroes all but ten columns.
            return shap_explainer.shap_values(sources[-1:], l1_reg=0, silent=True)[0].T

    notes = []
    if len(background) < len(data.background):
        notes.append(
            f"KernelExplainer used {len(background)} of the {len(data.background):,} background "
            f"rows, drawn with seed {config.seed}. The base value is their mean."
        )
    if game.player_count > _MAX_ENUMERATED_PLAYERS:
        notes.append("KernelExplainer sampled the coalitions, and gives no standard errors.")
    return Explainer(
        explain=lambda feature_matrix: Attribution(
            np.stack([explain_row(row) for row in feature_matrix])
        ),
        base_values=game.base_values,
        method="shap.KernelExplainer",
        on_margin=on_margin,
        exact=not notes,
        rows_per_chunk=4,
        background_row_count=len(background),
        notes=notes,
    )


@contextmanager
def _seed_global_rng(seed: int) -> Iterator[None]:
    """Seed numpy's global generator, the only one that KernelExplainer uses, then restore it."""
    with _global_rng_lock:
        state = np.random.get_state(legacy=False)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)


def _expand_by_weight(background: Dataset, seed: int) -> tuple[Dataset, list[str]]:
    """Return unweighted rows for TreeExplainer, and a note if they are only a sample."""
    weights = background.weights
    if weights is None:
        return background, []
    if np.array_equal(weights, weights.round()) and weights.sum() <= _MAX_REPEATED_ROWS:
        return _resample_rows(background, int(weights.sum()), seed), []
    count = max(len(background), _MIN_RESAMPLED_ROWS)
    note = f"TreeExplainer takes no weights, so {count:,} background rows were drawn by weight."
    return _resample_rows(background, count, seed), [note]


def _resample_rows(background: Dataset, count: int, seed: int) -> Dataset:
    assert background.weights is not None
    indices = resample_indices(background.weights, count, np.random.default_rng(seed))
    return replace(background.select_rows(indices), weights=None)


def _build_aggregator(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Callable[[Any, int], Floats]:
    """Map shap's (rows, inputs[, inputs][, outputs]) to (rows, outputs, players[, players])."""
    input_players = _get_input_players(model, data)
    membership = np.equal.outer(input_players, np.arange(len(data.groups))).astype(float)

    def aggregate_inputs(shap_values: Any, input_axes: int) -> Floats:
        values = (
            np.stack(shap_values, axis=-1)
            if isinstance(shap_values, list)
            else np.asarray(shap_values, float)
        )
        values = _expand_binary_output(model, values.reshape(*values.shape[: 1 + input_axes], -1))
        values = np.moveaxis(values[..., list(config.outputs)], -1, 1) @ membership
        return membership.T @ values if input_axes == 2 else values

    return aggregate_inputs


def _get_input_players(model: Model, data: ExplanationData) -> Ints:
    return map_columns_to_groups(data.groups)[model.capabilities.source_column_indices]


def _expand_binary_output(model: Model, values: Floats) -> Floats:
    """Expand a binary model's single margin, which is its second class's, to both classes."""
    return values * [-1, 1] if values.shape[-1] < len(model.labels) else values


def _to_dense(inputs: Any, sparse_fill_value: float) -> Any:
    if sparse.issparse(inputs):
        entries, inputs = inputs.tocoo(), np.full(inputs.shape, sparse_fill_value)
        inputs[entries.row, entries.col] = entries.data
    return inputs if isinstance(inputs, pd.DataFrame) else np.asarray(inputs, dtype=float)


def _build_masker(background: Any) -> Any:
    """Keep every row: the package would subsample a plain matrix to 100 rows."""
    return shap.maskers.Independent(background, max_samples=len(background))


def _predict_explained_output(model: Model, on_margin: bool, feature_matrix: Floats) -> Floats:
    margin = model.capabilities.margin if on_margin else None
    return (margin or model).predict(feature_matrix)


def _compute_additivity_error(
    model: Model,
    explainer: Explainer,
    config: ShapleyConfig,
    feature_matrix: Floats,
    attribution: Attribution,
) -> float:
    """Return the largest additivity error, or 0 if it is within float32 rounding."""
    expected = _predict_explained_output(model, explainer.on_margin, feature_matrix)[
        :, list(config.outputs)
    ]
    errors = np.abs(explainer.base_values + attribution.values.sum(axis=-1) - expected)
    tolerance = 1e-4 * np.abs(attribution.values).sum(axis=-1) + 2e-5 * np.abs(
        explainer.base_values
    )
    return 0.0 if (errors <= tolerance + 1e-12).all() else float(errors.max())


def _reject_interactions(config: ShapleyConfig) -> None:
    if config.interactions:
        raise InputError(
            f"The shap package gives interactions only for trees, on their raw output and without "
            f"--background. {_HINT}"
        )


def _translate_backend_errors() -> AbstractContextManager[None]:
    return translate_exceptions("The shap package fails on this model", _HINT)
