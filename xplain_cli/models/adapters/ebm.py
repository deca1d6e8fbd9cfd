"""The adapter for the explainable boosting machines of interpret."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np

from xplain_cli.data.columns import FeatureSpec, Floats, Ints, Label
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective
from xplain_cli.models.fitted_terms import BinAxis, TermTable, TermTables

_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    "rmse": "squared_error",
    "rmse_log": "squared_error",
    "poisson_deviance": "poisson",
    "gamma_deviance": "gamma",
    "tweedie_deviance": "tweedie",
    "pseudo_huber": "huber",
}
_DEFAULT_VARIANCE_POWER = 1.5


def create_interpret_adapter(estimator: Any) -> Adapter:
    """Return the adapter for a fitted EBM, and the generic one for interpret's other models."""
    if not any(base.__name__ == "EBMModel" for base in type(estimator).__mro__):
        return Adapter(estimator)
    if not hasattr(estimator, "term_scores_"):
        raise InputError(f"The {type(estimator).__name__} is not fitted. Call fit() first.")
    return _EbmAdapter(estimator)


class _EbmAdapter(Adapter):
    decides_by_largest_score = True

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        names = tuple(self.estimator.feature_names_in_)
        return None if names == tuple(f"feature_{j:04}" for j in range(len(names))) else names

    def get_feature_count(self) -> int:
        return len(self.estimator.feature_names_in_)

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        model = self.estimator
        if model.feature_types_in_[column_index] == "continuous":
            return FeatureSpec("number")
        levels = model.bins_[column_index]
        if not levels:  # no term uses the column
            return FeatureSpec()
        return FeatureSpec("category", tuple(_parse_categories(list(levels[0]))))

    def get_objective(self) -> Objective:
        if (classes := getattr(self.estimator, "classes_", None)) is not None:
            return Objective("binary" if len(classes) == 2 else "multi_class")
        name, _, parameters = (self.estimator.objective or "rmse").lower().partition(":")
        kind = _OBJECTIVE_KINDS.get(name.strip(), "unknown")
        power = float(parameters.partition("=")[2] or 0) if kind == "tweedie" else None
        return make_objective(kind, name, power or _DEFAULT_VARIANCE_POWER)

    def predict_margin(self, inputs: Any) -> Floats:
        return self.estimator._predict_score(inputs)

    def get_native_importances(self) -> Floats:
        """Return each input's mean absolute score. An interaction's is split equally."""
        model, importances = self.estimator, np.zeros(self.get_feature_count())
        for indices, importance in zip(model.term_features_, model.term_importances(), strict=True):
            importances[list(indices)] += importance / len(indices)
        return importances

    def read_term_tables(self) -> TermTables:
        model = self.estimator
        terms = [self._read_term(index) for index in range(len(model.term_features_))]
        # With each cell's index as its score, the library itself reports the cell of a row.
        locator = copy.copy(model)
        locator.intercept_ = 0.0
        locator.term_scores_ = [
            np.arange(weights.size, dtype=float).reshape(weights.shape)
            for weights in model.bin_weights_
        ]

        def compute_cell_indices(inputs: Any) -> Ints:
            return locator.eval_terms(inputs).astype(np.intp)

        return TermTables(terms, np.atleast_1d(model.intercept_), compute_cell_indices)

    def _read_term(self, term_index: int) -> TermTable:
        model = self.estimator
        input_indices, weights = model.term_features_[term_index], model.bin_weights_[term_index]
        all_deviations = getattr(model, "standard_deviations_", None)
        deviations = all_deviations[term_index] if all_deviations else None
        return TermTable(
            axes=[self._read_axis(index, len(input_indices)) for index in input_indices],
            scores=model.term_scores_[term_index].reshape(*weights.shape, -1),
            standard_deviations=(
                None if deviations is None else deviations.reshape(*weights.shape, -1)
            ),
            training_weights=weights,
        )

    def _read_axis(self, input_index: int, term_size: int) -> BinAxis:
        # An input has coarser bins in interactions, where `bins_` lists several.
        bins = self.estimator.bins_[input_index][:term_size][-1]
        if not isinstance(bins, dict):
            low, high = self.estimator.feature_bounds_[input_index]
            # A bound is NaN for a column that was always missing.
            edges = np.nan_to_num(
                [np.fmin.reduce([low, *bins]), *bins, np.fmax.reduce([high, *bins])]
            )
            return BinAxis(input_index, edges, None)
        categories: list[list[Label]] = [[] for _ in range(max(bins.values(), default=0))]
        for category, index in zip(_parse_categories(list(bins)), bins.values(), strict=True):
            categories[index - 1].append(category)
        return BinAxis(input_index, None, categories)


def _parse_categories(texts: list[str]) -> list[Label]:
    """Restore integer categories, which an EBM stores as text and accepts in either form."""
    try:
        integers: list[Label] = [int(text) for text in texts]
    except ValueError:
        return [*texts]
    return integers if list(map(str, integers)) == texts else [*texts]
