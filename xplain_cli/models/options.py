"""Options that control how a model is loaded and how it decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xplain_cli.options import Options, define_option


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    threshold: float | None = define_option(
        None,
        "Decision threshold of a binary model. Default: the decision of its predict method.",
        "P",
        min=0,
        max=1,
    )
    code: Path | None = define_option(
        None, "Python file that defines classes the model uses. Its definitions are run.", "FILE"
    )
    trust: bool = define_option(False, "Load a pickle regardless of the code it refers to.")
    trust_package: Sequence[str] = define_option(
        (), "Admit the classes and functions that this package defines. Repeatable.", "NAME"
    )
    factory: str | None = define_option(
        None, "Function in the --code file that builds the network for a state dict.", "NAME"
    )
    device: str = define_option("cpu", "PyTorch device, such as cuda.", "NAME")
    outputs: Literal["auto", "logits", "probabilities", "log-probabilities", "values"] = (
        define_option(
            "auto",
            "Output type of a network. auto: probabilities are detected; other outputs are "
            "explained as they are.",
        )
    )
    classes: str | None = define_option(
        None, "Names of a network's outputs, in order, or a file with one per line.", "A,B"
    )
    max_tokens: int | None = define_option(
        None,
        "Truncate each text to this many tokens, as in training. Default: the model's limit.",
        "N",
        min=8,
        max=1_000_000,
    )
    bundle: str | None = define_option(
        None, "In a saved dict, the keys of the steps to apply and then of the model.", "A,B"
    )
    threshold_key: str | None = define_option(
        None, "In a saved dict or tuple, the key of the decision threshold, or 'none'.", "KEY"
    )
