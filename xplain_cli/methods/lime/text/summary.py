"""The terminal summary of `lime` on a text column."""

from xplain_cli.methods.lime.text.result import TextLimeResult
from xplain_cli.results.summary import Summary
from xplain_cli.results.tokens import build_text_summary


def summarize_result(result: TextLimeResult) -> Summary:
    """Tabulate the words with the largest weights."""
    note = f"{result.samples:,} samples a text; the median fit has r2 {result.median_r2:.2f}."
    return build_text_summary(result, "LIME", lambda row: row.weights, [note])
