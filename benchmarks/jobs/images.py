"""Saliency and LIME on directories of images, against Captum and lime. Needs the torch extra.

Both sides get the same preprocessed images, predict each one's class and explain it. xplain's time
includes checking and tuning the network. The peers have no test of faithfulness, so it is off.
"""

import contextlib
import io
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from captum import attr
from lime.lime_image import LimeImageExplainer
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn

from benchmarks.measure import Comparison, compute_relative_error, measure_cpu_seconds
from xplain_cli.api.request import CommonOptions
from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.network_inputs import read_images
from xplain_cli.io.results.image_result import iter_entries
from xplain_cli.methods.lime.image import compute as lime
from xplain_cli.methods.lime.image.options import ImageLimeOptions
from xplain_cli.methods.saliency import compute as saliency
from xplain_cli.methods.saliency.options import SaliencyOptions
from xplain_cli.models.networks.array_model import build_array_model
from xplain_cli.models.networks.network import Network

ROOT = Path(__file__).parents[2]
STEPS = 50


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.relu = nn.ReLU(inplace=True)
        first, second = (
            make_conv_block(inputs, outputs, 3, stride),
            make_conv_block(outputs, outputs, 3, 1),
        )
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.skip = nn.Sequential(*(make_conv_block(inputs, outputs, 1, 2) if stride > 1 else ()))

    def forward(self, x):
        return self.relu(self.body(x) + self.skip(x))


def make_conv_block(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def make_resnet18():
    """Untrained: the weights do not change the time."""
    torch.manual_seed(0)
    layers = [*make_conv_block(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]:
        layers += [Residual(inputs, outputs, outputs // inputs), Residual(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)).eval()


def save_photographs(directory, count):
    photos = load_sample_images().images
    for k in range(count):
        Image.fromarray(photos[k % 2][k : k + 256, 3 * k : 3 * k + 256]).save(
            f"{directory}/{k}.jpg"
        )
    return Path(directory)


def measure_best_time(job):
    """The best of a few runs, as one run of a short job is mostly noise."""
    runs = [measure_cpu_seconds(job)]
    while len(runs) < 5 and sum(seconds for _, seconds in runs) < 1:
        runs.append(measure_cpu_seconds(job))
    return min(runs, key=lambda run: run[1])


class Job:
    def __init__(self, name, module, directory, images):
        self.name, self.module = name, module.requires_grad_(False)
        self.files = read_images(directory, images, CommonOptions(), "channels-first")
        self.arrays = self.files.rows.read()

    def make_batch(self, count):
        """The directory's images, repeated if need be."""
        rows = self.files.rows
        indices = np.resize(np.random.default_rng(0).permutation(len(rows)), count)
        # Without `read_item`, the items are used as they are: decoding is not compared.
        loaded = ArrayDataset(
            self.arrays[indices], rows.ids[indices], rows.labels[indices], rows.preprocessing
        )
        return replace(self.files, rows=loaded)

    def run_xplain(self, method, options, count):
        data = self.make_batch(count)
        options = replace(options, faithfulness="0")
        network = Network(self.module, torch.device("cpu"), "logits")
        result = method.compute(
            build_array_model(network, data.rows, CommonOptions()), data, options
        )
        return list(iter_entries(result))

    def run_captum(self, explain_batch, count, size):
        rows, maps = self.make_batch(count).rows, []
        for start in range(0, count, size):
            x = torch.tensor(rows.read(slice(start, start + size))).permute(0, 3, 1, 2).contiguous()
            maps.append(explain_batch(x).detach().permute(0, 2, 3, 1).numpy())
        return np.concatenate(maps)

    def bind_predicted_class(self, attribute, **settings):
        def explain_batch(x):
            with torch.no_grad():
                target = self.module(x).argmax(1)
            return attribute(x, target=target, **settings)

        return explain_batch

    def compare_with_captum(self, options, count, peer, candidates, target, tolerance, fraction=1):
        """The peer is the fastest candidate, each a way to explain and a number of images.

        It is timed on this `fraction` of the images, and scaled.
        """
        peer_count = round(fraction * count)
        entries, xplain_seconds = measure_best_time(
            partial(self.run_xplain, saliency, options, count)
        )
        runs = [
            measure_best_time(partial(self.run_captum, call, peer_count, size))
            for call, size in candidates
        ]
        maps, peer_seconds = min(runs, key=lambda run: run[1])
        actual = np.broadcast_to([entry.values for entry in entries[:peer_count]], maps.shape)
        peer_seconds *= count / peer_count
        if options.method == "smoothgrad":  # the noise differs
            actual, maps = actual.mean(axis=0, keepdims=True), maps.mean(axis=0, keepdims=True)
        error = compute_relative_error(actual.reshape(len(maps), -1), maps.reshape(len(maps), -1))
        job = f"Saliency, {options.method}: {self.name}, {count:,} images"
        return Comparison(
            job, xplain_seconds, peer, peer_seconds, target, f"error {error:.1e}", error < tolerance
        )

    def compare_gradient(self, count, sizes):
        # The gradient of the largest output spares Captum a pass to find the class.
        call = partial(attr.Saliency(lambda x: self.module(x).amax(1)).attribute, abs=False)
        options, candidates = SaliencyOptions(method="gradient"), [(call, n) for n in sizes]
        return self.compare_with_captum(options, count, "Captum, best batch", candidates, 1, 0.01)

    def compare_smoothgrad(self, count, sizes):
        tunnel = attr.NoiseTunnel(attr.Saliency(self.module)).attribute
        call = self.bind_predicted_class(tunnel, nt_samples=STEPS, stdevs=0.15, abs=False)
        options, candidates = SaliencyOptions(method="smoothgrad"), [(call, n) for n in sizes]
        return self.compare_with_captum(options, count, "Captum, best batch", candidates, 1, 0.1)

    def compare_integrated(self, count, sizes):
        method = attr.IntegratedGradients(self.module).attribute
        call = partial(self.bind_predicted_class, method, n_steps=STEPS)
        candidates = [(call(internal_batch_size=n), -(-n // STEPS)) for n in sizes]
        options = SaliencyOptions(method="integrated", steps=STEPS)
        return self.compare_with_captum(options, count, "Captum, best batch", candidates, 1, 0.01)

    def compare_occlusion(self, count, window, fraction=1):
        channels = self.make_batch(1).rows.shape[-1]
        call = self.bind_predicted_class(
            attr.Occlusion(self.module).attribute,
            sliding_window_shapes=(channels, window, window),
            strides=(channels, window // 2, window // 2),
        )
        options = SaliencyOptions(method="occlusion", window=window)
        return self.compare_with_captum(options, count, "Captum", [(call, 1)], 2, 0.01, fraction)

    def compare_lime(self, count, long_run=None):
        """The default superpixels differ, so the answers are compared in runs on xplain's.

        With the samples of a `long_run`, xplain must be as near to it as lime's default is.
        """
        entries, xplain_seconds = measure_cpu_seconds(
            partial(self.run_xplain, lime, ImageLimeOptions(), count)
        )
        rows = self.make_batch(count).rows
        preprocessing = rows.preprocessing

        def predict(pixels):
            x = torch.tensor(preprocessing.to_inputs(pixels[..., : preprocessing.shape[-1]]))
            with torch.no_grad():
                return self.module(x.permute(0, 3, 1, 2).contiguous()).softmax(1).numpy()

        def explain_image(row, **settings):
            image = preprocessing.to_pixels(rows.read([row])[0]).squeeze()
            with contextlib.redirect_stderr(io.StringIO()):
                explainer = LimeImageExplainer(random_state=0)
                return explainer.explain_instance(image, predict, top_labels=1, **settings)

        _, peer_seconds = measure_cpu_seconds(lambda: [explain_image(row) for row in range(count)])
        segments, fill_color = (
            entries[0].extra_fields["segments"],
            preprocessing.to_pixels(np.zeros(preprocessing.shape[-1])),
        )

        def extract_weights(**settings):
            explanation = explain_image(
                0, segmentation_fn=lambda _: segments, hide_color=fill_color, **settings
            )
            return np.array(
                [w for _, w in sorted(explanation.local_exp[explanation.top_labels[0]])]
            )[segments]

        actual, peer_weights = entries[0].values.ravel(), extract_weights().ravel()
        correlation = np.corrcoef(actual, peer_weights)[0, 1]
        agreement = f"correlation {correlation:.3f}", correlation > 0.9
        if long_run:
            expected = extract_weights(num_samples=long_run, batch_size=100).ravel()
            xplain_error, peer_error = (
                compute_relative_error(actual, expected),
                compute_relative_error(peer_weights, expected),
            )
            agreement = (
                f"error {xplain_error:.0%}, lime's {peer_error:.0%}",
                xplain_error <= peer_error,
            )
        job = f"Image LIME: {self.name}, {count} image{'s' * (count > 1)}"
        return Comparison(job, xplain_seconds, "lime", peer_seconds, 2, *agreement)


def compare_with_peers():
    torch.set_num_threads(1)
    digits = Job(
        "digit CNN",
        torch.load(ROOT / "sample_models" / "digits.pt", weights_only=False),
        ROOT / "sample_data" / "digits",
        ImageOptions(preprocess="plain", channels="grey"),
    )
    digits.compare_gradient(4, [4]), digits.compare_lime(1)  # first calls import and initialize
    yield digits.compare_gradient(10_000, [100, 250, 1000])
    yield digits.compare_smoothgrad(100, [1, 4, 20])
    yield digits.compare_integrated(100, [50, 200, 1000])
    yield digits.compare_occlusion(30, window=4)
    yield digits.compare_lime(10, long_run=20_000)
    with TemporaryDirectory() as directory:
        images = ImageOptions(preprocess="imagenet", size="112")
        resnet = Job("ResNet-18 at 112", make_resnet18(), save_photographs(directory, 40), images)
        yield resnet.compare_gradient(200, [5, 10, 20])
        yield resnet.compare_integrated(4, [10, 25])
        yield resnet.compare_occlusion(12, window=22, fraction=0.25)
        yield resnet.compare_lime(3)
