"""Linear layers through oneDNN."""

import pytest
import torch
from torch import nn

from xplain_cli.models.networks.linear import OneDnnLinearMode


@pytest.mark.parametrize("has_bias", [False, True])
def test_outputs_and_gradients_equal_the_default_operator(has_bias, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    layer = nn.Linear(300, 256, has_bias).requires_grad_(False)
    inputs = torch.randn(3, 300, 5, requires_grad=True)
    expected = layer(inputs.transpose(1, 2))
    with OneDnnLinearMode():
        actual = layer(inputs.transpose(1, 2))
    uses_onednn = actual.grad_fn.next_functions[0][0].name().startswith("ToDense")
    assert uses_onednn == torch.backends.mkldnn.is_available()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.relu_().mean(0).sum(), inputs) for y in (actual, expected))
    )
