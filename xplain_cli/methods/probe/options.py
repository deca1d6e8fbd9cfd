"""Options of `probe`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xplain_cli.options import SeedOptions, define_option


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(SeedOptions):
    layer: Sequence[str] = define_option(
        (), "Layers to probe. Default: every one that computes, or a deep network's blocks.", "A,B"
    )
    folds: int = define_option(5, "Folds of the cross-validation.", "N", min=2, max=100)
    points: int = define_option(1000, "Maximum number of inputs.", "N", min=10, max=1_000_000)
    width: int = define_option(
        1024, "Maximum features per probe; wider layers are pooled.", "N", min=2, max=100_000
    )


@dataclass(frozen=True, kw_only=True)
class TextProbeOptions(ProbeOptions):
    labels_per: Literal["text", "word"] | None = define_option(
        None,
        "Text: whether --target has one label, or one per word with spaces between them. Default: "
        "per word if their counts match.",
    )
