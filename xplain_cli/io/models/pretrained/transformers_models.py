"""Loading a transformers model with its labels, and its image processor or tokenizer."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
import transformers
from PIL import Image

from xplain_cli.data.columns import Floats
from xplain_cli.data.images import ImageProcessor
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.io.models.pretrained.parts import PretrainedParts
from xplain_cli.io.models.pretrained.repository import Repository
from xplain_cli.io.models.torch.transformers_weights import suppress_transformers_output

_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json")
_MIN_VOCABULARY_SIZE = 2
_MULTI_LABEL = "multi_label_classification"
_AUTO_CLASSES = {
    "ForImageClassification": "AutoModelForImageClassification",
    "ForSequenceClassification": "AutoModelForSequenceClassification",
}
"""By a part of the architecture's name. Any other architecture is loaded as an encoder."""


def load_transformers_model(repository: Repository, trust: bool) -> PretrainedParts:
    """Load from local files only. The repository's own code runs only with `trust`."""
    config = repository.read_json()
    if not trust:
        _reject_custom_code(repository)
    architecture = "".join((config.get("architectures") or [""])[:1])
    auto_class = next((v for k, v in _AUTO_CLASSES.items() if k in architecture), "AutoModel")
    settings: dict[str, Any] = {"local_files_only": True, "trust_remote_code": trust}
    with suppress_transformers_output():
        module, report = getattr(transformers, auto_class).from_pretrained(
            repository.directory, dtype=torch.float32, output_loading_info=True, **settings
        )
        missing = sorted(report["missing_keys"])
        if auto_class == "AutoModel" and any(key.startswith("pooler.") for key in missing):
            module.pooler = None  # encoders are often saved without it, and then skip it
            missing = [key for key in missing if not key.startswith("pooler.")]
        if missing:
            raise InputError(
                f"{repository.name} has no weights for {format_list(missing, 4)}, which would be "
                "random. Give a model that was saved after training."
            )
        processor = None
        if module.main_input_name == "pixel_values":
            if _has_any_file(repository, _PROCESSOR_FILES):
                check_extra_installed(f"Opening {repository.name}", "transformers", "torchvision")
                processor = transformers.AutoImageProcessor.from_pretrained(
                    repository.directory, **settings
                )
        elif module.main_input_name == "input_ids":
            processor = _load_tokenizer(repository, settings)
    return describe_transformers_model(module, processor)


def describe_transformers_model(module: Any, processor: Any) -> PretrainedParts:
    """Read the labels and output type of `module`; `processor` prepares its images or texts."""
    config = module.config
    has_head = any(part in cls.__name__ for cls in type(module).__mro__ for part in _AUTO_CLASSES)
    labels = [str(config.id2label[index]) for index in range(config.num_labels)]
    is_unnamed = labels == [f"LABEL_{index}" for index in range(len(labels))]
    # The logits of a multi-label model are independent, so a softmax does not apply to them.
    is_single_label = config.problem_type in (None, "single_label_classification")
    is_tokenizer = isinstance(processor, transformers.PreTrainedTokenizerBase)
    return PretrainedParts(
        module,
        labels if has_head and len(labels) > 1 and not is_unnamed else (),
        "logits" if has_head and is_single_label and len(labels) > 1 else "values",
        has_head,
        is_multi_label=has_head and len(labels) > 1 and config.problem_type == _MULTI_LABEL,
        image_processor=None if is_tokenizer or processor is None else _wrap_processor(processor),
        tokenizer=processor if is_tokenizer else None,
    )


def _load_tokenizer(repository: Repository, settings: Mapping[str, Any]) -> Any:
    if _has_any_file(repository, _TOKENIZER_FILES):
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository.directory, **settings)
        # Without its vocabulary file, transformers builds a tokenizer of special tokens only.
        tokens = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
        if len(tokens) >= _MIN_VOCABULARY_SIZE:
            return tokenizer
    raise InputError(
        f"{repository.name} has no tokenizer vocabulary, such as tokenizer.json. Save the "
        "tokenizer into the model's directory with tokenizer.save_pretrained."
    )


def _reject_custom_code(repository: Repository) -> None:
    for file_name in ("config.json", "tokenizer_config.json", *_PROCESSOR_FILES):
        if key := next(_find_code_keys(repository.read_json(file_name)), None):
            raise InputError(
                f"{repository.name} needs code from a model repository ({key} in {file_name}), so "
                "it was not opened. If you trust that code, pass --trust."
            )


def _find_code_keys(config: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys that name classes in the repository, or kernels in another repository."""
    for key, value in config.items():
        # Flash attention falls back to a kernel from the Hub where its package is not installed.
        is_kernel = "_implementation" in key and re.search("/|flash", str(value))
        if is_kernel or (key == "auto_map" and value):
            yield key
        elif isinstance(value, Mapping):
            yield from _find_code_keys(value)


def _has_any_file(repository: Repository, file_names: tuple[str, ...]) -> bool:
    return any((repository.directory / file_name).is_file() for file_name in file_names)


def _wrap_processor(processor: Any) -> ImageProcessor:
    crop, resample = getattr(processor, "crop_pct", None), getattr(processor, "resample", None)
    if getattr(processor, "do_center_crop", False) and (
        shortest_edge := processor.size.get("shortest_edge")
    ):
        crop = processor.crop_size["height"] / shortest_edge
    interpolation = Image.Resampling(resample) if isinstance(resample, int) else resample
    return ImageProcessor(
        partial(_apply_processor, processor),
        crop=crop,
        interpolation=getattr(interpolation, "name", "bilinear").lower(),
    )


def _apply_processor(processor: Any, image: Image.Image) -> Floats:
    pixel_values = processor(images=image, return_tensors="pt")["pixel_values"]
    return pixel_values[0].permute(1, 2, 0).float().numpy()
