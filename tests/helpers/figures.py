"""Plot figures in memory, and read their text."""

from matplotlib.text import Text

from xplain_cli.methods.shap.compute import compute
from xplain_cli.methods.shap.options import ShapOptions
from xplain_cli.methods.shap.plot import plot_figures
from xplain_cli.plotting.figures import use_style


def plot_shap_figures(xplain, estimator, frame, background=None, **options):
    model, data = xplain.prepare_inputs(estimator, frame, background, plot_rows=1)
    result = compute(model, data, ShapOptions(**options))
    with use_style():
        return result, dict(plot_figures(result, data))


def get_figure_text(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))
