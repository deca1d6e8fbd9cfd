"""The rule on how closely a surrogate model reproduces the predictions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from xplain_cli.methods.registry import load_method
from xplain_cli.methods.surrogate.options import SurrogateOptions
from xplain_cli.workflows.check.coverage import find_hidden_feature_gaps
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import Rule, RuleEvaluation
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.operands import ModelOperand


def make_fidelity_rules(new: ModelOperand, options: CheckOptions) -> Iterator[Rule]:
    """Yield the rule of --min-fidelity, if it is set."""
    if options.min_fidelity is not None:
        yield partial(_evaluate_fidelity, new, options, options.min_fidelity)


def _evaluate_fidelity(new: ModelOperand, options: CheckOptions, limit: float) -> RuleEvaluation:
    surrogate_options = SurrogateOptions(
        seed=options.seed, class_=options.class_, kind=options.surrogate
    )
    surrogate: Any = load_method("surrogate").run(new.model, new.data, surrogate_options)
    fidelity = surrogate.fidelity
    outcome = CheckOutcome(
        name="min-fidelity",
        passed=fidelity.r2 >= limit,
        value=fidelity.r2,
        limit=limit,
        unit="r2",
        must_be="at least",
        text=f"A {options.surrogate} surrogate reaches an R² of {fidelity.r2:.3f} on held-out "
        f"rows; the least allowed is {limit:g}.",
        examples=fidelity.worst_rows,
    )
    return RuleEvaluation(outcome, _find_gaps(new, surrogate))


def _find_gaps(new: ModelOperand, surrogate: Any) -> Iterator[str]:
    if surrogate.held_out and all(len(set(points.model)) == 1 for points in surrogate.held_out):
        yield (
            f"the model gives all {surrogate.held_out_rows:,} held-out rows the same prediction, "
            "so R² is undefined. Check more rows, or more varied ones."
        )
    yield from find_hidden_feature_gaps(new)
