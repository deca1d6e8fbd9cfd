"""Image directories and a framework-free image model for the tests."""

import numpy as np
from PIL import Image

PLAIN_PREPROCESSING = ("--preprocess", "plain")


def save_images(directory, pixels, labels=None):
    """Save 8-bit images under names that sort in their order within a label."""
    for k, image in enumerate(pixels):
        label_directory = directory / ("" if labels is None else str(labels[k]))
        label_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(label_directory / f"{k:04}.png")
    return directory


def make_noise_images(count, *shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), dtype=np.uint8)


def load_maps(xplain, result):
    maps = np.load(xplain.out / result["maps"]["file"])
    assert list(maps.shape) == result["maps"]["shape"]
    return maps


class WeightedSum:
    def __init__(self, weights):
        self.weights = weights

    def predict(self, images):
        return (images * self.weights).sum(axis=(1, 2, 3))
