"""--engine captum: the same methods, computed by Captum."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from captum import attr

from xplain_cli.data.columns import Floats
from xplain_cli.methods.saliency.attribution import Attributor
from xplain_cli.models.networks.network import to_array, translate_network_exceptions


@dataclass(frozen=True)
class CaptumAttributor(Attributor):
    """An `Attributor` that delegates to Captum."""

    def compute_gradients(self, inputs: Floats, targets: Any) -> Floats:
        return self._run_captum(attr.Saliency, inputs, targets, abs=False)

    def compute_smoothgrad(self, inputs: Floats, targets: Any, noise: Floats) -> Floats:
        # Captum's own NoiseTunnel draws from a generator that all workers share.
        return np.mean(
            [self.compute_gradients(inputs + sample, targets) for sample in noise], axis=0
        )

    def compute_integrated_gradients(
        self, inputs: Floats, targets: Any, baselines: Floats, steps: int
    ) -> Floats:
        size = max(self.model.batch_size, len(inputs))
        settings = {"baselines": torch.tensor(baselines), "internal_batch_size": size}
        return self._run_captum(
            attr.IntegratedGradients, inputs, targets, n_steps=steps, **settings
        )

    def compute_window_occlusion(
        self, image: Floats, targets: Any, baseline: Floats, window: int, stride: int
    ) -> Floats:
        channels = image.shape[-1]
        return self._run_captum(
            attr.Occlusion,
            np.repeat(image[None], len(targets), axis=0),
            targets,
            sliding_window_shapes=(window, window, channels),
            strides=(stride, stride, channels),
            baselines=torch.tensor(baseline[None]),
        )[..., :1]

    @torch.inference_mode(False)
    def _run_captum(self, method: Any, inputs: Floats, targets: Any, **settings: Any) -> Floats:
        def forward(tensor: torch.Tensor, target_tensor: torch.Tensor) -> torch.Tensor:
            batch_targets = target_tensor.numpy()
            if not tensor.requires_grad:
                return torch.tensor(self.predict_quantity(to_array(tensor), batch_targets))
            network = self.model.get_network("A gradient", original=True)
            with translate_network_exceptions(tensor.shape[1:]):
                outputs = network.forward(network.to_input_tensor(tensor))
            # The quantity's linearization has the same gradient.
            output_gradients = self.quantity.compute_output_gradients(
                to_array(outputs.double()), batch_targets
            )
            return (outputs * torch.tensor(output_gradients).to(outputs)).sum(1)

        forward_args = (torch.tensor(targets),)
        attributions = method(forward).attribute(
            torch.tensor(inputs), additional_forward_args=forward_args, **settings
        )
        return to_array(attributions)
