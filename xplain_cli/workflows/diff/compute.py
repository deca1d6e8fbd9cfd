"""Comparing the attributions, the predictions and the decisions of two operands."""

from collections import Counter

import numpy as np
from msgspec import UNSET

from xplain_cli.data.columns import Floats, Label
from xplain_cli.results.result import Explains
from xplain_cli.stats.weights import compute_mean
from xplain_cli.workflows.diff.alignment import (
    align_attributions,
    combine_diagnostics,
    validate_comparable,
)
from xplain_cli.workflows.diff.attributions import Attributions
from xplain_cli.workflows.diff.column_changes import find_column_changes
from xplain_cli.workflows.diff.operands import Operand
from xplain_cli.workflows.diff.options import DiffOptions
from xplain_cli.workflows.diff.pairing import (
    UNPAIRED_MESSAGE,
    RowPairing,
    get_decision_labels,
    mark_flips,
    pair_rows,
    validate_tolerance,
)
from xplain_cli.workflows.diff.result import (
    AttributionChange,
    ChangedRow,
    DecisionShare,
    DiffResult,
    FlipCount,
    PredictionDistribution,
    ShareChange,
)

_MAX_CAUSES = 3
_DIFFERENT_BACKGROUND_WARNING = (
    "The two sides were explained against different references, which by itself moves shares and "
    "hides drift. Save results with `xplain shap --background FILE`, with the same file and "
    "--weight each time."
)
_NO_PROFILES_NOTE = (
    "The columns' values are not compared, because a side has under 20 rows, or was saved by "
    "`xplain report` or by release 0.1.0."
)
_TREE_COVERS_NOTE = "Each model was explained against its own training rows (tree covers)."
_PREDICTED_CLASS_ONLY_NOTE = (
    "A saved row holds only its predicted class, so rows that flip may be missing from the movers. "
    "Save results with `xplain shap --class all`."
)


def compare_operands(old: Operand, new: Operand, options: DiffOptions) -> DiffResult:
    """Compare `old` with `new`: by distribution, and by row where the rows can be paired."""
    validate_comparable(old, new)
    validate_tolerance(options.tolerance, new)
    old_attributions, new_attributions = align_attributions(old, new, options)
    pairing = pair_rows(old, new)
    flips = mark_flips(old, new, pairing, options.tolerance) if pairing else None
    same_reference = old.provenance.has_same_background(new.provenance)
    diagnostics = combine_diagnostics(old, new)
    if not same_reference and old.provenance.uses_tree_covers and new.provenance.uses_tree_covers:
        diagnostics.notes.append(_TREE_COVERS_NOTE)
    elif not same_reference:
        diagnostics.warnings.append(_DIFFERENT_BACKGROUND_WARNING)
    if not pairing:
        diagnostics.notes.append(f"Only distributions are compared. {UNPAIRED_MESSAGE}")
    elif any(
        np.isnan(attributions.predictions).any()
        for attributions in (old_attributions, new_attributions)
    ):
        diagnostics.notes.append(_PREDICTED_CLASS_ONLY_NOTE)
    flip_rate = None
    if pairing and flips is not None:
        flip_rate = float(compute_mean(flips.astype(float), pairing.weights))
    changes = compute_share_changes(old_attributions, new_attributions)
    column_changes = find_column_changes(old, new, changes)
    if column_changes is None and not pairing:
        diagnostics.notes.append(_NO_PROFILES_NOTE)
    result = DiffResult(
        features=list(dict.fromkeys(new_attributions.features + old_attributions.features)),
        explains=Explains(
            new_attributions.unit,
            new_attributions.labels[0] if len(new_attributions.labels) == 1 else None,
            new.task == "multi-label classification" or UNSET,
        ),
        unmeasured_features=list(
            dict.fromkeys(
                new_attributions.unmeasured_features + old_attributions.unmeasured_features
            )
        ),
        old_rows=len(old.ids),
        new_rows=len(new.ids),
        paired_by=pairing.paired_by if pairing else None,
        paired_rows=len(pairing.new_indices) if pairing else 0,
        same_reference=same_reference,
        flip_rate=flip_rate,
        flips=count_flips(old, new, pairing),
        decisions=compute_decision_shares(old, new),
        old_predictions=_summarize_predictions(old_attributions),
        new_predictions=_summarize_predictions(new_attributions),
        changes=changes,
        column_changes=column_changes,
        added=[name for name in new_attributions.features if name not in old_attributions.features],
        dropped=[
            name for name in old_attributions.features if name not in new_attributions.features
        ],
        movers=_find_movers(old, new, old_attributions, new_attributions, pairing, options.movers)
        if pairing
        else [],
    )
    result.add_diagnostics(diagnostics)
    return result


def compute_share_changes(
    old_attributions: Attributions, new_attributions: Attributions
) -> list[ShareChange]:
    """Return the change of each feature's share, with the largest shift first."""
    old_ranks, new_ranks = _rank_features(old_attributions), _rank_features(new_attributions)
    changes = [
        ShareChange(
            feature=name,
            old_share=old_attributions.shares.get(name, 0.0),
            new_share=new_attributions.shares.get(name, 0.0),
            old_rank=old_ranks.get(name),
            new_rank=new_ranks.get(name),
            old_mean=_compute_mean_attribution(old_attributions, name),
            new_mean=_compute_mean_attribution(new_attributions, name),
        )
        for name in new_attributions.shares | old_attributions.shares
    ]
    return sorted(changes, key=lambda change: -abs(change.shift))


def _rank_features(attributions: Attributions) -> dict[str, int]:
    measured = (
        name for name in attributions.shares if name not in attributions.unmeasured_features
    )
    return {name: rank for rank, name in enumerate(measured, 1)}


def _is_complete(attributions: Attributions) -> bool:
    return len(attributions.labels) == 1 and not np.isnan(attributions.predictions).any()


def _compute_mean_attribution(attributions: Attributions, name: str) -> float | None:
    if not _is_complete(attributions) or name in attributions.unmeasured_features:
        return None
    return float(compute_mean(attributions.get_feature_values(name)[:, 0], attributions.weights))


def _summarize_predictions(attributions: Attributions) -> PredictionDistribution | None:
    if not _is_complete(attributions):
        return None
    predictions = attributions.predictions[:, 0]
    deciles = _interpolate_quantiles(predictions, np.linspace(0, 1, 11), attributions.weights)
    return PredictionDistribution(
        float(compute_mean(predictions, attributions.weights)), deciles.tolist()
    )


def _interpolate_quantiles(values: Floats, levels: Floats, weights: Floats | None) -> Floats:
    """`np.quantile`'s linear method, with integer weights equivalent to repeated values."""
    if weights is None:
        return np.quantile(values, levels)
    order = np.argsort(values)
    order = order[weights[order] > 0]
    cumulative = np.cumsum(weights[order] / weights[order].min(initial=1))
    # A value of weight w occupies w consecutive positions of the sorted sample.
    first_positions = np.r_[0, cumulative[:-1]]
    positions = np.column_stack([first_positions, np.maximum(cumulative - 1, first_positions)])
    return np.interp(levels * (cumulative[-1] - 1), positions.ravel(), values[order].repeat(2))


def count_flips(old: Operand, new: Operand, pairing: RowPairing | None) -> list[FlipCount]:
    """Count the paired rows by old and new decision, the most frequent change first."""
    if pairing is None or new.task == "regression":
        return []
    rows = zip(pairing.old_indices.tolist(), pairing.new_indices.tolist(), strict=True)
    old_labels, new_labels = get_decision_labels(old), get_decision_labels(new)
    counts = Counter(
        (old_labels[old_index], new_labels[new_index]) for old_index, new_index in rows
    )
    return [FlipCount(*pair, count) for pair, count in counts.most_common() if pair[0] != pair[1]]


def compute_decision_shares(old: Operand, new: Operand) -> list[DecisionShare]:
    """Return each decision's share in both operands, the most frequent first."""
    if new.task == "regression":
        return []
    old_totals, new_totals = _sum_weights_by_decision(old), _sum_weights_by_decision(new)
    return [
        DecisionShare(
            label, old_totals[label] / old_totals.total(), new_totals[label] / new_totals.total()
        )
        for label, _ in (new_totals + old_totals).most_common()
    ]


def _sum_weights_by_decision(operand: Operand) -> Counter[Label]:
    if operand.weights is None:
        return Counter(get_decision_labels(operand))
    totals: Counter[Label] = Counter()
    for label, weight in zip(get_decision_labels(operand), operand.weights.tolist(), strict=True):
        totals[label] += weight
    return totals


def _find_movers(
    old: Operand,
    new: Operand,
    old_attributions: Attributions,
    new_attributions: Attributions,
    pairing: RowPairing,
    count: int,
) -> list[ChangedRow]:
    """Return the `count` rows whose prediction changed most, each in its most changed class."""
    differences = np.abs(
        new_attributions.predictions[pairing.new_indices]
        - old_attributions.predictions[pairing.old_indices]
    )
    differences = np.nan_to_num(differences)
    names = list(new_attributions.shares | old_attributions.shares)
    movers = []
    for pair in np.argsort(-differences.max(axis=1), kind="stable")[:count]:
        old_index, new_index = int(pairing.old_indices[pair]), int(pairing.new_indices[pair])
        label_index = int(differences[pair].argmax())
        if differences[pair, label_index] == 0:
            break
        old_values = old_attributions.get_row_values(old_index, label_index)
        new_values = new_attributions.get_row_values(new_index, label_index)
        causes = [
            AttributionChange(name, old_values.get(name, 0.0), new_values.get(name, 0.0))
            for name in names
        ]
        difference = float(
            new_attributions.predictions[new_index, label_index]
            - old_attributions.predictions[old_index, label_index]
        )
        ranked_causes = sorted(causes, key=lambda cause: (cause.old - cause.new) * difference)
        movers.append(
            ChangedRow(
                id=new.ids[new_index],
                class_=new_attributions.labels[label_index],
                old_prediction=float(old_attributions.predictions[old_index, label_index]),
                new_prediction=float(new_attributions.predictions[new_index, label_index]),
                old_decision=old.decisions[old_index],
                new_decision=new.decisions[new_index],
                causes=ranked_causes[:_MAX_CAUSES],
                base_shift=difference - sum(cause.new - cause.old for cause in causes),
            )
        )
    return movers
