"""Modules from `torch.compile`, which the oldest supported torch lacks on this Python."""

import torch

from tests.helpers.table_networks import FRAME, assert_explains_network, make_network


def test_compiled_module_is_unwrapped(xplain, tmp_path):
    network, path = make_network(), tmp_path / "network.pt"
    torch.save(torch.compile(network, backend="eager"), path)
    assert_explains_network(xplain, network, path)
    assert xplain("layers", path, FRAME, "--trust")["layers"][0]["name"] == "0"
