"""Networks as training code saves them: Lightning, weight hooks and `no_grad`."""

import argparse
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune, spectral_norm, weight_norm

from tests.helpers.table_networks import FRAME, INPUTS, assert_explains_network, make_network

WRAPPERS = {
    "weight_norm": weight_norm,
    "spectral_norm": spectral_norm,
    "prune": partial(prune.l1_unstructured, name="weight", amount=0.3),
}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def make_spectral_network():
    return make_network(spectral_norm)


def make_parametrized_network():
    return make_network(parametrizations.weight_norm)


class FrozenBackbone(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.backbone, self.head = nn.Sequential(*network[:2], nn.Dropout()), network[2]

    def forward(self, x):
        with torch.no_grad():
            features = self.backbone(x)
        return self.head(features)


def select_factory(function):
    return "--code", __file__, "--factory", function.__name__


@pytest.mark.parametrize("name", WRAPPERS)
def test_module_with_a_weight_hook_needs_no_trust(xplain, save_network, name):
    network = make_network(WRAPPERS[name])
    assert_explains_network(xplain, network, save_network(network))


@pytest.mark.parametrize(
    "factory", [make_network, make_spectral_network, make_parametrized_network]
)
@pytest.mark.parametrize("prefix", ["model.", "net._orig_mod."])
def test_lightning_checkpoint_opens(xplain, save_network, tmp_path, factory, prefix):
    network = factory()
    weights = network.state_dict(prefix=prefix) | {"criterion.weight": torch.ones(2)}
    hyperparameters = argparse.Namespace(learning_rate=0.1, directory=tmp_path)
    path = save_network({"state_dict": weights, "hyper_parameters": hyperparameters, "epoch": 3})
    assert_explains_network(xplain, network, path, *select_factory(factory))


@pytest.mark.parametrize("other_prefix", ["ema_model.", "head."])
def test_weights_outside_the_prefix_are_refused(xplain, save_network, other_prefix):
    weights = make_network().state_dict(prefix="model.") | make_network().state_dict(
        prefix=other_prefix
    )
    path = save_network({"state_dict": weights})
    assert "may depend on" in xplain.get_error(
        "saliency", path, FRAME, *select_factory(make_network)
    )


def test_export_with_a_no_grad_block_has_gradients(xplain, tmp_path):
    """It is exported in training mode, so the dropout inside the block must be disabled too."""
    network, path = make_network(), tmp_path / "network.pt2"
    torch.export.save(torch.export.export(FrozenBackbone(network).train(), (INPUTS,)), path)
    assert_explains_network(xplain, network, path)
