"""Fit surrogates of the requested kinds, and evaluate their fidelity."""

from dataclasses import dataclass, field

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.methods.surrogate.fidelity import FidelityEvaluator
from xplain_cli.methods.surrogate.options import SurrogateOptions
from xplain_cli.methods.surrogate.result import (
    DepthFidelity,
    HeldOutPoints,
    Intercept,
    SurrogateKind,
    SurrogateResult,
)
from xplain_cli.methods.surrogate.sample import SurrogateSample, build_sample
from xplain_cli.methods.surrogate.tree import fit_tree, prune_tree
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.results.result import Explains
from xplain_cli.results.rules import (
    Branch,
    Node,
    Rule,
    Spread,
    predict_tree,
    serialize_tree,
    traverse_tree,
)
from xplain_cli.results.terms import Term, compute_odds_ratio, sort_by_effect
from xplain_cli.stats.weights import compute_mean, compute_quantiles, fill_weights

_KINDS: tuple[SurrogateKind, ...] = ("tree", "linear", "gam")
_EXTRA_DEPTHS = 2
_SPREAD_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MAX_POINTS, _MAX_CLASSES_WITH_POINTS = 500, 6


@dataclass
class _SurrogateFits:
    held_out_predictions: dict[SurrogateKind, Floats] = field(default_factory=dict)
    """Each surrogate's predictions for the held-out rows."""
    by_depth: list[DepthFidelity] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)
    intercepts: list[Intercept] = field(default_factory=list)


def compute(model: Model, data: ExplanationData, options: SurrogateOptions) -> SurrogateResult:
    """Fit each requested surrogate to the model's predictions, and score it on held-out rows."""
    outputs = select_outputs(model, options.class_)
    sample = build_sample(model, data, outputs, options.seed)
    evaluator, fits = FidelityEvaluator.from_model(model, sample), _SurrogateFits()
    for kind in _KINDS if options.kind == "all" else [options.kind]:
        if kind == "tree":
            _add_tree(fits, evaluator, options.max_depth)
        else:
            _add_additive(fits, model, sample, kind, options.max_columns)
    comparison = [
        evaluator.evaluate_fidelity(kind, predicted)
        for kind, predicted in fits.held_out_predictions.items()
    ]
    warnings = [entry.verdict for entry in comparison if not entry.trusted]
    if not np.ptp(sample.predictions[:, outputs], axis=0).any():
        warnings.append("The model predicts the same for all these rows: there is nothing to fit.")
    terms_unit = model.unit
    if _is_probability_classifier(model):
        terms_unit = "log_odds" if len(model.labels) == 2 else "margin"
    return SurrogateResult(
        features=[column.name for column in sample.columns],
        explains=Explains.from_model(model, outputs),
        warnings=warnings,
        notes=sample.notes,
        unmeasured_features=list(sample.unmeasured_features),
        classes=[model.labels[k] for k in outputs],
        fitted_on=sample.source,
        fitted_rows=int((~sample.is_held_out).sum()),
        held_out_rows=int(sample.is_held_out.sum()),
        fidelity=max(comparison, key=lambda entry: entry.r2),
        comparison=comparison,
        by_depth=fits.by_depth,
        rules=fits.rules,
        nodes=fits.nodes,
        terms_unit=terms_unit if fits.intercepts else None,
        intercepts=fits.intercepts,
        terms=sort_by_effect(fits.terms),
        held_out=_sample_held_out_points(model, sample, fits.held_out_predictions),
    )


def _add_tree(fits: _SurrogateFits, evaluator: FidelityEvaluator, max_depth: int) -> None:
    sample = evaluator.sample
    held_out_rows = sample.feature_matrix[sample.is_held_out]
    deepest_tree = fit_tree(sample, max_depth + _EXTRA_DEPTHS)
    split_depths = [
        depth
        for branch, depth, _ in traverse_tree(deepest_tree, held_out_rows[:0])
        if branch.condition
    ]
    for depth in range(1, max(split_depths, default=0) + 2):
        fidelity = evaluator.evaluate_fidelity(
            "tree", predict_tree(prune_tree(deepest_tree, depth), held_out_rows)
        )
        leaf_count = 1 + sum(split_depth < depth for split_depth in split_depths)
        fits.by_depth.append(DepthFidelity(depth, leaf_count, fidelity.r2, fidelity.agreement))
    tree = prune_tree(deepest_tree, max_depth)
    fits.held_out_predictions["tree"] = predict_tree(tree, held_out_rows)
    fits.nodes, fits.rules = _describe_tree(tree, evaluator)


def _describe_tree(tree: Branch, evaluator: FidelityEvaluator) -> tuple[list[Node], list[Rule]]:
    """Convert `tree` to nodes and rules, with coverage and means over all rows of the sample."""
    sample = evaluator.sample
    visits = list(traverse_tree(tree, sample.feature_matrix))
    for branch, _, rows in visits:
        weights = sample.get_weights(rows)
        branch.prediction = compute_mean(sample.predictions[rows], weights)
        branch.coverage = float(fill_weights(weights, len(rows)).sum()) / len(sample.ids)
    has_missing = np.asarray(np.isnan(sample.feature_matrix).any(axis=0))
    nodes, rules = serialize_tree(tree, sample.columns, has_missing, sample.outputs)
    for rule in rules:
        branch, _, rows = visits[rule.node]
        leaf_predictions = sample.predictions[rows][:, sample.outputs]
        rule.rows = len(rows)
        rule.spread = [
            _compute_spread(values, sample.get_weights(rows)) for values in leaf_predictions.T
        ]
        if evaluator.classes:
            (class_index,) = evaluator.predict_class_indices(branch.prediction[None])
            rule.decision = nodes[rule.node].decision = evaluator.classes[class_index]
    return nodes, rules


def _compute_spread(values: Floats, weights: Floats | None) -> Spread:
    return Spread(*compute_quantiles(values, _SPREAD_QUANTILES, weights, "linear").tolist())


def _add_additive(
    fits: _SurrogateFits,
    model: Model,
    sample: SurrogateSample,
    kind: SurrogateKind,
    max_columns: int,
) -> None:
    from xplain_cli.methods.surrogate.additive import fit_additive

    fit = fit_additive(sample, kind == "gam", _is_probability_classifier(model), max_columns)
    fits.held_out_predictions[kind] = fit.predict(sample.feature_matrix[sample.is_held_out])
    has_odds = fit.logistic and kind == "linear" and len(model.classes) == 2
    for output in sample.outputs:
        terms, intercept = fit.build_terms(output, sample.feature_matrix, sample.weights)
        for term in terms:
            term.kind, term.class_ = kind, model.labels[output]
            if has_odds:
                term.odds_ratio = compute_odds_ratio(term.step)
        fits.terms += terms
        fits.intercepts.append(Intercept(kind, model.labels[output], intercept))


def _is_probability_classifier(model: Model) -> bool:
    return model.unit in ("probability", "indicator") and model.task == "classification"


def _sample_held_out_points(
    model: Model, sample: SurrogateSample, surrogate_predictions: dict[SurrogateKind, Floats]
) -> list[HeldOutPoints]:
    """Take the first held-out rows, which are a random sample because the rows are shuffled."""
    model_predictions = sample.predictions[sample.is_held_out][:_MAX_POINTS]
    return [
        HeldOutPoints(
            model.labels[k],
            model_predictions[:, k].tolist(),
            {
                kind: predicted[:_MAX_POINTS, k].tolist()
                for kind, predicted in surrogate_predictions.items()
            },
        )
        for k in sample.outputs[:_MAX_CLASSES_WITH_POINTS]
    ]
