"""Results in Python: pickling, tables, figures, and saving and loading without the model."""

import copy
import io
import json
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import matplotlib
import msgspec
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import xplain_cli as api
from tests.helpers.images import make_noise_images, save_images
from tests.helpers.process import make_linear_case
from tests.helpers.workspace import ROOT
from xplain_cli.plotting.figures import render_png
from xplain_cli.results.result import ChunkedRows, Row, count_entries_per_row

ROW_FORMATS = ["jsonl", "csv", "parquet"]


@cache
def make_classifier_case(class_count=2):
    """A pipeline and its table, with a dot in a column name and a formula-like category."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(200, 2)).round(2), columns=["size.cm", "age"])
    frame["plan"] = generator.choice(["basic", "=pro", "trial"], len(frame))
    scores = frame["size.cm"] + 0.5 * frame["age"] + (frame["plan"] == "basic")
    labels = pd.qcut(scores, class_count, labels=list("012"[:class_count])).astype(str)
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(frame, labels), frame


def explain_table(function, class_count=2, **options):
    return function(*make_classifier_case(class_count), **{"sample": 20, "plot_rows": 1} | options)


def describe_tree():
    _, frame = make_linear_case()
    tree = DecisionTreeClassifier(max_depth=2).fit(frame, frame["a"] > frame["b"])
    return api.describe_model(tree, frame, plot_rows=1)


TABLE_CASES = {
    "shap": lambda: explain_table(api.compute_shap_values, interactions=True),
    "shap-multiclass": lambda: explain_table(api.compute_shap_values, 3),
    "lime": lambda: explain_table(api.compute_lime_weights, top=2),
    "counterfactual": lambda: explain_table(api.find_counterfactuals),
    "reasons": lambda: explain_table(api.compute_reasons, refused="0"),
    "similar": lambda: explain_table(api.find_similar_rows),
    "effects": lambda: explain_table(api.compute_effects, kind="ice", features=["age", "plan"]),
    "describe": describe_tree,
    "importance": lambda: explain_table(api.compute_importance),
    "prototypes": lambda: explain_table(api.find_prototypes),
    "surrogate": lambda: api.fit_surrogate(*make_classifier_case()),
    "check": lambda: explain_table(api.check_model, max_share=1),
    "diff": lambda: api.compare_models(make_classifier_case()[0], *make_classifier_case()),
}
IMAGE_CASES = {
    "saliency": (api.compute_saliency, {"class_": "all"}),
    "shap": (api.compute_shap_values, {"sample": 2, "samples": 32}),
    "lime": (api.compute_lime_weights, {"sample": 2, "samples": 100}),
    "layers": (api.inspect_layers, {}),
    "probe": (api.probe_layers, {}),
    "maximize": (api.maximize_activation, {"steps": 2}),
}


@cache
def compute_case(name):
    return TABLE_CASES[name]()


def drop_run(result):
    return msgspec.structs.replace(result, run=None)


def save_and_load(result, directory, **options):
    return api.load_result(api.save_result(result, directory, **{"plots": False} | options)[-1])


def render_figures(result):
    return {name: render_png(figure) for name, figure in api.plot_result(result).items()}


def assert_survives_storage(result, directory):
    """Pickle, save and load `result`: the fields, the table and the PNG files stay identical."""
    paths = api.save_result(pickle.loads(pickle.dumps(result)), directory)
    loaded = api.load_result(paths[-1])
    assert type(loaded) is type(result)
    assert drop_run(loaded) == drop_run(result)
    assert len(result.to_frame())
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
    assert loaded._repr_html_() == result._repr_html_()
    if hasattr(result, "values"):
        np.testing.assert_array_equal(loaded.values, result.values)
    expected = {path.stem: path.read_bytes() for path in paths if path.suffix == ".png"}
    assert expected
    assert render_figures(loaded) == expected
    for path in directory.glob("*-plot-data.npz"):
        path.unlink()
    assert api.plot_result(api.load_result(paths[-1])).keys() <= expected.keys()
    return loaded


@pytest.mark.parametrize("name", TABLE_CASES)
def test_table_result_survives_pickle_save_and_load(name, tmp_path):
    assert_survives_storage(compute_case(name), tmp_path)


def explain_images(name, tmp_path, plot_rows=1):
    function, options = IMAGE_CASES[name]
    images = save_images(tmp_path / "images", make_noise_images(20, 16, 16, 3), ["a", "b"] * 10)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(392, 3))
    return function(network, images, preprocess="plain", plot_rows=plot_rows, **options)


@pytest.mark.parametrize("name", IMAGE_CASES)
def test_image_result_survives_deleting_its_images(name, tmp_path):
    result = explain_images(name, tmp_path)
    for path in (tmp_path / "images").rglob("*.png"):
        path.unlink()
    loaded = assert_survives_storage(result, tmp_path / "first")
    api.save_result(loaded, tmp_path / "second", plots=False)
    for path in (tmp_path / "first").glob("*.npy"):
        assert (tmp_path / "second" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("function", [api.compute_saliency, api.maximize_activation])
def test_network_result_on_a_table_survives_storage(function, tmp_path):
    torch.manual_seed(0)
    result = function(nn.Sequential(nn.Linear(2, 1)), make_linear_case()[1], plot_rows=1)
    assert_survives_storage(result, tmp_path)


def test_report_saves_and_loads_its_page_and_methods(tmp_path):
    report = api.build_report(*make_linear_case(rows=60), no_plots=True, plot_rows=0)
    loaded = save_and_load(pickle.loads(pickle.dumps(report)), tmp_path)
    assert loaded.html == report.html
    assert loaded.html.lower().startswith("<!doctype")
    assert "shap" in report.method_results
    for method, result in report.method_results.items():
        assert drop_run(loaded.method_results[method]) == drop_run(result)
    listed_names = {name for run in loaded.methods for name in run.files}
    assert listed_names == {path.name for path in tmp_path.glob("[!.]*")} - {
        "report.json",
        "report.html",
    }
    assert "shap-beeswarm" in api.plot_result(loaded)


@pytest.mark.parametrize("format", ROW_FORMATS)
@pytest.mark.parametrize(
    "name", ["shap", "shap-multiclass", "lime", "counterfactual", "similar", "effects", "describe"]
)
def test_rows_load_from_every_format(name, format, tmp_path):
    result = compute_case(name)
    loaded = save_and_load(result, tmp_path, format=format)
    assert drop_run(loaded) == drop_run(result)
    assert result.rows_file is msgspec.UNSET
    assert result.run.files == []
    if name == "lime":
        assert [list(row.weights) for row in loaded.rows] == [list(r.weights) for r in result.rows]


@pytest.mark.parametrize("format", ROW_FORMATS)
def test_reasons_load_beside_their_own_csv(format, tmp_path):
    result = compute_case("reasons")
    loaded = save_and_load(result, tmp_path, format=format)
    for actual, expected in zip(loaded.rows, result.rows, strict=True):
        assert [reason.text for reason in actual.reasons] == [r.text for r in expected.reasons]


@pytest.mark.parametrize("ids", [["007", "1", "true"], ["=1", "a\nb", 'c"d,'], ["NA", "nan", "x"]])
def test_text_ids_load_from_csv_as_text(ids, tmp_path):
    model, frame = make_linear_case()
    result = api.compute_shap_values(model, frame[:3].assign(key=ids), id="key", background=frame)
    assert [row.id for row in save_and_load(result, tmp_path, format="csv").rows] == [
        row.id for row in result.rows
    ]


@pytest.mark.parametrize("format", ["json", *ROW_FORMATS])
def test_nan_loads_as_nan(format, tmp_path):
    result = copy.copy(compute_case("lime"))
    result.rows = [msgspec.structs.replace(row, r2=np.nan) for row in result.rows]
    assert np.isnan([row.r2 for row in save_and_load(result, tmp_path, format=format).rows]).all()


@pytest.mark.parametrize(
    "path",
    sorted((ROOT / "tests/workflows/stored").rglob("shap*.json")),
    ids=lambda path: path.parent.name,
)
def test_results_of_earlier_releases_load(path):
    result = api.load_result(path)
    assert result.values.shape[1] == len(result.features)
    assert len(result.to_frame()) == len(result.rows) > 0
    assert "shap" in api.plot_result(result)


def test_command_line_writes_no_plot_data_and_its_result_plots_a_summary(xplain):
    xplain("shap", *make_linear_case(), "--rows", 0, "--plot-rows", 0, plots=True)
    assert not list(xplain.out.glob("*.npz"))
    figures = render_figures(api.load_result(xplain.out / "shap.json"))
    assert figures == {"shap": (xplain.out / "shap.png").read_bytes()}


def test_plot_data_has_only_the_plotted_rows_and_their_categories(tmp_path):
    _, frame = make_classifier_case()
    api.save_result(explain_table(api.compute_lime_weights, sample=None), tmp_path, plots=False)
    with np.load(tmp_path / "lime-plot-data.npz", allow_pickle=False) as archive:
        assert archive["rows"][:, :2].tolist() == frame.iloc[:1, :2].to_numpy().tolist()
        assert archive["background"].size == 0
        categories = json.loads(archive["metadata"].tobytes())["columns"][2]["categories"]
    assert set(categories) == {frame["plan"][0], None}


def test_saving_without_plot_data_removes_the_previous_file(tmp_path):
    api.save_result(compute_case("shap"), tmp_path, plots=False)
    paths = api.save_result(compute_case("shap"), tmp_path, plots=False, plot_data=False)
    assert paths == list(tmp_path.glob("[!.]*")) == [tmp_path / "shap.json"]


def test_plot_data_with_an_object_array_is_rejected(tmp_path):
    paths = api.save_result(compute_case("shap"), tmp_path, plots=False)
    np.savez(tmp_path / "shap-plot-data.npz", metadata=np.array([{}], object))
    with pytest.raises(api.InputError, match="not a complete result"):
        api.load_result(paths[-1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"[1]", "not a complete result"),
        (b'{"command": "shap", "schema_version": 1}', "not a complete result"),
        (b'{"command": "shap", "schema_version": 2}', "Upgrade"),
        (b'{"command": "unknown", "schema_version": 1}', "Upgrade"),
    ],
)
def test_invalid_result_file_is_an_input_error(content, message, tmp_path):
    if content:
        (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(api.InputError, match=message):
        api.load_result(tmp_path / "result.json")


def test_loading_a_directory_lists_its_results(tmp_path):
    with pytest.raises(api.InputError, match="contains no result"):
        api.load_result(tmp_path)
    api.save_result(compute_case("prototypes"), tmp_path, plots=False)
    with pytest.raises(api.InputError, match=r"contains 'prototypes\.json'\."):
        api.load_result(tmp_path)


def test_saving_onto_a_file_does_not_suggest_freeing_space(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(api.OutputError, match=r"\. Choose another path with directory="):
        api.save_result(compute_case("shap"), tmp_path / "file", plots=False)


def test_invalid_arguments_are_input_errors(tmp_path):
    with pytest.raises(api.OptionError, match="format="):
        api.save_result(compute_case("shap"), tmp_path, format="xml")
    with pytest.raises(api.InputError, match="got dict"):
        api.plot_result({})
    with pytest.raises(api.InputError, match="'sets'"):
        compute_case("prototypes").to_frame("set")


def test_shap_values_match_the_rows_and_add_up_to_the_prediction():
    model, frame = make_linear_case()
    result = api.compute_shap_values(model, frame)
    np.testing.assert_allclose(result.values, (frame - frame.mean()) * [1, 2], atol=1e-9)
    np.testing.assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(frame))
    np.testing.assert_array_equal(result.to_frame()[["values.a", "values.b"]], result.values)


@pytest.mark.parametrize("class_", [None, "all"])
def test_multiclass_shap_values_have_a_class_axis(class_, tmp_path):
    model, frame = make_classifier_case(3)
    result = api.compute_shap_values(model, frame, class_=class_)
    assert result.values.shape == (len(frame), 3, 3)
    margins = result.values.sum(axis=1) + result.base_values
    np.testing.assert_allclose(margins, model.decision_function(frame), atol=1e-6)
    listed_values = save_and_load(result, tmp_path, plot_data=False).values
    is_listed = ~np.isnan(listed_values)
    assert is_listed.mean() == (1 if class_ else 1 / 3)
    np.testing.assert_array_equal(listed_values[is_listed], result.values[is_listed])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("class_count", [2, 3])
def test_shap_explanation_works_in_the_plots_of_shap(class_count):
    import shap
    from matplotlib import pyplot

    model, frame = make_classifier_case(class_count)
    explanation = api.compute_shap_values(model, frame).to_shap_explanation()
    assert explanation.data.tolist() == frame.to_numpy().tolist()
    assert list(explanation.feature_names) == list(frame)
    explanation = explanation if class_count == 2 else explanation[:, :, "1"]
    shap.plots.beeswarm(explanation, show=False)
    shap.plots.waterfall(explanation[0], show=False)
    shap.plots.scatter(explanation[:, "age"], show=False)
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("categories", [["rent", "own"], [1, 2]])
def test_scatter_plot_of_shap_accepts_missing_categories(categories):
    import shap
    from matplotlib import pyplot

    home = pd.Categorical([*categories, None] * 10)
    frame = pd.DataFrame({"age": np.arange(30.0), "home": home})
    model = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2)
    model.fit(frame, frame["age"] + 10 * home.codes)
    explanation = api.compute_shap_values(model, frame).to_shap_explanation()
    shap.plots.scatter(explanation[:, "home"], show=False)
    shap.plots.scatter(explanation[:, "age"], color=explanation, show=False)
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore")
def test_image_explanation_works_in_the_image_plot_of_shap(tmp_path):
    import shap
    from matplotlib import pyplot

    result = explain_images("shap", tmp_path, plot_rows=2)
    explanation = result.to_shap_explanation()
    assert explanation.data.shape == (2, 16, 16, 3)
    assert result.base_values.tolist() == [row.base_value for row in result.rows]
    shap.plots.image(explanation, show=False)
    pyplot.close("all")


def test_presenters_of_network_results_do_not_import_torch():
    script = (
        "import sys; from xplain_cli.workflows.registry import PRESENTERS\n"
        "presenters = [load_presenter() for load_presenter in PRESENTERS.values()]\n"
        "[presenter.load_plot() for presenter in presenters if presenter.load_plot]\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_duplicate_ids_are_not_taken_for_the_classes_of_one_row():
    classes = ["a", "b", "a", "a", "a", "b"]
    assert count_entries_per_row([Row(id=0, class_=c, decision=c) for c in classes]) == 1


def test_result_does_not_share_memory_with_the_callers_array():
    array = np.random.default_rng(0).normal(size=(30, 2))
    expected = array.copy()
    result = api.compute_shap_values(LinearRegression().fit(array, array[:, 0]), array)
    array[:] = 0
    np.testing.assert_array_equal(result.to_shap_explanation().data, expected)


def test_notebook_display_is_short_and_escaped():
    result = api.compute_shap_values(*make_linear_case(["<script>", "b"], rows=300))
    assert len(repr(result)) < 120
    assert "<script>" not in result._repr_html_()
    assert "&lt;script&gt;" in result._repr_html_()


def test_figures_ignore_and_preserve_rcparams(monkeypatch):
    result = api.compute_importance(*make_linear_case([r"$\frac$", "b"]))
    expected = render_figures(result)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with matplotlib.rc_context({"font.size": 30, "axes.grid": True}):
        rc_params = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(api.plot_result, [result] * 3))
        assert results[0]["importance"]._repr_png_() == expected["importance"]
        for format in ("svg", "pdf", "png"):
            results[1]["importance"].savefig(io.BytesIO(), format=format, bbox_inches="tight")
        assert dict.__eq__(matplotlib.rcParams, rc_params)


def test_save_result_installs_no_signal_handler(monkeypatch, tmp_path):
    result = compute_case("shap")
    monkeypatch.setattr(signal, "signal", lambda *_: pytest.fail("a handler was installed"))
    api.save_result(result, tmp_path, plots=False)


def test_chunked_rows_index_like_a_list_and_expand_a_chunk_once():
    expanded = []
    rows = ChunkedRows([[0, 1], [], [2], [3, 4]], lambda chunk: expanded.append(chunk) or chunk, 5)
    assert [rows[index] for index in range(5)] == [0, 1, 2, 3, 4]
    assert len(expanded) == 4
    assert (rows[-1], rows[::-2], rows[1:3]) == (4, [4, 2, 0], [1, 2])
    assert rows == [0, 1, 2, 3, 4]


def test_class_labels_beyond_int64_stay_exact():
    frame = pd.DataFrame({"a": [0.0, 1.0, 2.0]})
    labels = np.array([1, 2**63 + 1, 2**63 + 3], np.uint64)
    rows = api.compute_shap_values(DecisionTreeClassifier().fit(frame, labels), frame).rows
    assert [row.decision for row in rows] == [row.class_ for row in rows] == labels.tolist()
