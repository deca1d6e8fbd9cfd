"""Options of `layers`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import SeedOptions, define_option


@dataclass(frozen=True, kw_only=True)
class LayersOptions(SeedOptions):
    layer: Sequence[str] = define_option(
        (),
        "Layers to plot. Default: feature maps of the first layer that has them, and a 2-D map of "
        "the last hidden layer.",
        "A,B",
    )
    projection: Literal["pca", "tsne"] = define_option("pca", "How the 2-D maps are made.")
    clusters: int | None = define_option(
        None,
        "Color by this many k-means clusters. Default: by label, or else 5.",
        "N",
        min=2,
        max=1000,
    )
    points: int = define_option(
        1000, "Maximum number of inputs on a 2-D map.", "N", min=3, max=1_000_000
    )
