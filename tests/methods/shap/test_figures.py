"""The figures of `shap`."""

from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.ensemble import HistGradientBoostingRegressor

from tests.helpers.figures import get_figure_text, plot_shap_figures
from tests.helpers.formulas import ArrayFunctionModel
from tests.shapley.factories import compute_constant, compute_sum, make_gaussian_frame
from xplain_cli.methods.shap.plot_data import MAX_PLOTTED_ROWS
from xplain_cli.plotting.figures import use_style

LONG_NAME_PREFIX = "a column name that goes on and on for about eighty characters before it says "


def compute_pair_interaction(x):
    return 4 * x[:, 0] + 2 * x[:, 1] + x[:, 0] * x[:, 3]


class ShopModel:
    feature_names_in_ = np.array(
        [LONG_NAME_PREFIX + "one", LONG_NAME_PREFIX + "two", "band", "opened"], dtype=object
    )

    def predict(self, rows):
        days = pd.to_datetime(rows.opened).dt.day_of_year.to_numpy(float)
        size = rows.iloc[:, 0].fillna(0).to_numpy() + rows.iloc[:, 1].to_numpy() / 9
        return 1e5 * (size * (1 + (rows.band == "$10k-$20k").to_numpy()) + days / 100)


def make_shops():
    frame = (
        make_gaussian_frame(48, 2)
        .round(2)
        .set_axis([LONG_NAME_PREFIX + "one", LONG_NAME_PREFIX + "two"], axis=1)
    )
    frame.iloc[5::7, 0] = np.nan
    return frame.assign(
        band=["$10k-$20k", "_small", "huge"] * 16,
        opened=pd.date_range("2021-01-01", periods=48, freq="7D"),
    )


def test_command_writes_every_figure_type(xplain, samples):
    options = "--rows=0,200", "--plot-rows=1", "--interactions", "--unit=probability"
    xplain("shap", *samples["penguins"], *options, plots=True)
    parts = ["interactions", "dependence", "waterfall-0", "force-0"]
    parts += [f"beeswarm-{name}" for name in ("Adelie", "Chinstrap", "Gentoo")]
    written = {path.stem for path in xplain.out.glob("*.png")}
    assert written == {"shap", *(f"shap-{part}" for part in parts)}


def test_beeswarm_plots_one_class_and_figures_name_their_unit(xplain, samples):
    estimator, frame = joblib.load(samples["penguins"][0]), pd.read_csv(samples["penguins"][1])
    _, figures = plot_shap_figures(xplain, estimator, frame)
    gentoo, _ = plot_shap_figures(xplain, estimator, frame, class_="Gentoo")
    strongest = next(iter(gentoo.summary.mean_abs))
    points = figures["beeswarm-Gentoo"].axes[0].collections[0].get_offsets()[: len(frame), 0]
    np.testing.assert_allclose(points, [row.values[strongest] for row in gentoo.rows])
    assert "margin of class Gentoo" in get_figure_text(figures["beeswarm-Gentoo"])
    assert "Biscoe" in get_figure_text(figures["beeswarm-Gentoo"])
    assert "margin, averaged over the 3 classes" in get_figure_text(figures.pop(""))
    assert all("margin of class" in get_figure_text(figure) for figure in figures.values())


@pytest.mark.parametrize("interactions", [False, True])
def test_dependence_defaults_to_the_strongest_column_and_its_partner(xplain, interactions):
    frame = make_gaussian_frame(300, 4)
    result, figures = plot_shap_figures(
        xplain, ArrayFunctionModel(compute_pair_interaction), frame, interactions=interactions
    )
    axes, colorbar = figures["dependence"].axes
    assert (axes.get_xlabel(), colorbar.get_ylabel()) == ("x0", "x3")
    expected = np.column_stack([frame.x0, [row.values["x0"] for row in result.rows]])
    np.testing.assert_allclose(axes.collections[0].get_offsets(), expected)


def test_dependence_samples_rows_and_has_no_partner_for_additive_model(xplain):
    result, figures = plot_shap_figures(
        xplain,
        ArrayFunctionModel(compute_sum),
        make_gaussian_frame(4000, 2),
        make_gaussian_frame(5, 2),
    )
    (axes,) = figures["dependence"].axes
    assert (len(axes.collections[0].get_offsets()), len(result.rows)) == (MAX_PLOTTED_ROWS, 4000)
    assert "1,500 of 4,000 rows" in get_figure_text(figures["dependence"])


def test_waterfall_spans_base_value_to_prediction(xplain):
    frame = make_gaussian_frame(3, 20).round(2)
    result, figures = plot_shap_figures(
        xplain, ArrayFunctionModel(compute_sum), frame, background=frame
    )
    row, bars = result.rows[0], figures["waterfall-0"].axes[0].patches
    assert bars[-1].get_x() == pytest.approx(row.base_value)
    assert bars[0].get_x() + bars[0].get_width() == pytest.approx(row.prediction)
    largest = max(row.values, key=lambda name: abs(row.values[name]))
    assert f"{largest} = {frame[largest][0]}" in get_figure_text(figures["waterfall-0"])
    assert "9 other columns" in get_figure_text(figures["waterfall-0"])
    forces = [bar.get_width() for bar in figures["force-0"].axes[0].patches]
    assert sum(forces) == pytest.approx(row.prediction - row.base_value)


@pytest.mark.parametrize(
    ("column", "partner", "expected_texts"),
    [
        ("band", "opened", ["$10k-$20k", "2021-"]),
        (LONG_NAME_PREFIX + "one", "band", ["missing", "_small"]),
        ("opened", LONG_NAME_PREFIX + "one", ["Jul", "black: missing"]),
    ],
)
def test_labels_are_decoded_unclipped_and_do_not_overlap(xplain, column, partner, expected_texts):
    _, figures = plot_shap_figures(
        xplain, ShopModel(), make_shops(), dependence=column, partner=partner
    )
    for name, figure in figures.items():
        if name != "dependence" and column != "band":
            continue
        rendered_texts = []
        renderer = FigureCanvasAgg(figure).get_renderer()
        with use_style():
            figure.draw(renderer)
            for text in figure.findobj(Text):
                text.draw = lambda _, text=text, rendered_texts=rendered_texts: (
                    rendered_texts.append(text)
                )
            figure.draw(renderer)
            boxes = {
                text: text.get_window_extent(renderer).padded(-1)
                for text in rendered_texts
                if text.get_visible() and text.get_text()
            }
        assert len(boxes) > 5
        for text, box in boxes.items():
            assert figure.bbox.count_contains(box.corners()) == 4, (name, text)
        for (first, a), (second, b) in combinations(boxes.items(), 2):
            assert not a.overlaps(b), (name, first, second)
    assert all(text in get_figure_text(figures["dependence"]) for text in expected_texts)


def test_infinite_and_missing_values_get_separate_ticks(xplain):
    frame = make_gaussian_frame(40, 2)
    frame.loc[:2, "x0"] = -np.inf, np.inf, np.nan
    estimator = HistGradientBoostingRegressor(max_iter=3).fit(frame, frame.x1)
    _, figures = plot_shap_figures(xplain, estimator, frame, dependence="x0", partner="x1")
    axes = figures["dependence"].axes[0]
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    points = axes.collections[0].get_offsets()[:, 0]
    assert points[:3].tolist() == [ticks["-inf"], ticks["inf"], ticks["missing"]]
    assert ticks["-inf"] < points[3:].min() < points[3:].max() < ticks["inf"] < ticks["missing"]


def test_constant_model_is_plotted(xplain):
    frame = make_gaussian_frame(20, 3).assign(x1=np.nan, x2=4.5)
    xplain(
        "shap",
        ArrayFunctionModel(compute_constant),
        frame,
        "--dependence=x2",
        "--partner=x1",
        "--plot-rows=1",
        plots=True,
    )
    assert len(list(xplain.out.glob("*.png"))) == 5


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        (["--dependence", "x11"], "Did you mean 'x1'"),
        (["--partner", "x1"], "requires --dependence"),
        (["--dependence", "x0,x1"], "--dependence A --partner B"),
    ],
)
def test_invalid_dependence_option_is_rejected(xplain, options, hint):
    assert hint in xplain.get_error(
        "shap", ArrayFunctionModel(compute_sum), make_gaussian_frame(5, 2), *options
    )
