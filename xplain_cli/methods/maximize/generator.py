"""A generator network whose outputs are converted to the explained model's inputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.methods.maximize.options import MaximizeOptions
from xplain_cli.models.networks.network import Network, extract_output_tensor


@dataclass(frozen=True)
class InputGenerator:
    """Maps latent vectors of shape (rows, latent length) to arrays in the format of `inputs`."""

    network: Network
    latent_shape: tuple[int, ...]
    """The shape of one latent."""
    inputs: ArrayDataset
    output_range: str

    @classmethod
    def from_network(
        cls, network: Network, inputs: ArrayDataset, options: MaximizeOptions
    ) -> InputGenerator:
        """Resolve the latent shape and the output range of `network`."""
        output_range = options.generator_output or (None if inputs.preprocessing else "input")
        if output_range is None or (output_range != "input" and inputs.preprocessing is None):
            raise InputError(
                "Declare the output range with --generator-output: 0..1 or -1..1 for pixels, "
                "or input for the model's own input, after preprocessing."
            )
        return cls(
            network, _infer_latent_shape(network.module, options.latent), inputs, output_range
        )

    def generate_inputs(self, latents: Floats) -> Floats:
        """Return preprocessed model inputs, shape (rows, *input shape)."""
        with torch.no_grad():
            generated = self.network.map_batches(
                latents, lambda z, _: [self._run_generator(z).cpu().numpy()]
            )[0]
        low = -1 if self.output_range == "-1..1" else 0
        if self.output_range != "input" and (
            generated.min() < low - 0.05 or generated.max() > 1.05
        ):
            raise InputError(
                f"The generator's pixels range from {generated.min():.3g} to "
                f"{generated.max():.3g}, not over {self.output_range}. Correct --generator-output."
            )
        preprocessing = self.inputs.preprocessing
        if self.output_range == "input" or preprocessing is None:
            return generated
        return preprocessing.to_inputs((generated - low) / (1 - low))

    def compute_latent_gradients(self, latents: Floats, gradients: Floats) -> Floats:
        """Backpropagate input `gradients` to `latents`, up to a positive factor."""
        preprocessing = self.inputs.preprocessing
        if self.output_range != "input" and preprocessing is not None:
            gradients = np.divide(gradients, preprocessing.std, dtype=np.float32)
            gradients = (
                gradients[..., ::-1].copy() if preprocessing.channels == "bgr" else gradients
            )
        return self.network.compute_gradients(
            latents, lambda _, rows: gradients[rows], self._run_generator
        )[1]

    def _run_generator(self, latents: torch.Tensor) -> torch.Tensor:
        """Return a tensor of shape (rows, height, width, channels) or (rows, columns)."""
        shape, preprocessing = self.inputs.shape, self.inputs.preprocessing
        try:
            generated: Any = extract_output_tensor(
                self.network.module(latents.reshape(-1, *self.latent_shape))
            )
            actual_shape = tuple(generated.shape[1:])
        except Exception as error:
            raise InputError(
                f"The generator fails on a latent of {self.latent_shape[0]} numbers ({error}). "
                "Give its length with --latent."
            ) from error
        is_channels_first = preprocessing is not None and preprocessing.layout == "channels-first"
        expected_shape = (shape[-1], *shape[:-1]) if is_channels_first else shape
        if actual_shape not in (expected_shape, (math.prod(shape),)):
            raise InputError(
                f"The generator makes arrays of shape {actual_shape}, and the model takes "
                f"{expected_shape}. Give a generator of that size, or correct --size and "
                "--channels."
            )
        generated = generated.reshape(-1, *expected_shape)
        return generated.permute(0, 2, 3, 1) if is_channels_first else generated


def _infer_latent_shape(module: nn.Module, length: int | None) -> tuple[int, ...]:
    first_layer = next((m for m in module.modules() if list(m.parameters(recurse=False))), None)
    if isinstance(first_layer, nn.ConvTranspose2d | nn.Conv2d):
        return length or first_layer.in_channels, 1, 1
    length = length or getattr(first_layer, "in_features", None)
    if length is None:
        raise InputError("The generator does not show the length of its input. Give --latent N.")
    return (length,)
