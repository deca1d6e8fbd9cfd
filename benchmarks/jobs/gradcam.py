"""Grad-CAM against the grad-cam package and Captum, on a ResNet and a vision transformer.

Both sides get the same preprocessed images, predict each one's class and explain it. xplain's time
includes checking the network and choosing the layer, which the peers are given.
"""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
from captum.attr import LayerGradCam
from pytorch_grad_cam import GradCAM

from benchmarks.jobs.images import Job, make_resnet18, measure_best_time, save_photographs
from benchmarks.measure import Comparison
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.methods.saliency import compute as saliency
from xplain_cli.methods.saliency.options import SaliencyOptions

SIDE, PATCH_SIDE, PEER_BATCH_SIZE = 112, 16, 10


def scale_maps(maps):
    """Scale each map to [0, 1], as grad-cam does."""
    maps = maps - maps.min(axis=(1, 2, 3), keepdims=True)
    return maps / (maps.max(axis=(1, 2, 3), keepdims=True) + 1e-12)


def arrange_patches(tokens):
    return tokens[:, 1:].unflatten(1, (SIDE // PATCH_SIDE,) * 2).permute(0, 3, 1, 2)


def run_grad_cam(job, layer, reshape, count):
    layer.requires_grad_(True)  # so that the peer, too, differentiates only from this layer on
    with GradCAM(job.module, [layer], reshape_transform=reshape) as explainer:
        maps = job.run_captum(
            lambda x: torch.tensor(explainer(x, None))[:, None], count, PEER_BATCH_SIZE
        )
    layer.requires_grad_(False)
    return maps


def run_captum(job, layer, count):
    explainer = LayerGradCam(lambda x: job.module(x).amax(1), layer)

    def explain_batch(x):
        maps = explainer.attribute(x, relu_attributions=True)
        return torch.nn.functional.interpolate(maps, x.shape[2:], mode="bilinear")

    return job.run_captum(explain_batch, count, PEER_BATCH_SIZE)


def compare_job(job, count, peers):
    options = SaliencyOptions(method="gradcam")
    job.run_xplain(saliency, options, 2)  # first calls import and initialize
    entries, seconds = measure_best_time(partial(job.run_xplain, saliency, options, count))
    actual = scale_maps(np.stack([entry.values for entry in entries]))
    for name, run_peer in peers.items():
        run_peer(2)
        maps, peer_seconds = measure_best_time(partial(run_peer, count))
        error = np.abs(actual - scale_maps(maps)).max()
        title = f"Grad-CAM: {job.name}, {count} images"
        yield Comparison(title, seconds, name, peer_seconds, 1, f"error {error:.1e}", error < 0.01)


def compare_with_peers():
    torch.set_num_threads(1)
    with TemporaryDirectory() as directory:
        images = ImageOptions(preprocess="imagenet", size=str(SIDE))
        photographs = save_photographs(directory, 20)
        resnet = Job(f"ResNet-18 at {SIDE}", make_resnet18(), photographs, images)
        layer = resnet.module[-4]
        peers = {
            "grad-cam": partial(run_grad_cam, resnet, layer, None),
            "Captum": partial(run_captum, resnet, layer),
        }
        yield from compare_job(resnet, 200, peers)
        module = timm.create_model("vit_small_patch16_224", img_size=SIDE).eval()
        vit = Job(f"ViT-S at {SIDE}", module, photographs, images)
        run_peer = partial(run_grad_cam, vit, module.blocks[-1].norm1, arrange_patches)
        yield from compare_job(vit, 100, {"grad-cam": run_peer})
