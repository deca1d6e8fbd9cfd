"""What the page shows of each feature, besides its contributions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.groups import FeatureGroup
from xplain_cli.methods.effects.result import Curve
from xplain_cli.stats.weights import compute_quantiles, fill_weights, select_finite
from xplain_cli.workflows.report.page_data.fields import Field, make_feature_field
from xplain_cli.workflows.report.result import ReportResult


class Feature(Struct, rename="camel"):
    """One feature group, as the page's column view shows it."""

    field: Field
    column_names: list[str]
    share: float | None
    """Its share of the influence, as in `drivers`."""
    typical: str
    """The background's median, or its most common category. Empty if it has neither."""
    is_measured: bool
    curves: list[Curve]
    """One for each explained output."""


def build_features(
    data: ExplanationData,
    groups: Sequence[FeatureGroup],
    report: ReportResult,
    curves: Iterable[Curve],
) -> list[Feature]:
    """Describe each of `groups`, in which the dummy columns of `data.groups` are merged."""
    curves_by_name = defaultdict(list)
    for curve in curves:
        curves_by_name[curve.feature].append(curve)
    shares = {item.feature: item.share for item in report.drivers.shares} if report.drivers else {}
    features = []
    for group in groups:
        names = [data.columns[j].name for j in group.column_indices]
        member_shares = [shares[name] for name in names if name in shares]
        features.append(
            Feature(
                field=make_feature_field(group, data.columns, data.rows.feature_matrix),
                column_names=names,
                share=shares.get(group.name, sum(member_shares) if member_shares else None),
                typical=_describe_typical_value(group, data.background),
                is_measured=group.name not in report.unmeasured_features,
                curves=curves_by_name[group.name],
            )
        )
    return features


def _describe_typical_value(group: FeatureGroup, background: Dataset) -> str:
    if len(group.column_indices) > 1:
        return ""
    column = background.columns[group.column_indices[0]]
    values, weights = select_finite(
        background.feature_matrix[:, group.column_indices[0]], background.weights
    )
    weights = fill_weights(weights, len(values))
    if not weights.any():
        return ""
    if not column.is_discrete:
        return (
            f"median {column.format_value(compute_quantiles(values, np.array([0.5]), weights)[0])}"
        )
    distinct, codes = np.unique(values, return_inverse=True)
    totals = np.bincount(codes, weights)
    # A value of a single row, such as a name or a free text, is not a statistic.
    if np.count_nonzero(codes == totals.argmax()) < 2:
        return ""
    return f"most often {column.format_value(distinct[totals.argmax()])}"
