"""The figures of `lime` on a text column."""

from collections.abc import Iterator

from xplain_cli.data.words import TokenizedText
from xplain_cli.methods.lime.text.result import TextLimeResult, TextLimeRow
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.text import HighlightedText, plot_text_figures
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.tokens import make_word_tokens


def plot_figures(result: TextLimeResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the words that matter over all rows, and each plotted text with its --top words."""

    def get_highlighted_text(row: TextLimeRow, row_index: int) -> HighlightedText:
        value = data.rows.get_row_values(row_index)[result.text]
        text = TokenizedText(str(value or ""), result.includes_symbols)
        tokens = make_word_tokens(text, (row.weights.get(word, 0) for word in text.words))
        top_tokens = [token for token in tokens if token.text in row.weights]
        caveat = f"The linear fit has r2 {row.r2:.2f}."
        return HighlightedText(text.text, top_tokens, row.read_range, caveat)

    return plot_text_figures(result, data, "LIME weights", get_highlighted_text)
