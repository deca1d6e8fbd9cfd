"""A small network on a table, and a comparison of its saliency with autograd."""

import numpy as np
import torch
from torch import nn

from tests.helpers.frames import make_normal_frame

FRAME = make_normal_frame(5)
INPUTS = torch.tensor(FRAME.to_numpy()).float()


def make_network(wrap=lambda layer: layer):
    return nn.Sequential(wrap(nn.Linear(3, 4)), nn.Tanh(), nn.Linear(4, 1)).eval()


def assert_explains_network(xplain, network, path, *options):
    inputs = INPUTS.clone().requires_grad_()
    (expected,) = torch.autograd.grad(network.eval()(inputs).sum(), inputs)
    rows = xplain("saliency", path, FRAME, *options)["rows"]
    np.testing.assert_allclose([[*row["values"].values()] for row in rows], expected, atol=1e-6)
