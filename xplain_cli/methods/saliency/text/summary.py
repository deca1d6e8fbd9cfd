"""The terminal summary of `saliency` on a text column."""

from xplain_cli.methods.saliency.summary import TITLES
from xplain_cli.methods.saliency.text.result import TextSaliency, TextSaliencyRow
from xplain_cli.results.summary import Summary
from xplain_cli.results.tokens import build_text_summary, merge_subword_tokens, sum_by_word


def summarize_result(result: TextSaliency) -> Summary:
    """Tabulate the words with the largest values."""

    def get_word_values(row: TextSaliencyRow) -> dict[str, float]:
        words = merge_subword_tokens(row, are_norms=not result.is_signed)
        return sum_by_word((word.text, word.value) for word in words)

    note = "Values are gradient norms, without a direction. --method integrated gives signed ones."
    if result.worst_completeness is not None:
        note = f"Values add up to the change within {result.worst_completeness:.1%}."
    title = TITLES[result.method]
    return build_text_summary(result, title, get_word_values, [note], result.is_signed)
