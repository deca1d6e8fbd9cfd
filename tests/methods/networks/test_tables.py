"""Networks as models of tables."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from tests.helpers.frames import make_normal_frame
from tests.methods.networks import architectures
from tests.methods.networks.architectures import make_dense_layer

FRAME = make_normal_frame(80).round(3)
WEIGHTS = np.array([2.0, -1.0, 0.0])
TERMS = ((FRAME - FRAME.mean()) * WEIGHTS).to_numpy()


def make_table_network():
    return make_dense_layer(WEIGHTS[None])


def get_attributions(result):
    return np.array([list(row["values"].values()) for row in result["rows"]])


@pytest.mark.parametrize("method", ["gradient", "smoothgrad", "integrated", "occlusion"])
def test_saliency_gives_a_value_for_each_column(xplain, save_network, method):
    result = xplain("saliency", save_network(make_table_network()), FRAME, "--method", method)
    expected = TERMS if method in ("integrated", "occlusion") else np.tile(WEIGHTS, (80, 1))
    np.testing.assert_allclose(get_attributions(result), expected, atol=1e-5)
    assert list(result["summary"]["mean_abs"]) == ["a", "b", "c"]


def test_canceling_attributions_pass_completeness_check(xplain, save_network):
    network = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1, bias=False))
    network[0].weight.data, network[0].bias.data = torch.eye(2), torch.tensor([-0.3, 0])
    network[2].weight.data = torch.tensor([[1.0, -1.0]])
    frame = pd.DataFrame({"a": [1, -1] * 10, "b": [0.7, -0.7] * 10})
    result = xplain("saliency", save_network(network), frame, "--method", "integrated")
    assert result["rows"][0]["values"] == pytest.approx({"a": 0.7, "b": -0.7}, rel=0.02)
    assert result["worst_completeness"] < 0.02


def test_occlusion_applies_groups_and_background(xplain, save_network):
    path, flags = (
        save_network(make_table_network()),
        ["--method", "occlusion", "--group", "ab=a,b"],
    )
    assert "--background" in xplain.get_error("saliency", path, FRAME[:1], *flags)
    result = xplain("saliency", path, FRAME[:1], *flags, "--background", FRAME, plots=True)
    assert result["rows"][0]["values"] == pytest.approx({"ab": TERMS[0].sum(), "c": 0}, abs=1e-5)


def test_regressors_loss_is_its_squared_error(xplain, save_network):
    result = xplain(
        "saliency",
        save_network(make_table_network()),
        FRAME.assign(y=3),
        "--target",
        "y",
        "--of",
        "loss",
    )
    expected = 2 * np.outer(FRAME @ WEIGHTS - 3, WEIGHTS)
    np.testing.assert_allclose(get_attributions(result), expected, atol=1e-5)


def test_shap_accepts_network(xplain, save_network):
    result = xplain("shap", save_network(make_table_network()), FRAME)
    np.testing.assert_allclose(get_attributions(result), TERMS, atol=1e-4)
    assert any("--outputs logits" in note for note in result["notes"])
    assert result["warnings"] == []


def test_classifier_has_named_classes_and_a_threshold(xplain, save_network):
    flags = ["--outputs", "logits", "--classes", "no,yes", "--threshold", 0.8]
    probabilities = 1 / (1 + np.exp(-FRAME @ WEIGHTS))
    for command, extra_flags in (("shap", []), ("saliency", ["--of", "probability"])):
        result = xplain(command, save_network(make_table_network()), FRAME, *flags, *extra_flags)
        assert result["explains"] == {"unit": "probability", "class": "yes"}
        assert [row["prediction"] for row in result["rows"]] == pytest.approx(
            probabilities, abs=1e-6
        )
        assert [row["decision"] == "yes" for row in result["rows"]] == list(probabilities >= 0.8)


def test_importance_and_lime_accept_network(xplain, save_network):
    path, frame = (
        save_network(nn.Sequential(make_table_network(), nn.Sigmoid())),
        FRAME.assign(y=1 * (FRAME.a > 0)),
    )
    ranked = xplain("importance", path, frame, "--target", "y")["importances"]
    assert ranked[0]["feature"] == "a"
    assert {entry["feature"]: entry["mean"] for entry in ranked}["c"] == 0
    assert next(iter(xplain("lime", path, FRAME, "--samples", 500)["summary"]["mean_abs"])) == "a"


def test_feature_names_attribute_orders_columns(xplain, save_network):
    network = make_table_network()
    network.feature_names_in_ = ["a", "b", "c"]
    result = xplain("saliency", save_network(network), FRAME[["c", "b", "a"]].assign(note="x"))
    assert result["rows"][0]["values"] == {"a": 2, "b": -1, "c": 0}


@pytest.mark.parametrize("command", ["saliency", "shap"])
def test_errors_name_unsupported_columns(xplain, save_network, command):
    path = save_network(make_table_network())
    assert "'c'" in xplain.get_error(command, path, FRAME.assign(c="red"))
    assert "--target" in xplain.get_error(command, path, FRAME.assign(y=1))
    assert "missing" in xplain.get_error(command, path, FRAME.mask(FRAME > 2))


def test_loss_module_in_checkpoint_is_ignored(xplain, save_network):
    path = save_network(
        {"model_state_dict": architectures.make_linear_layer().state_dict(), "loss": nn.MSELoss()}
    )
    result = xplain(
        "saliency", path, FRAME, "--code", architectures.__file__, "--factory", "make_linear_layer"
    )
    assert result["rows"][0]["values"] == {"a": 1, "b": 1, "c": 1}
    assert "'old', 'new'" in xplain.get_error(
        "shap", save_network({"old": make_table_network(), "new": make_table_network()}), FRAME
    )


@pytest.mark.parametrize("command", ["saliency", "importance"])
def test_undeclared_output_with_class_labels_needs_outputs_option(xplain, save_network, command):
    arguments = [
        command,
        save_network(make_table_network()),
        FRAME.assign(y=1 * (FRAME.a > 0)),
        "--target",
        "y",
    ]
    arguments += ["--of", "loss"] if command == "saliency" else []
    assert "--outputs logits for a classifier" in xplain.get_error(*arguments)
    xplain(*arguments, "--outputs", "values")


def test_loss_reads_labels_by_the_number_format(xplain, save_network):
    frame = FRAME[:2].assign(y=["800", "1.000"])
    arguments = [
        "saliency",
        save_network(make_table_network()),
        frame,
        "--target",
        "y",
        "--of",
        "loss",
    ]
    assert "'1.000' is ambiguous" in xplain.get_error(*arguments)
    rows = xplain(*arguments, "--decimal", "comma")["rows"]
    expected = (FRAME[:2] @ WEIGHTS - [800, 1000]) ** 2
    assert [row["prediction"] for row in rows] == pytest.approx(expected.tolist())


def test_only_gradient_runs_on_few_rows_without_background(xplain, save_network):
    path = save_network(make_table_network())
    assert get_attributions(xplain("saliency", path, FRAME[:3])).tolist() == [WEIGHTS.tolist()] * 3
    for arguments in (["maximize"], ["saliency", "--method", "integrated"]):
        assert "at least 20 reference rows" in xplain.get_error(*arguments, path, FRAME[:19])


def test_constant_column_is_unmeasured(xplain, save_network):
    path, frame = save_network(make_table_network()), FRAME.assign(a=1)
    result = xplain("saliency", path, frame, "--method", "occlusion", "--plot-rows", 1, plots=True)
    assert result["unmeasured_features"] == ["a"]
    assert xplain("maximize", path, frame, "--steps", 5)["unmeasured_features"] == ["a"]
    assert xplain("saliency", path, frame)["unmeasured_features"] == []
    message = xplain.get_error("saliency", path, FRAME * 0, "--method", "occlusion")
    assert "different reference rows, and there is 1" in message


@pytest.mark.parametrize("method", ["smoothgrad", "integrated"])
def test_integer_weights_match_repeated_rows(xplain, save_network, method):
    path = save_network(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    counts = np.arange(80) % 4
    weighted, repeated = FRAME.assign(w=counts), FRAME.loc[FRAME.index.repeat(counts)]
    actual = xplain("saliency", path, weighted, "--method", method, "--weight", "w")
    expected = xplain("saliency", path, repeated, "--method", method)
    assert actual["summary"]["mean_abs"] == pytest.approx(expected["summary"]["mean_abs"], 1e-5)


def test_maximize_ignores_rows_of_weight_zero(xplain, save_network):
    frame = pd.concat([FRAME.assign(w=1), FRAME[:1].assign(a=100, w=0)])
    (actual,) = xplain("maximize", save_network(make_table_network()), frame, "--weight", "w")[
        "maxima"
    ]
    (expected,) = xplain("maximize", save_network(make_table_network()), FRAME)["maxima"]
    assert actual["values"] == pytest.approx(expected["values"])
    assert actual["example"] == expected["example"]


@pytest.mark.parametrize(
    ("command", "flag", "value"),
    [
        ("probe", "--weight", "a"),
        ("layers", "--weight", "a"),
        ("saliency", "--exposure", "a"),
        ("maximize", "--offset", "a"),
        ("saliency", "--target-transform", "log"),
    ],
)
def test_inapplicable_option_is_refused(xplain, save_network, command, flag, value):
    assert f"{flag} does not apply" in xplain.get_error(
        command, save_network(make_table_network()), FRAME, flag, value
    )


def test_other_commands_do_not_import_torch(samples, tmp_path):
    script = (
        "import sys; from xplain_cli.cli.app import build_app;"
        "build_app()(sys.argv[1:], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    arguments = ["lime", *samples["penguins"], "--rows", "0", "--no-plots", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    assert (tmp_path / "lime.json").exists()
