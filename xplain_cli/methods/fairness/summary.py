"""The terminal summary of `fairness`. It states measurements, and no verdict."""

from collections.abc import Iterator, Mapping

from xplain_cli.exceptions import format_list
from xplain_cli.methods.fairness.result import MIN_GROUP_ROWS, Attribute, FairnessResult, Group
from xplain_cli.results.estimate import Estimate
from xplain_cli.results.summary import Summary, format_amount, format_count

MEASURE_TITLES = {
    "selection_rate": "Selection rate",
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
    "mean_prediction": "Mean prediction",
    "mean_error": "Mean error",
    "mean_absolute_error": "Mean absolute error",
    "calibration_error": "Calibration error",
}
_MAX_TABLE_MEASURES, _MAX_TABLE_GROUPS, _MAX_LISTED_FEATURES = 3, 12, 3


def summarize_result(result: FairnessResult) -> Summary:
    """Tabulate the groups of each column, and describe every attribute's comparisons."""
    measures = list_measures(result)[:_MAX_TABLE_MEASURES]
    table, notes = [], []
    for attribute in result.attributes:
        if len(attribute.columns) == 1:
            groups = select_largest_groups(attribute, _MAX_TABLE_GROUPS)
            table += [_format_group(group, measures) for group in groups]
            if omitted_count := len(attribute.groups) - len(groups):
                table.append([f"{attribute.feature}: {omitted_count:,} more", *[""] * 4])
        if findings := list(_describe_attribute(result, attribute)):
            notes.append(f"{attribute.feature}: {' '.join(findings)}")
    header = ["Group", "Rows", *(MEASURE_TITLES[name] for name in measures)]
    return Summary(
        title=f"Measures by group on {format_count(result.row_count, 'row')}: "
        f"{describe_outcome(result)}",
        header=header,
        table=[row[: len(header)] for row in table],
        notes=[*notes, "Brackets hold 95% intervals."],
    )


def describe_outcome(result: FairnessResult) -> str:
    """Name the prediction, and what counts as selected."""
    quantity = result.explains.replace_unit(result.prediction_unit).format_quantity()
    if result.refused is None:
        return quantity
    return f"{quantity}; selected means not {result.refused}"


def describe_gap(result: FairnessResult, attribute: Attribute) -> str:
    """State the attribute's gap, as a sentence without a final period."""
    gap, conditions = attribute.gap, {group.group: group.condition for group in attribute.groups}
    assert gap is not None
    return (
        f"The mean {result.explains.format_quantity()} is {format_amount(abs(gap.value))} "
        f"{'lower' if gap.value < 0 else 'higher'} where {conditions[gap.highest_group]} than "
        f"where {conditions[gap.lowest_group]}"
    )


def list_measures(result: FairnessResult) -> list[str]:
    """Return the keys of MEASURE_TITLES that any group has."""
    groups = [group for attribute in result.attributes for group in attribute.groups]
    return [name for name in MEASURE_TITLES if any(getattr(group, name) for group in groups)]


def select_largest_groups(attribute: Attribute, max_count: int) -> list[Group]:
    """Return up to `max_count` groups in their order: those of the gap, and then the largest."""
    gap, groups = attribute.gap, attribute.groups
    extremes = (gap.highest_group, gap.lowest_group) if gap else ()
    indices = sorted(
        range(len(groups)), key=lambda i: (groups[i].group not in extremes, -groups[i].row_count)
    )
    return [groups[index] for index in sorted(indices[:max_count])]


def format_estimate(estimate: Estimate | None) -> str:
    """Format as in `0.85 [0.83, 0.87]`, which fits a table column. None gives `-`."""
    if estimate is None:
        return "-"
    value, low, high = map(format_amount, (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def format_largest_parts(parts: Mapping[str, float]) -> str:
    """List the first nonzero entries of `parts`, which is sorted by magnitude."""
    texts = [f"{name} {format_amount(part, signed=True)}" for name, part in parts.items() if part]
    return ", ".join(texts[:_MAX_LISTED_FEATURES]) or "none"


def _format_group(group: Group, measures: list[str]) -> list[str]:
    return [
        group.condition,
        f"{group.row_count:,}{' (too few)' * group.too_small}",
        *(format_estimate(getattr(group, name)) for name in measures),
    ]


def _describe_attribute(result: FairnessResult, attribute: Attribute) -> Iterator[str]:
    if attribute.gap is None:
        return
    if attribute.selection_ratio:
        yield f"The selection ratio is {format_estimate(attribute.selection_ratio)}."
    if difference := attribute.equalized_odds_difference:
        yield f"The equalized odds difference is {format_estimate(difference)}."
    yield (
        f"{describe_gap(result, attribute)}; the largest "
        f"{'parts' if result.exact else 'estimated parts'} are "
        f"{format_largest_parts(attribute.gap_attribution)}."
    )
    proxies = [proxy for proxy in attribute.proxies if proxy.above_chance]
    texts = [
        f"{proxy.feature} (strength {proxy.strength:.2f}, part "
        f"{format_amount(proxy.gap_attribution, signed=True)})"
        for proxy in proxies[:_MAX_LISTED_FEATURES]
    ]
    if len(attribute.columns) == 1 and attribute.proxies:
        yield f"Proxies: {', '.join(texts) or 'no single column predicts it above chance'}."
    if attribute.excluded_groups:
        yield (
            f"Left out, with under {MIN_GROUP_ROWS} rows: "
            f"{format_list(attribute.excluded_groups, 4)}."
        )
