"""Entries that a checkpoint holds beside its network."""

import pytest
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn

from tests.helpers.frames import make_normal_frame
from tests.methods.networks import architectures

SCALED = make_normal_frame(40)
MEAN, STD = torch.tensor([40.0, 0.3, 900.0]), torch.tensor([10.0, 0.1, 300.0])
RAW = SCALED * STD.numpy() + MEAN.numpy()
FACTORY = ("--code", architectures.__file__, "--factory", "make_linear_layer")


@pytest.mark.parametrize("command", ["saliency", "shap"])
def test_saved_statistics_refuse_only_unscaled_data(xplain, save_network, command):
    path = save_network({"model": architectures.make_linear_layer(), "x_mean": MEAN, "x_std": STD})
    assert "DATA is not scaled" in xplain.get_error(command, path, RAW)
    assert xplain(command, path, SCALED)["warnings"] == []
    assert xplain(command, path, RAW, "--bundle", "model")["warnings"] == []


def test_statistics_inside_the_module_and_metrics_are_not_missing_steps(xplain, save_network):
    normalization = nn.BatchNorm1d(3)
    normalization.running_mean, normalization.running_var = MEAN, STD**2
    for checkpoint in (
        {
            "model": nn.Sequential(normalization, architectures.make_linear_layer()),
            "mean": MEAN,
            "std": STD,
        },
        {
            "model": architectures.make_linear_layer(),
            "mean_iou": 0.7,
            "loss_scale": 65536.0,
            "y_mean": 300.0,
        },
    ):
        assert xplain("saliency", save_network(checkpoint), RAW)["warnings"] == []


def test_saved_scaler_is_refused(xplain, save_network):
    path = save_network(
        {"model": architectures.make_linear_layer(), "scaler": StandardScaler().fit(RAW)}
    )
    assert "'scaler' beside" in xplain.get_error("shap", path, RAW)


def test_saved_image_statistics_must_match_the_preset(xplain, save_network, image_directory):
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 3))
    arguments = [image_directory, "--preprocess", "imagenet", "--size", 8]
    path = save_network({"model": network, "mean": (0.5, 0.5, 0.5), "std": (0.25, 0.25, 0.25)})
    message = xplain.get_error("saliency", path, *arguments)
    assert "--mean 0.5,0.5,0.5 --std 0.25,0.25,0.25" in message
    xplain("saliency", path, *arguments, "--mean", 0.5, "--std", 0.25)
    xplain(
        "saliency", save_network({"model": network, "mean": [123.675, 116.28, 103.53]}), *arguments
    )


def test_different_weights_for_one_network_need_bundle_option(xplain, save_network):
    weights = architectures.make_linear_layer().state_dict()
    average = {f"module.{name}": 2 * tensor for name, tensor in weights.items()}
    path = save_network({"state_dict": weights, "state_dict_ema": average})
    assert "'state_dict', 'state_dict_ema'" in xplain.get_error("saliency", path, SCALED, *FACTORY)
    result = xplain("saliency", path, SCALED, *FACTORY, "--bundle", "state_dict_ema")
    assert result["rows"][0]["values"] == {"a": 2, "b": 2, "c": 2}
    xplain("saliency", save_network({"state_dict": weights, "best": weights}), SCALED, *FACTORY)


@pytest.mark.parametrize("command", ["saliency", "shap"])
def test_saved_threshold_determines_decisions(xplain, save_network, command):
    network = nn.Sequential(architectures.make_linear_layer(), nn.Sigmoid())
    probabilities = network(torch.tensor(SCALED.to_numpy()).float())[:, 0]
    rows = xplain(command, save_network({"model": network, "threshold": 0.8, "auc": 0.9}), SCALED)[
        "rows"
    ]
    assert [row["decision"] for row in rows] == (probabilities >= 0.8).int().tolist()
