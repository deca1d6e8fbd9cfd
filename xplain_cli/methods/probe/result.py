"""Result types of `probe`."""

from typing import ClassVar, Literal

from msgspec import Struct

from xplain_cli.data.images import Preprocessing
from xplain_cli.results.result import Result


class Probe(Struct):
    layer: str | None
    """Null for the raw input."""
    depth: int
    features: int
    """The probe's number of input features."""
    pooled: bool
    accuracy: float
    """Balanced accuracy (mean recall over the labels) on held-out inputs."""
    std: float
    """The standard deviation of the accuracy across folds."""
    control: float
    """The same accuracy with the labels shuffled: the mean over the result's `shuffles`."""
    reconstruction_r2: float | None
    """Fraction of the input's variance that a ridge regression recovers on held-out inputs."""
    max_control: float | None = None
    """The highest accuracy of a single shuffle."""


class ProbeResult(Result, kw_only=True):
    main_table: ClassVar[str] = "probes"

    command: str = "probe"
    preprocessing: Preprocessing | None
    labels_from: Literal["data", "decisions"]
    labels_per: Literal["text", "word"] | None = None
    """On text, what has a label and counts among `inputs`."""
    labels: list[str]
    inputs: int
    folds: int
    shuffles: int = 1
    chance: float
    probes: list[Probe]
