"""Fixtures for saved networks and a directory of images."""

from itertools import count

import pytest
import torch

from tests.helpers.images import make_noise_images, save_images


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


@pytest.fixture
def save_network(tmp_path):
    counter = count()

    def save_object(value, **settings):
        path = tmp_path / f"network{next(counter)}.pt"
        torch.save(value, path, **settings)
        return path

    return save_object


@pytest.fixture
def image_directory(tmp_path):
    return save_images(tmp_path / "images", make_noise_images(3, 8, 8, 3), [0, 1, 2])


@pytest.fixture
def image_tensor():
    """The images of `image_directory`, as a network takes them."""
    return (
        torch.tensor(make_noise_images(3, 8, 8, 3) / 255).float().permute(0, 3, 1, 2).contiguous()
    )
