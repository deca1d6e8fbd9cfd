"""Linear and additive surrogates, fitted by forward selection of columns."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import log_softmax, softmax

from xplain_cli.data.columns import Floats
from xplain_cli.methods.surrogate.bases import Basis, add_infinity_indicators, make_basis
from xplain_cli.methods.surrogate.sample import SurrogateSample
from xplain_cli.results.terms import Term, assign_fractions
from xplain_cli.stats.weights import compute_std, scale_rows

_MIN_GAIN = 1e-5
"""Relative to the variance of the predictions."""
_MIN_EFFECT = 1e-3
"""Relative to the largest effect of any column."""
_LOGISTIC_PENALTY = 0.02
"""Scales the penalty, because log loss is less sensitive to coefficients than squared error."""


@dataclass(frozen=True)
class AdditiveSurrogate:
    """A sum of one basis expansion per selected column, with a softmax if `logistic`."""

    bases: dict[int, Basis]
    """Keyed by column index."""
    logistic: bool
    coefficients: Floats
    """Shape (1 + basis coefficients, outputs). Row 0 is the intercept."""

    def predict(self, feature_matrix: Floats) -> Floats:
        designs = [basis.build_design(feature_matrix[:, j]) for j, basis in self.bases.items()]
        return self.predict_design(_stack_designs(designs, len(feature_matrix)))

    def predict_design(self, design: sparse.csr_matrix) -> Floats:
        sums = design @ self.coefficients
        return softmax(sums, axis=1) if self.logistic else sums

    def split_coefficients(self) -> list[Floats]:
        """Return the coefficients of each basis."""
        ends = np.cumsum([1] + [len(basis.build_penalty()) for basis in self.bases.values()])
        return np.split(self.coefficients, ends[:-1])[1:]

    def build_terms(
        self, output: int, feature_matrix: Floats, weights: Floats | None
    ) -> tuple[list[Term], float]:
        """Return one output's terms and intercept. For two classes, they are in log-odds."""
        is_binary = self.logistic and self.coefficients.shape[1] == 2
        surrogate = replace(
            self, coefficients=self.coefficients - self.coefficients[:, ::-1] * is_binary
        )
        terms: list[Term] = []
        intercept = float(surrogate.coefficients[0, output])
        for (j, basis), block in zip(
            self.bases.items(), surrogate.split_coefficients(), strict=True
        ):
            column_terms, intercept_shift = basis.build_terms(block[:, output])
            assign_fractions(column_terms, basis.column, feature_matrix[:, j], weights)
            terms, intercept = terms + column_terms, intercept + intercept_shift
        return terms, intercept


def fit_additive(
    sample: SurrogateSample, curved: bool, logistic: bool, max_columns: int
) -> AdditiveSurrogate:
    """Fit at most `max_columns` columns to the training rows, piecewise linearly if `curved`."""
    feature_matrix = sample.feature_matrix[~sample.is_held_out]
    targets = sample.predictions[~sample.is_held_out]
    weights = sample.get_weights(~sample.is_held_out)
    candidate_bases = {
        j: add_infinity_indicators(
            make_basis(column, feature_matrix[:, j], weights, curved),
            column,
            sample.feature_matrix[:, j],
        )
        for j, column in enumerate(sample.columns)
    }
    bases = {j: basis for j, basis in candidate_bases.items() if basis}
    designs = {j: basis.build_design(feature_matrix[:, j]) for j, basis in bases.items()}
    grams = {j: _compute_gram(design, weights) for j, design in designs.items()}
    inverses = {j: np.linalg.inv(grams[j] + basis.build_penalty()) for j, basis in bases.items()}

    def fit_columns(column_indices: list[int]) -> tuple[AdditiveSurrogate, Floats]:
        design = _stack_designs([designs[j] for j in column_indices], len(feature_matrix))
        penalty = linalg.block_diag(0.0, *(bases[j].build_penalty() for j in column_indices))
        solve = _fit_multinomial_logistic if logistic else _fit_least_squares
        fit = AdditiveSurrogate(
            {j: bases[j] for j in column_indices},
            logistic,
            solve(design, penalty, targets, weights),
        )
        return fit, ((targets - fit.predict_design(design)) / sample.scales)[:, sample.outputs]

    def estimate_gain(j: int, residuals: Floats, noise_variance: float) -> float:
        """Estimate the squared error that column `j` would remove, corrected for chance."""
        gradients = designs[j].T @ scale_rows(residuals, weights)
        return np.sum(gradients * (inverses[j] @ gradients)) - 2 * noise_variance * np.sum(
            inverses[j] * grams[j]
        )

    fit, residuals = fit_columns([])
    min_gain = (
        _MIN_GAIN * np.square(residuals).sum() + 1e-24 * np.square(targets / sample.scales).sum()
    )
    while len(fit.bases) < min(max_columns, len(bases)):
        noise_variance = np.square(scale_rows(residuals, weights)).sum() / len(residuals)
        gains = {
            j: estimate_gain(j, residuals, noise_variance) for j in bases if j not in fit.bases
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= min_gain:
            break
        fit, residuals = fit_columns([*fit.bases, best])
    # Drop proxy columns whose effect vanished once their correlated columns were added.
    effect_stds = {
        j: compute_std(designs[j] @ block / sample.scales, weights).max()
        for j, block in zip(fit.bases, fit.split_coefficients(), strict=True)
    }
    kept_columns = [
        j for j, std in effect_stds.items() if std > _MIN_EFFECT * max(effect_stds.values())
    ]
    return fit if len(kept_columns) == len(effect_stds) else fit_columns(kept_columns)[0]


def _stack_designs(designs: list[sparse.csr_matrix], row_count: int) -> sparse.csr_matrix:
    return sparse.hstack([sparse.csr_matrix(np.ones((row_count, 1))), *designs], format="csr")


def _compute_gram(design: sparse.csr_matrix, weights: Floats | None) -> Floats:
    return (design.T @ (design if weights is None else design.multiply(weights[:, None]))).toarray()


def _fit_least_squares(
    design: sparse.csr_matrix, penalty: Floats, targets: Floats, weights: Floats | None
) -> Floats:
    gram = _compute_gram(design, weights)
    return np.linalg.solve(gram + penalty, design.T @ scale_rows(targets, weights))


def _fit_multinomial_logistic(
    design: sparse.csr_matrix, penalty: Floats, probabilities: Floats, weights: Floats | None
) -> Floats:
    """Fit a multinomial logistic regression to probabilities; libraries accept only labels."""
    row_count, class_count = probabilities.shape
    # A small ridge keeps coefficients finite where the model's probabilities are exactly 0 and 1.
    penalty = _LOGISTIC_PENALTY * (penalty + 1e-3 * np.eye(len(penalty)))
    # In coordinates where the design is orthonormal, L-BFGS needs few steps.
    factor = np.linalg.cholesky((_compute_gram(design, weights) + penalty) / row_count)
    unwhiten = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
    # Coefficients sum to zero over the classes, so only class_count - 1 sets are free.
    contrasts = linalg.helmert(class_count)
    weighted_targets = np.ascontiguousarray(scale_rows(probabilities, weights).T)

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        coefficients = unwhiten @ parameters.reshape(-1, class_count - 1)
        log_probabilities = log_softmax(contrasts.T @ (design @ coefficients).T, axis=0)
        penalty_gradient = penalty @ coefficients
        fitted = scale_rows(np.exp(log_probabilities).T, weights).T
        gradient = design.T @ (contrasts @ (fitted - weighted_targets)).T + penalty_gradient
        total = np.vdot(coefficients, penalty_gradient) / 2 - np.vdot(
            weighted_targets, log_probabilities
        )
        return float(total) / row_count, (unwhiten.T @ gradient).ravel() / row_count

    start = np.zeros(len(penalty) * (class_count - 1))
    solver_options = {"maxiter": 200, "ftol": 1e-11, "gtol": 1e-6}
    solution = optimize.minimize(
        compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=solver_options
    )
    return unwhiten @ solution.x.reshape(-1, class_count - 1) @ contrasts
