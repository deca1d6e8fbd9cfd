"""Options that define how an image file becomes a model's input."""

import re
import sys
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.exceptions import OptionError
from xplain_cli.io.directories import list_files
from xplain_cli.io.tables.parquet_parts import has_parts
from xplain_cli.options import MethodOptions, Options, define_option

_IMAGE_NAME = re.compile(r"\.(png|jpe?g|jfif|jp2|gif|bmp|tiff?|webp|avif|p[bgp]m)$", re.IGNORECASE)


def is_image(name: str) -> bool:
    """Return whether the file name has a supported image extension."""
    return bool(_IMAGE_NAME.search(name))


@dataclass(frozen=True, kw_only=True)
class ImageOptions(Options):
    preprocess: Literal["imagenet", "plain"] | None = define_option(
        None,
        "Set size, channels, scale, mean and std at once; each can still be given. imagenet: the "
        "usual 224 crop. plain: the files' own size, RGB from 0 to 1. Default: a pretrained "
        "model's own preprocessing.",
    )
    size: str | None = define_option(None, "Size that images are resized to.", "HEIGHTxWIDTH")
    crop: float | None = define_option(
        None,
        "Resize the shorter side to --size / SHARE, then crop the center. 0: stretch instead.",
        "SHARE",
        min=0,
        max=1,
    )
    interpolation: Literal["bilinear", "bicubic", "nearest"] | None = define_option(
        None, "How images are resized. Default: bilinear."
    )
    channels: Literal["rgb", "bgr", "grey"] | None = define_option(
        None, "Channels, in the model's order."
    )
    scale: float | None = define_option(None, "Value of full brightness: usually 1 or 255.", "N")
    mean: str | None = define_option(
        None, "Subtracted after scaling: one number, or one per channel.", "M"
    )
    std: str | None = define_option(None, "Final divisor: one number, or one per channel.", "S")
    layout: Literal["channels-first", "channels-last"] | None = define_option(
        None, "Order of the axes. Default: first for PyTorch, last for any other model."
    )
    matte: Literal["white", "black"] | None = define_option(
        None, "Color behind transparent pixels. Default: white."
    )
    paths: str | None = define_option(
        None, "Column of image paths. Default: the one column that holds such paths.", "COLUMN"
    )

    def is_image_data(self, data: object) -> bool:
        """Return whether `data` is an image file, directory or array, or an image option is set."""
        if any(value is not None for value in astuple(self)):
            return True
        if not isinstance(data, Path):
            return getattr(data, "ndim", 0) > 2
        if data.is_dir():
            return any(map(is_image, list_files(data))) and not has_parts(data)
        return is_image(data.name)


Baseline = Literal["zero", "black", "white", "mean", "blur"]
BASELINE_HELP = (
    "Replacement for masked image regions. zero: an input of 0, which is the color of "
    "--mean. mean: the image's own mean color."
)

MapView = Literal["signed", "absolute", "positive"]
_DEFAULT_TESTED_MAP_COUNT = 32


@dataclass(frozen=True, kw_only=True)
class ImageFillOptions(Options):
    """The --baseline of the methods, for the workflows in which that flag names a model."""

    image_baseline: Baseline | None = define_option(None, f"{BASELINE_HELP} Default: zero.")


@dataclass(frozen=True, kw_only=True)
class MapOptions(MethodOptions):
    """The options of every method that makes attribution maps."""

    view: MapView | None = define_option(
        None,
        "Images: the values that the figures show. Default: absolute for gradients, positive for "
        "gradcam and relevance, otherwise signed.",
    )
    faithfulness: str | None = define_option(
        None,
        "Images: test the plotted maps by deletion and insertion, and others up to N maps in "
        "total, at 12 predictions each. 'all' tests every map, and 0 none. Default: "
        f"{_DEFAULT_TESTED_MAP_COUNT}.",
        "N|all",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.faithfulness is not None and not re.fullmatch(r"all|\d{1,9}", self.faithfulness):
            raise OptionError(
                "--faithfulness must be 'all' or an integer from 0 to 999,999,999; got "
                f"{self.faithfulness!r}."
            )

    @property
    def tested_map_count(self) -> int:
        """The number of maps to test, unless more are plotted."""
        if self.faithfulness == "all":
            return sys.maxsize
        return int(self.faithfulness or _DEFAULT_TESTED_MAP_COUNT)
