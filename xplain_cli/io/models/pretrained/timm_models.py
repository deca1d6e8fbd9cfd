"""Loading a timm model with its labels and evaluation transform."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import timm
from PIL import Image
from timm.data import ImageNetInfo, create_transform, infer_imagenet_subset, resolve_data_config

from xplain_cli.data.columns import Floats
from xplain_cli.data.images import ImageProcessor
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.pretrained.parts import PretrainedParts
from xplain_cli.io.models.pretrained.repository import Repository


def load_timm_model(repository: Repository) -> PretrainedParts:
    """Build the architecture that config.json names, and load its weights."""
    module: Any = timm.create_model(f"local-dir:{repository.directory}", pretrained=True)
    saved_count = module.pretrained_cfg.get("num_classes")
    if module.num_classes not in (0, saved_count):  # timm has discarded the saved classifier
        raise InputError(
            f"{repository.name} has weights for {saved_count} classes, and its config.json builds "
            f"{module.num_classes}, so the classifier would be random. Correct num_classes."
        )
    config = resolve_data_config(model=module)
    is_grayscale = config["input_size"][0] == 1
    processor = ImageProcessor(
        partial(_apply_transform, create_transform(**config), "L" if is_grayscale else "RGB"),
        crop=config["crop_pct"] if config["crop_mode"] == "center" else None,
        interpolation=config["interpolation"],
    )
    has_head = module.num_classes > 0
    return PretrainedParts(
        module,
        _read_labels(module),
        "logits" if module.num_classes > 1 else "auto",
        has_head,
        image_processor=processor,
    )


def _apply_transform(transform: Any, mode: str, image: Image.Image) -> Floats:
    return transform(image.convert(mode)).permute(1, 2, 0).numpy()


def _read_labels(module: Any) -> list[str]:
    """Return the saved labels, or else ImageNet's for a model with as many classes."""
    config = module.pretrained_cfg
    names, descriptions = config.get("label_names"), config.get("label_descriptions")
    if isinstance(names, Mapping):
        names = [names.get(str(index), str(index)) for index in range(module.num_classes)]
    if names:
        return [str((descriptions or {}).get(name, name)) for name in names]
    subset = infer_imagenet_subset(module)
    return list(ImageNetInfo(subset).label_descriptions()) if subset else []
