"""The adapter for the results of statsmodels' linear, generalized linear and discrete models."""

import copy
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from xplain_cli.data.columns import FeatureSpec, Floats, Label, to_json_scalar
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import Adapter, LinearWeights, Link, OutputSpec
from xplain_cli.models.adapters.objectives import Objective, ObjectiveKind, make_objective
from xplain_cli.models.adapters.statsmodels import SUPPORTED_MODELS, metadata
from xplain_cli.models.adapters.statsmodels.formulas import FormulaTransformer
from xplain_cli.models.fitted_terms import Coefficient, FittedOffset

_COUNT_MODELS = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
# Keyed by the family of a GLM, and otherwise by the model's class.
_OBJECTIVE_KINDS: dict[str, ObjectiveKind] = {
    **dict.fromkeys(("OLS", "WLS", "GLS", "Gaussian"), "squared_error"),
    **dict.fromkeys(("Logit", "Probit", "Binomial"), "cross_entropy"),
    **dict.fromkeys(_COUNT_MODELS, "poisson"),
    **dict.fromkeys(("Tweedie", "InverseGaussian"), "tweedie"),
    "Gamma": "gamma",
    "QuantReg": "quantile",
    "RLM": "huber",
}


class StatsmodelsAdapter(Adapter):
    """Takes the design matrix without its constant. `estimator` is the model, such as an OLS."""

    decides_by_largest_score = True

    def __init__(self, results: Any) -> None:
        self._results = results = _unwrap_results(results)
        super().__init__(model := results.model)
        self._kind = type(model).__name__
        self._family_name = type(model.family).__name__ if self._kind == "GLM" else self._kind
        self._params = np.asarray(results.params, dtype=float)
        # A dispersion parameter, such as the negative binomial's alpha, follows the coefficients.
        self._column_count = len(self._params) - getattr(model, "k_extra", 0)
        self._names = metadata.read_design_names(model, self._column_count)
        self._constant_index = metadata.find_constant_index(model, self._names)
        self._input_indices = [j for j in range(self._column_count) if j != self._constant_index]
        if not self._input_indices:
            raise InputError(f"The {self._kind} has only an intercept, so it takes no columns.")
        self._classes: tuple[Label, ...] | None = None
        if self._kind == "MNLogit":
            self._classes = metadata.read_multinomial_classes(model)
        elif self._family_name in ("Logit", "Probit", "Binomial"):
            self._classes = metadata.read_binary_classes(model)

    def get_leading_steps(self) -> Sequence[Any]:
        if not hasattr(self.estimator, "formula"):
            return ()
        return [FormulaTransformer(self._results, self._input_indices)]

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        names = self._names
        return tuple(to_json_scalar(names[j]) for j in self._input_indices) if names else None

    def get_feature_count(self) -> int:
        return len(self._input_indices)

    def get_feature_spec(self, column_index: int) -> FeatureSpec:
        return FeatureSpec("number")

    def get_settings(self) -> dict[str, Label]:
        settings = {"formula": getattr(self.estimator, "formula", None)}
        if self._kind == "GLM":
            settings |= {"family": self._family_name, "link": self._get_link_name()}
        settings["q"] = vars(self._results).get("q")
        return {name: to_json_scalar(value) for name, value in settings.items() if value}

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        if self._classes is None:
            return OutputSpec("regression", "value")
        return OutputSpec("classification", "probability", self._classes)

    def get_objective(self) -> Objective:
        if self._classes:
            return Objective("binary" if len(self._classes) == 2 else "multi_class")
        name = self._family_name
        power = getattr(getattr(self.estimator, "family", None), "var_power", 3.0)
        levels = [self._results.q] if name == "QuantReg" else []
        return make_objective(_OBJECTIVE_KINDS.get(name, "unknown"), name, power, levels)

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Floats:
        design = np.asarray(inputs, dtype=float)
        if self._constant_index is not None:
            design = np.insert(design, self._constant_index, 1.0, axis=1)
        # By default, some count models would reuse the exposure and offset of the training rows.
        keywords = {"exposure": 1.0, "offset": 0.0} if self._kind in _COUNT_MODELS else {}
        with np.errstate(all="ignore"):  # the Model reports predictions that are not finite
            return self.estimator.predict(self._params, design, **keywords)

    def predict_margin(self, inputs: Any) -> Floats:
        weights = self.get_linear_weights()
        return np.asarray(inputs, dtype=float) @ weights.coefficients + weights.intercept

    def get_custom_link(self) -> tuple[str, Link] | None:
        link_name = "probit" if self._kind == "Probit" else self._get_link_name()
        is_inferred = link_name in (None, "logit") or (
            link_name in ("log", "identity") and not self._classes
        )
        return None if is_inferred else ("margin", self._apply_inverse_link)

    def get_linear_weights(self) -> LinearWeights:
        weights = self._to_design_columns(self._params)
        if self._kind == "MNLogit" and weights.shape[1] > 1:
            weights = np.insert(weights, 0, 0.0, axis=1)  # the reference class
        index = self._constant_index
        intercept = np.zeros(weights.shape[1]) if index is None else weights[index]
        return LinearWeights(weights[self._input_indices], intercept)

    def get_fitted_offsets(self) -> Sequence[FittedOffset]:
        model, offsets = self.estimator, []
        for option in ("exposure", "offset"):
            if (values := getattr(model, option, None)) is None:
                continue
            values = np.exp(values) if option == "exposure" else np.asarray(values)
            if (values != (1 if option == "exposure" else 0)).any():
                offsets.append(
                    FittedOffset(option, getattr(model, f"_{option}_name", None), values)
                )
        return offsets

    def get_target_expression(self) -> str | None:
        if self._classes or not hasattr(self.estimator, "formula"):
            return None
        names = self.estimator.data.orig_endog.columns
        return str(names[0]) if len(names) == 1 else None

    def read_coefficients(self, input_names: Sequence[str]) -> list[Coefficient]:
        names = self._names
        if names is None:
            names = [*input_names] or [f"x{j}" for j in range(len(self._input_indices))]
            if self._constant_index is not None:
                names.insert(self._constant_index, "const")
        values = self._to_design_columns(self._params)
        statistics = self._compute_statistics()
        return [
            Coefficient(
                name=str(names[j]),
                class_=self._classes[k + 1] if self._classes else None,
                value=float(values[j, k]),
                is_intercept=j == self._constant_index,
                **{
                    name: float(array[j, k])
                    for name, array in statistics.items()
                    if statistics["standard_error"][j, k] > 0 and np.isfinite(array[j, k])
                },
            )
            for k, j in np.ndindex(values.T.shape)
        ]

    def _compute_statistics(self) -> dict[str, Floats]:
        """Return design columns × margins of each statistic. A penalized fit may have none."""
        results = copy.copy(self._results)  # its properties cache their values
        results._cache = dict(getattr(results, "_cache", {}))
        try:
            with warnings.catch_warnings(action="ignore"):
                low, high = np.asarray(results.conf_int()).T
                statistics = {"standard_error": results.bse, "p_value": results.pvalues}
        except AttributeError, TypeError, ValueError:
            return {}
        statistics |= {"low": low, "high": high}
        return {name: self._to_design_columns(array) for name, array in statistics.items()}

    def _to_design_columns(self, parameters: Any) -> Floats:
        """Reshape an array like `params` to design columns × margins."""
        return np.asarray(parameters, dtype=float).reshape(len(self._params), -1)[
            : self._column_count
        ]

    def _get_link_name(self) -> str | None:
        return type(self.estimator.family.link).__name__.lower() if self._kind == "GLM" else None

    def _apply_inverse_link(self, margins: Floats) -> Floats:
        """Map rows × outputs. A link may be asymmetric, so only the success's margin counts."""
        model = self.estimator
        inverse_link = model.family.fitted if self._kind == "GLM" else model.cdf
        with np.errstate(all="ignore"):
            if not self._classes:
                return inverse_link(margins)
            probabilities = inverse_link(margins[..., -1:])
        return np.concatenate([1 - probabilities, probabilities], axis=-1)


def _unwrap_results(value: Any) -> Any:
    """Return the results inside a pandas wrapper, or raise InputError if they are unsupported."""
    results = vars(value).get("_results", value)
    model = vars(results).get("model")
    kind = type(results if model is None else model).__name__
    if kind not in SUPPORTED_MODELS:
        raise InputError(
            f"statsmodels' {kind} is not supported. The supported models are "
            f"{', '.join(SUPPORTED_MODELS)}."
        )
    if model is None:
        raise InputError(f"The {kind} is not fitted. Pass the results that its fit() returns.")
    return results
