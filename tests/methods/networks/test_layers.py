"""layers, probe and maximize."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.decomposition import PCA
from torch import nn

from tests.helpers.frames import make_normal_frame
from tests.helpers.images import PLAIN_PREPROCESSING
from tests.helpers.workspace import ROOT
from tests.methods.networks import architectures
from tests.methods.networks.architectures import CODE, make_dense_layer

SAMPLES = ROOT / "sample_models"
DIGITS = (
    SAMPLES / "digits.pt",
    ROOT / "sample_data" / "digits",
    *PLAIN_PREPROCESSING,
    "--channels",
    "grey",
)


def test_layers_are_listed_in_execution_order(xplain, save_network, image_directory):
    result = xplain(
        "layers",
        save_network(nn.Sequential(architectures.Residual())),
        image_directory,
        *PLAIN_PREPROCESSING,
        *CODE,
    )
    assert [(e["name"], e["shape"], e["parameters"]) for e in result["layers"]] == [
        ("0.first", [4, 8, 8], 112),
        ("0.norm", [4, 8, 8], 8),
        ("0.relu", [4, 8, 8], 0),
        ("0.second", [4, 8, 8], 148),
        ("0.relu#2", [4, 8, 8], 0),
        ("0.drop", [64], 0),
        ("0.last", [3], 195),
        ("0", [3], 463),
    ]
    assert result["parameters"] == 463


def test_layer_output_is_captured_before_in_place_operations(
    xplain, save_network, image_directory, image_tensor
):
    network = architectures.Residual().eval()
    result = xplain(
        "layers",
        save_network(network),
        image_directory,
        *PLAIN_PREPROCESSING,
        *CODE,
        "--layer",
        "norm",
        plots=True,
    )
    for key, outputs in (
        ("layer", network.norm(network.first(image_tensor))),
        ("input", image_tensor),
    ):
        expected = PCA(2).fit_transform(outputs.detach().flatten(1).numpy())
        actual = result["maps"][0][key]
        np.testing.assert_allclose(
            np.abs([actual["x"], actual["y"]]), np.abs(expected.T), atol=1e-4
        )
    assert len(list(xplain.out.glob("layers-norm-*.png"))) == 3
    assert "'norm'" in xplain.get_error(
        "layers",
        save_network(network),
        image_directory,
        *PLAIN_PREPROCESSING,
        *CODE,
        "--layer",
        "nrom",
    )


def test_clusters_of_the_last_hidden_layer_follow_the_digits(xplain):
    result = xplain("layers", *DIGITS, "--clusters", 10, "--projection", "tsne", "--jobs", 2)
    layer = result["maps"][0]["layer"]
    assert (layer["layer"], result["coloured_by"]) == ("relu3", "cluster")
    counts = pd.crosstab(np.array(layer["colours"]), np.array([i[0] for i in result["ids"]]))
    assert counts.max(axis=1).sum() >= 75


def test_input_map_is_scale_invariant_and_continuous_target_is_not_a_color(xplain, save_network):
    rng, path = np.random.default_rng(0), save_network(make_dense_layer([[1, 0]]))
    frame = pd.DataFrame({"a": np.arange(80) % 2, "b": rng.normal(0, 1e4, 80)})
    result = xplain("layers", path, frame.assign(y=frame.a), "--target", "y")
    assert result["maps"][0]["input"]["agreement"] == 1
    assert (
        xplain("layers", path, frame.assign(y=frame.b), "--target", "y")["coloured_by"] != "label"
    )


def test_probe_finds_layer_where_label_is_linearly_separable(xplain, save_network):
    frame = make_normal_frame(400, "ab")
    frame["kind"] = np.where(frame.a.abs() > 0.7, "far", "near")
    frame.loc[0, "kind"] = "odd"
    network = nn.Sequential(
        make_dense_layer([[1, 0], [-1, 0]]), nn.ReLU(), make_dense_layer([[1, 1]])
    )
    result = xplain("probe", save_network(network), frame, "--target", "kind", plots=True)
    accuracy, control, r2_scores = (
        [probe[key] for probe in result["probes"]]
        for key in ("accuracy", "control", "reconstruction_r2")
    )
    assert max(accuracy[:2]) < 0.65 and min(accuracy[2:]) > 0.97
    assert control == pytest.approx([0.5] * 4, abs=0.08)
    # The first two layers keep a and lose b; the last keeps only a's size.
    assert r2_scores[1:] == pytest.approx([0.5, 0.5, 0], abs=0.04)
    assert any("'odd'" in note for note in result["notes"])


def test_probe_is_scored_on_held_out_inputs(xplain, save_network):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4))).add_prefix("x")
    network = nn.Sequential(nn.Linear(4, 600), nn.ReLU())
    path, labeled = save_network(network), frame.assign(y=np.arange(100) % 2)
    probe = xplain("probe", path, labeled, "--target", "y", "--width", 200)["probes"][-1]
    assert probe["accuracy"] < 0.65 and (probe["features"], probe["pooled"]) == (200, True)
    assert "needs labels" in xplain.get_error("probe", path, frame)


@pytest.mark.parametrize("nested", [True, False])
def test_deep_network_is_probed_at_its_blocks_or_at_even_steps(xplain, save_network, nested):
    blocks = [nn.Sequential(*(nn.Linear(2, 2) for _ in range(7))) for _ in range(9)]
    network = nn.Sequential(*blocks) if nested else sum(blocks, nn.Sequential())
    frame = pd.DataFrame({"a": np.arange(12.0), "b": 1.0, "y": np.arange(12) % 2})
    flags = ["--target", "y", "--folds", 2, "--jobs", 1]  # more jobs would start worker processes
    probes = xplain("probe", save_network(network), frame, *flags)["probes"]
    assert [int(p["layer"]) for p in probes[1:]] == list(range(9) if nested else range(0, 63, 2))


def test_probe_without_labels_uses_predicted_classes(xplain, save_network):
    frame = make_normal_frame(60, "ab")
    result = xplain("probe", save_network(make_dense_layer([[1, 0]])), frame, "--outputs", "logits")
    assert result["labels_from"] == "decisions" and result["probes"][1]["accuracy"] > 0.9


def test_unregularized_ascent_on_linear_network_reaches_optimal_corner(
    xplain, save_network, image_directory
):
    signs = np.random.default_rng(0).choice([-1, 1], (2, 192))
    path, flags = (
        save_network(nn.Sequential(nn.Flatten(), make_dense_layer(signs))),
        ["--decay", 0, "--smooth", 0],
    )
    result = xplain("maximize", path, image_directory, *PLAIN_PREPROCESSING, *flags)
    actual = np.load(xplain.out / result["file"]).transpose(0, 3, 1, 2).reshape(2, -1)
    np.testing.assert_array_equal(actual, signs > 0)
    assert [m["activation"] for m in result["maxima"]] == (signs > 0).sum(axis=1).tolist()


def test_edge_filter_is_maximized_by_edge(xplain, save_network, image_directory):
    conv = nn.Conv2d(1, 2, 8)
    conv.weight.data[1, 0] = torch.tensor([1.0] * 4 + [-1.0] * 4)
    flags = [*PLAIN_PREPROCESSING, "--channels", "grey", "--layer", "0", "--filter"]
    path = save_network(nn.Sequential(conv, nn.ReLU()))
    result = xplain("maximize", path, image_directory, *flags, 1, plots=True)
    (image,) = np.load(xplain.out / result["file"])
    assert image[:, :3].min() > 0.9 and image[:, 5:].max() < 0.1
    assert "0 to 1" in xplain.get_error("maximize", path, image_directory, *flags, 2)


def test_tables_maximum_stays_within_the_columns_ranges(xplain, save_network):
    frame = pd.DataFrame({"a": [0, 10, 5], "b": [-1, 1, 0], "c": [7, 7, 7]})
    result = xplain(
        "maximize",
        save_network(make_dense_layer([[1, -5, 1]])),
        frame,
        "--background",
        frame,
        plots=True,
    )
    assert result["maxima"][0]["values"] == {"a": 10, "b": -1, "c": 7}


def test_table_maximum_rounds_integer_columns(xplain, save_network):
    frame = pd.DataFrame({"a": np.arange(10), "b": np.arange(10) / 4})
    flags = ["--decay", 3, "--background", frame]
    (actual,) = xplain("maximize", save_network(make_dense_layer([[1, 1]])), frame, *flags)[
        "maxima"
    ]
    assert actual["values"]["a"] in range(5, 9) and actual["values"]["b"] % 1
    assert actual["activation"] == pytest.approx(sum(actual["values"].values()))


def test_generated_digits_are_nearest_to_examples_of_their_class(xplain):
    flags = ["--generator", SAMPLES / "generator.pt", "--steps", 40]
    assert "--generator-output" in xplain.get_error("maximize", *DIGITS, *flags)
    result = xplain("maximize", *DIGITS, *flags, "--generator-output", "0..1")
    generated = np.load(xplain.out / result["file"])[..., 0]
    latents = torch.tensor([m["latent"] for m in result["maxima"]])
    generator = torch.load(SAMPLES / "generator.pt", weights_only=False)
    np.testing.assert_allclose(generated, generator(latents).detach()[:, 0], atol=1e-5)
    paths = sorted(DIGITS[1].glob("*/*.png"))
    real = np.stack([Image.open(path) for path in paths]) / 255
    nearest = ((generated[:, None] - real) ** 2).sum(axis=(2, 3)).argmin(axis=1)
    assert sum(paths[k].parent.name == str(digit) for digit, k in enumerate(nearest)) >= 9
