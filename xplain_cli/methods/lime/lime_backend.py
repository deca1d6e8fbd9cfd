"""`--engine lime`: runs the lime package, one row at a time."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from lime.lime_tabular import LimeTabularExplainer
from sklearn.linear_model import Ridge

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.lime.discretizer import GroupDiscretizer, discretize_rows
from xplain_cli.methods.lime.engine import LocalModels
from xplain_cli.models.model import Model
from xplain_cli.stats.weights import resample_indices

_MIN_RESAMPLED_ROWS = 10_000


class LimePackageEngine:
    """Passes numeric columns without missing values to the package unchanged.

    The package supports no strings, missing values or groups. Any such feature is declared as a
    categorical feature of bin indices, which are converted to values before prediction.
    """

    rows_per_chunk = 16

    def __init__(
        self,
        model: Model,
        discretizers: Sequence[GroupDiscretizer],
        background: Dataset,
        outputs: Sequence[int],
        sample_count: int,
        top: int,
        seed: int,
    ) -> None:
        self._model, self._discretizers, self._outputs = model, discretizers, list(outputs)
        self._sample_count, self._top, self._seed = sample_count, top, seed
        self._first_columns = [discretizer.columns[0] for discretizer in discretizers]
        feature_matrix = background.feature_matrix
        if background.weights is not None:  # the package takes no weights
            resample_size = max(len(feature_matrix), _MIN_RESAMPLED_ROWS)
            feature_matrix = feature_matrix[
                resample_indices(background.weights, resample_size, np.random.default_rng(seed))
            ]
        self._numeric_values = feature_matrix[:, self._first_columns]
        self._bins = discretize_rows(discretizers, feature_matrix)
        has_lime_edges = [
            len(discretizer.column_bins) == 1 and discretizer.column_bins[0].has_lime_edges
            for discretizer in discretizers
        ]
        self._is_native = np.isfinite(self._numeric_values).all(axis=0) & np.array(has_lime_edges)

    def fit(self, rows: Floats, bins: Ints) -> LocalModels:
        # An explainer holds random state, so workers must not share one.
        explainers = cache(self._create_explainer)
        row_fits = []
        for row, row_bins in zip(rows, bins, strict=True):
            native_mask = self._is_native & np.isfinite(row[self._first_columns])
            row_fits.append(
                self._explain_row(explainers(tuple(native_mask)), native_mask, row, row_bins)
            )
        fields = (
            [[fit[i] for fit in fits] for fits in row_fits] for i in range(len(row_fits[0][0]))
        )
        return LocalModels(*map(np.array, fields))

    def _create_explainer(self, native_mask: tuple[bool, ...]) -> Any:
        return LimeTabularExplainer(
            np.where(native_mask, self._numeric_values, self._bins),
            categorical_features=[j for j, is_native in enumerate(native_mask) if not is_native],
            random_state=self._seed,
        )

    def _explain_row(self, explainer: Any, native_mask: Any, row: Floats, bins: Ints) -> list[Any]:
        def predict(samples: Floats) -> Floats:
            generator = np.random.default_rng(self._seed)
            feature_matrix = np.tile(row, (len(samples), 1))
            for discretizer, sampled_values, is_native in zip(
                self._discretizers, samples[1:].T, native_mask, strict=True
            ):
                feature_matrix[1:, discretizer.columns] = (
                    sampled_values[:, None]
                    if is_native
                    else discretizer.sample_within_bins(
                        sampled_values.astype(np.intp), generator.random(len(sampled_values))
                    )
                )
            return self._model.predict(feature_matrix)

        explainer.random_state.seed(self._seed)
        ridge = _RecordingRidge()
        explanation = explainer.explain_instance(
            np.where(native_mask, row[self._first_columns], bins),
            predict,
            labels=self._outputs,
            num_features=self._top,
            num_samples=self._sample_count,
            model_regressor=ridge,
        )
        fits = []
        for output, (errors, r2) in zip(self._outputs, ridge.records, strict=True):
            group_indices, weights = zip(*explanation.local_exp[output], strict=True)
            fits.append((group_indices, weights, errors, explanation.intercept[output], r2))
        return fits


class _RecordingRidge:
    """The package's default regressor, extended to record each fit's standard errors and R²."""

    def __init__(self) -> None:
        self._ridge = Ridge(alpha=1)
        self.score, self.predict = self._ridge.score, self._ridge.predict
        self.records: list[tuple[Floats, float]] = []

    def fit(self, design: Floats, predictions: Floats, sample_weight: Floats) -> None:
        self._ridge.fit(design, predictions, sample_weight)
        self.coef_, self.intercept_ = self._ridge.coef_, self._ridge.intercept_
        centered = design - np.average(design, axis=0, weights=sample_weight)
        weighted = centered * sample_weight[:, None]
        influence = np.linalg.solve(centered.T @ weighted + np.eye(len(self.coef_)), weighted.T)
        errors = np.linalg.norm(influence * (predictions - self.predict(design)), axis=1)
        largest_first = np.argsort(-np.abs(self.coef_), kind="stable")
        self.records.append((errors[largest_first], self.score(design, predictions, sample_weight)))
