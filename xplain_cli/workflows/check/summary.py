"""The terminal summary of `check`."""

from xplain_cli.results.summary import Summary, format_count
from xplain_cli.workflows.check.result import CheckOutcome, CheckResult

_PROXIES_NOTE = "A protected column's proxies among the other columns are not tested."


def summarize_result(result: CheckResult) -> Summary:
    """Return a table of the outcomes, with failures first."""
    failed_count = sum(not outcome.passed for outcome in result.checks)
    total = format_count(len(result.checks), "check")
    status = f"FAILED {failed_count} of {total}" if failed_count else f"Passed {total}"
    has_protected_pass = any(
        outcome.passed and outcome.name.startswith("protected:") for outcome in result.checks
    )
    return Summary(
        title=f"{status}, on {format_count(result.row_count, 'row')}",
        header=("Verdict", "Check", "Finding"),
        table=[
            ("pass" if outcome.passed else "FAIL", outcome.name, format_finding(outcome))
            for outcome in sorted(result.checks, key=lambda outcome: outcome.passed)
        ],
        notes=[_PROXIES_NOTE] if has_protected_pass else [],
    )


def format_finding(outcome: CheckOutcome) -> str:
    """Return the outcome's text, followed by example rows if it failed."""
    if outcome.passed or not outcome.examples:
        return outcome.text
    return f"{outcome.text} See rows {', '.join(map(str, outcome.examples))}."
