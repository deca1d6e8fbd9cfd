"""Train the sample networks: `python sample_models/train_digits.py [DIRECTORY]`.

Needs torch, scikit-learn and Pillow. Writes digits.pt, generator.pt and a directory of held-out
images. sample_data/README.md credits the data.
"""

import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
SIDE, LATENT, HELD_OUT_PER_DIGIT = 16, 8, 10


def build_classifier():
    """Takes 1 × 16 × 16 grey pixels from 0 to 1, and gives a logit for each digit."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 8, 3, padding=1),
            relu1=nn.ReLU(),
            pool1=nn.MaxPool2d(2),
            conv2=nn.Conv2d(8, 16, 3, padding=1),
            relu2=nn.ReLU(),
            pool2=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            dense=nn.Linear(16 * 4 * 4, 32),
            relu3=nn.ReLU(),
            dropout=nn.Dropout(0.2),
            logits=nn.Linear(32, 10),
        )
    )


def build_generator():
    """Turns 8 normal numbers into such an image: the decoder of a variational autoencoder."""
    return nn.Sequential(
        nn.Linear(LATENT, 48),
        nn.ELU(),
        nn.Linear(48, SIDE * SIDE),
        nn.Sigmoid(),
        nn.Unflatten(1, (1, SIDE, SIDE)),
    )


def fit_modules(modules, compute_loss, count, epochs):
    optimizer = torch.optim.AdamW(nn.ModuleList(modules).parameters(), 4e-3)
    for _ in range(epochs):
        for rows in torch.randperm(count).split(64):
            optimizer.zero_grad()
            compute_loss(rows).backward()
            optimizer.step()


def train_classifier(images, labels):
    network = build_classifier()

    def compute_loss(rows):
        # Noise teaches the network to ignore the corners, which are blank in every image.
        noisy = images[rows] + 0.15 * torch.randn_like(images[rows])
        return nn.functional.cross_entropy(network(noisy), labels[rows])

    fit_modules([network], compute_loss, len(images), epochs=25)
    return network.eval()


def train_generator(images):
    decoder = build_generator()
    encoder = nn.Sequential(
        nn.Flatten(), nn.Linear(SIDE * SIDE, 64), nn.ELU(), nn.Linear(64, 2 * LATENT)
    )

    def compute_loss(rows):
        mean, log_variance = encoder(images[rows]).chunk(2, dim=1)
        reconstructed = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        return 4 * ((reconstructed - images[rows]) ** 2).sum() + divergence

    fit_modules([encoder, decoder], compute_loss, len(images), epochs=80)
    return decoder.eval()


def main(model_directory, image_directory):
    torch.manual_seed(0)
    digits = load_digits()
    small = (digits.images * 255 / 16).round().astype(np.uint8)
    files = [Image.fromarray(d).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for d in small]
    held_out = [
        row for d in range(10) for row in np.flatnonzero(digits.target == d)[:HELD_OUT_PER_DIGIT]
    ]
    for row in held_out:
        (image_directory / str(digits.target[row])).mkdir(parents=True, exist_ok=True)
        files[row].save(image_directory / str(digits.target[row]) / f"{row:03}.png")
    images = torch.tensor(np.stack(files)[:, None] / 255, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    training = np.setdiff1d(np.arange(len(images)), held_out)
    network = train_classifier(images[training], labels[training])
    is_correct = network(images[held_out]).argmax(1) == labels[held_out]
    print(f"Held-out accuracy: {is_correct.float().mean():.0%}")
    torch.save(network, model_directory / "digits.pt")
    torch.save(train_generator(images[training]), model_directory / "generator.pt")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]), Path(sys.argv[1], "digits"))
    else:
        main(HERE, HERE.parent / "sample_data" / "digits")
