"""Building and evaluating the rules of `check`."""

from functools import cache, partial
from itertools import chain

from xplain_cli.exceptions import InputError
from xplain_cli.methods.fallback import run_with_fallback
from xplain_cli.models.output_selection import select_outputs
from xplain_cli.models.score_table import is_score_table
from xplain_cli.options import to_option_key
from xplain_cli.results.result import Explains
from xplain_cli.workflows.check.attribution_rules import make_attribution_rules
from xplain_cli.workflows.check.baseline import diagnose_baseline, make_baseline_rules
from xplain_cli.workflows.check.coverage import find_prediction_gaps
from xplain_cli.workflows.check.fidelity import make_fidelity_rules
from xplain_cli.workflows.check.group_rules import make_group_rules
from xplain_cli.workflows.check.monotone import make_monotone_rules
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import Rule
from xplain_cli.workflows.check.protected import make_protected_rules
from xplain_cli.workflows.check.result import CheckOutcome, CheckResult
from xplain_cli.workflows.check.score_rules import make_score_rules
from xplain_cli.workflows.check.unstructured import make_similarity_rules, reject_inapplicable_rules
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.pairing import validate_tolerance


def run_checks(new: ModelOperand, old: Operand | None, options: CheckOptions) -> CheckResult:
    """Evaluate every rule in `options` on `new`. `old` is the operand of --baseline, if any."""
    model, data = new.model, new.data
    outputs = select_outputs(model, options.class_)
    reject_inapplicable_rules(new, old, options)
    _reject_unused_options(options)
    validate_tolerance(options.tolerance, new)
    rules = [
        *make_score_rules(new, old, options),
        *make_protected_rules(new, options),
        *make_attribution_rules(new, options),
        *make_monotone_rules(model, data, options),
        *make_fidelity_rules(new, options),
        *make_group_rules(new, options),
        *(make_baseline_rules(old, new, options) if old else ()),
        *make_similarity_rules(new, old, options),
    ]
    if not rules:
        example = "--min-score accuracy=0.9" if is_score_table(model) else "--max-share 0.5"
        raise InputError(f"There are no rules to check. Give at least one, such as {example}.")
    outcomes = _evaluate_rules(new, rules)
    result = CheckResult(
        features=[group.name for group in data.groups],
        explains=Explains.from_model(model, outputs),
        notes=[
            f"{outcome.name} cannot fail, because its limit is 100%."
            for outcome in outcomes
            if outcome.unit == "share" and outcome.limit == 1
        ],
        unmeasured_features=new.unmeasured_features,
        passed=all(outcome.passed for outcome in outcomes),
        row_count=len(data.rows),
        checks=outcomes,
    )
    result.add_diagnostics(diagnose_baseline(old, new) if old else new.diagnostics)
    return result


def _evaluate_rules(new: ModelOperand, rules: list[Rule]) -> list[CheckOutcome]:
    """Raise an InputError that lists every rule whose pass has a coverage gap."""
    list_shared_gaps = cache(lambda: list(find_prediction_gaps(new)))

    def evaluate_rule(rule: Rule) -> tuple[CheckOutcome, str | None]:
        outcome, gaps = rule()
        return outcome, next(chain(gaps, list_shared_gaps()), None) if outcome.passed else None

    evaluations = [
        run_with_fallback(new.model, new.data, partial(evaluate_rule, rule)) for rule in rules
    ]
    names_by_gap: dict[str, list[str]] = {}
    for outcome, gap in evaluations:
        if gap:
            names_by_gap.setdefault(gap, []).append(outcome.name)
    if names_by_gap:
        lines = [f"Not tested ({', '.join(names)}): {gap}" for gap, names in names_by_gap.items()]
        lines += [
            f"Failed ({outcome.name}): {outcome.text}"
            for outcome, _ in evaluations
            if not outcome.passed
        ]
        raise InputError("\n".join(lines))
    return [outcome for outcome, _ in evaluations]


def _reject_unused_options(options: CheckOptions) -> None:
    """Raise for an option that no rule uses, since its author expects a rule to be checked."""
    has_own_limit = options.max_baseline_flip_rate is not None
    uses_flip_rate = options.protected or (options.baseline and not has_own_limit)
    has_flip_rule = options.protected or has_own_limit or options.max_flip_rate is not None
    has_monotone_rule = options.increasing or options.decreasing
    has_reason_rule = options.max_reason_change is not None
    has_group_rule = (options.min_selection_ratio, options.max_odds_difference) != (None, None)
    requirements = (
        ("max_flip_rate", uses_flip_rate, "--protected, or --baseline with no other flip limit"),
        ("tolerance", has_flip_rule, "--protected, or --baseline with --max-flip-rate"),
        (
            "max_values",
            options.protected or has_monotone_rule,
            "--protected, --increasing or --decreasing",
        ),
        ("baseline_threshold", options.baseline, "--baseline"),
        ("top", options.in_top or options.not_in_top, "--in-top or --not-in-top"),
        ("max_reversal", has_monotone_rule, "--increasing or --decreasing"),
        ("surrogate", options.min_fidelity is not None, "--min-fidelity"),
        ("max_baseline_flip_rate", options.baseline, "--baseline"),
        ("max_score_drop", options.baseline, "--baseline"),
        ("image_baseline", options.min_map_similarity is not None, "--min-map-similarity"),
        ("max_share_shift", options.baseline, "--baseline"),
        ("max_reason_change", options.baseline, "--baseline"),
        ("sensitive", has_group_rule, "--min-selection-ratio or --max-odds-difference"),
        ("min_selection_ratio", options.sensitive, "--sensitive"),
        ("max_odds_difference", options.sensitive, "--sensitive"),
        ("bins", options.sensitive, "--sensitive"),
        ("no_cross", options.sensitive, "--sensitive"),
        ("refused", has_reason_rule or has_group_rule, "--max-reason-change or --sensitive"),
    )
    for name, is_used, hint in requirements:
        if not is_used and getattr(options, name) not in (getattr(CheckOptions, name), []):
            flag = f"--{to_option_key(name)}"
            raise InputError(f"{flag} is set with nothing to apply it to. Give {hint}.")
