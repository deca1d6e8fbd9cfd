"""What the loader of each library returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xplain_cli.data.images import ImageProcessor


@dataclass(frozen=True)
class PretrainedParts:
    """A module, and what its files say about its inputs and outputs. See `Network`."""

    module: Any
    labels: Sequence[str] = ()
    outputs: str = "logits"
    """The value of --outputs that applies unless the option is given."""
    has_head: bool = True
    is_multi_label: bool = False
    image_processor: ImageProcessor | None = None
    tokenizer: Any = None
