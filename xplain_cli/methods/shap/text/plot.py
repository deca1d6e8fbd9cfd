"""The figures of `shap` on a text column."""

from collections.abc import Iterator

from xplain_cli.methods.shap.text.result import TextShapResult, TextShapRow
from xplain_cli.plotting.figures import NamedFigure
from xplain_cli.plotting.text import HighlightedText, plot_text_figures
from xplain_cli.results.plot_data import PlotData
from xplain_cli.results.summary import format_amount


def plot_figures(result: TextShapResult, data: PlotData) -> Iterator[NamedFigure]:
    """Yield the words that matter over all rows, and each plotted text with its words."""

    def get_highlighted_text(row: TextShapRow, row_index: int) -> HighlightedText:
        caveat = f"Without any word it is {format_amount(row.base_value)}."
        return HighlightedText(row.text, row.tokens, row.read_range, caveat)

    return plot_text_figures(result, data, "SHAP values", get_highlighted_text)
