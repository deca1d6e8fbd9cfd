"""Building a `Network` from a model repository, or from transformers objects in memory."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xplain_cli.exceptions import InputError, translate_exceptions
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.io.models.pretrained.parts import PretrainedParts
from xplain_cli.io.models.pretrained.repository import (
    Repository,
    is_pretrained_path,
)
from xplain_cli.models.options import ModelOptions

if TYPE_CHECKING:
    from xplain_cli.models.networks.network import Network


def load_pretrained_network(repository: Repository, options: ModelOptions) -> Network:
    """Load `repository` with the library that wrote its config.json."""
    config = repository.read_json()
    is_timm = "architecture" in config and "architectures" not in config
    if not (is_timm or "model_type" in config):
        raise InputError(
            f"{repository.name} has no config.json of transformers or timm. Give a directory from "
            "save_pretrained or timm's save_for_hf, or the model file itself."
        )
    library = "timm" if is_timm else "transformers"
    check_extra_installed(f"Opening {repository.name}", library, library, "torch")
    import torch

    with (
        torch.inference_mode(False),  # tensors created in inference mode cannot be differentiated
        torch.random.fork_rng(devices=[]),  # initializing layers consumes random numbers
        repository.restrict_network(),
        translate_exceptions(
            f"{repository.name} does not open with {library}",
            f"Check that its files are complete, and that {library} is recent enough for it.",
        ),
    ):
        parts = _load_parts(repository, library, options.trust)
    return build_pretrained_network(parts, Path(repository.name), options)


def is_pretrained_source(source: Any) -> bool:
    """Whether `source`, a path or an in-memory object, brings its own preprocessing."""
    if isinstance(source, Path):
        return is_pretrained_path(source)
    return find_pretrained_parts(source) is not None


def find_pretrained_parts(source: Any) -> PretrainedParts | None:
    """Unpack a transformers pipeline or a (model, tokenizer or image processor) tuple, or None."""
    transformers = sys.modules.get("transformers")  # no such object exists before the import
    if transformers is None:
        return None
    if isinstance(source, tuple) and len(source) == 2:
        module, processor = source
    else:
        module = getattr(source, "model", None)
        processor = getattr(source, "image_processor", None) or getattr(source, "tokenizer", None)
    if processor is None or not isinstance(module, transformers.PreTrainedModel):
        return None
    from xplain_cli.io.models.pretrained.transformers_models import describe_transformers_model

    return describe_transformers_model(module, processor)


def build_pretrained_network(parts: PretrainedParts, path: Path, options: ModelOptions) -> Network:
    """Build a Network that leaves `parts.module` unchanged. --outputs and --classes override."""
    from xplain_cli.io.models.torch.modules import wrap_network
    from xplain_cli.models.networks.output_spec import make_unique_labels

    if parts.is_multi_label and options.outputs == "logits":
        raise InputError(
            "--outputs logits would apply a softmax, and the model's problem_type is "
            "multi_label_classification, so its labels are independent. Leave the option out, or "
            "correct problem_type in config.json."
        )
    network = wrap_network(parts.module, path, options)
    return replace(
        network,
        declared_outputs=parts.outputs if options.outputs == "auto" else options.outputs,
        classes=network.classes or make_unique_labels(parts.labels),
        has_head=parts.has_head,
        is_multi_label=parts.is_multi_label,
        image_processor=parts.image_processor,
        tokenizer=parts.tokenizer,
    )


def _load_parts(repository: Repository, library: str, trust: bool) -> PretrainedParts:
    if library == "timm":
        from xplain_cli.io.models.pretrained.timm_models import load_timm_model

        return load_timm_model(repository)
    from xplain_cli.io.models.pretrained.transformers_models import load_transformers_model

    return load_transformers_model(repository, trust)
