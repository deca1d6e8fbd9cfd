"""The terminal summary of `shap` on a text column."""

from xplain_cli.methods.shap.text.result import TextShapResult
from xplain_cli.results.summary import Summary
from xplain_cli.results.tokens import build_text_summary, sum_by_word


def summarize_result(result: TextShapResult) -> Summary:
    """Tabulate the words with the largest values."""
    note = "The values are exact."
    if not result.exact:
        note = (
            "Longer texts are estimated, with standard errors of at most "
            f"{result.worst_precision:.1%} of a text's largest value."
        )
    return build_text_summary(
        result, "SHAP", lambda row: sum_by_word((t.text, t.value) for t in row.tokens), [note]
    )
