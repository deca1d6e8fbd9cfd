"""Small networks for the tests. The file also serves as --code."""

import torch
from torch import nn
from torch.nn import functional

CODE = ("--code", __file__)


class Residual(nn.Module):
    """Has a shared ReLU, in-place operations and functional layers."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.second, self.relu = nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(inplace=True)
        self.drop, self.last = nn.Dropout(), nn.Linear(4 * 4 * 4, 3)
        self.norm.running_mean.normal_(0, 0.2)

    def forward(self, x):
        x = self.relu(self.norm(self.first(x)))
        y = self.second(x)
        y += x
        y = functional.max_pool2d(self.relu(y), 2)
        return self.last(self.drop(torch.tanh(y.flatten(1))))


class Viewing(nn.Module):
    """Its convolution's output is used twice, and it rejects the channels-last format."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2)
        self.norm.running_var.fill_(4)
        self.last = nn.Linear(2 * 6 * 6, 3)

    def forward(self, x):
        y = self.conv(x)
        return {"logits": self.last((self.norm(y) + y).view(len(x), -1)), "other": y}


class AlwaysDropping(nn.Linear):
    def forward(self, x):
        return super().forward(functional.dropout(x))


def make_linear_layer():
    layer = nn.Linear(3, 1)
    nn.init.ones_(layer.weight)
    return layer


def make_dense_layer(weights):
    layer = nn.Linear(len(weights[0]), len(weights), bias=False)
    layer.weight.data = torch.tensor(weights).float()
    return layer


def make_linear_network(output_count=3, *final_layers):
    """A linear model of 8 × 8 RGB images, with the same weights on every call."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(192, output_count), *final_layers)
