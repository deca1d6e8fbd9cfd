"""`probe` on layers without a batch axis, and on too few inputs."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from xplain_cli import inspect_layers, probe_layers


class PositionalNetwork(nn.Module):
    """Adds an embedding of `positions`, which does not depend on the input."""

    def __init__(self, positions):
        super().__init__()
        self.register_buffer("positions", positions)
        self.project, self.position = nn.Linear(2, 4), nn.Embedding(3, 4)
        self.head = nn.Linear(4, 2)

    def forward(self, rows):
        return self.head((self.project(rows)[:, None] + self.position(self.positions)).mean(1))


def make_labeled_frame(row_count):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 2)), columns=["a", "b"])
    return frame.assign(label=np.where(frame.a > frame.a.median(), "high", "low"))


@pytest.mark.parametrize("positions", [[[0, 1, 2]], [0], [0, 1]])
def test_layer_without_batch_axis_is_omitted(positions):
    network, frame = PositionalNetwork(torch.tensor(positions)), make_labeled_frame(30)
    result = probe_layers(network, frame, target="label", folds=2)
    assert [probe.layer for probe in result.probes] == [None, "project", "head"]
    listed = inspect_layers(network, frame, target="label").layers
    assert [layer.name for layer in listed] == ["project", "head"]


def test_shuffled_control_far_above_chance_causes_a_warning():
    network = nn.Sequential(nn.Linear(2, 8), nn.Tanh())
    small, large = (
        probe_layers(network, make_labeled_frame(row_count), target="label", folds=2)
        for row_count in (12, 300)
    )
    highest = max(probe.max_control for probe in small.probes)
    assert f"With 12 rows, shuffled labels score up to {highest:.0%}" in small.warnings[0]
    assert all(abs(probe.control - 0.5) < 0.15 for probe in small.probes)
    assert large.warnings == []


def test_text_option_for_network_without_tokenizer_names_the_column(xplain, save_network):
    frame = pd.DataFrame({"text": ["a fine view", "an awful room"]})
    for command in ("lime", "probe"):
        error = xplain.get_error(command, save_network(nn.Linear(1, 2)), frame, "--text", "text")
        assert "no tokenizer, so it cannot read the column 'text'" in " ".join(error.split())
