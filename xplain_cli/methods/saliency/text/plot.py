"""The figures of `saliency` on a text column."""

from collections.abc import Iterator

from xplain_cli.methods.saliency.summary import TITLES
from xplain_cli.methods.saliency.text.result import TextSaliency, TextSaliencyRow
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.text import HighlightedText, plot_text_figures
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.tokens import merge_subword_tokens


def plot_figures(result: TextSaliency, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the words that matter over all rows, and each plotted text with its words."""

    def get_highlighted_text(row: TextSaliencyRow, row_index: int) -> HighlightedText:
        words = merge_subword_tokens(row, are_norms=not result.is_signed)
        return HighlightedText(row.text, words, row.read_range)

    value_name = TITLES[result.method] + ("" if result.is_signed else " norms")
    return plot_text_figures(result, data, value_name, get_highlighted_text, result.is_signed)
