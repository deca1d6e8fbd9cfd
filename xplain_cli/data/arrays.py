"""The in-memory inputs of array models: lazily decoded images, or the rows of a numeric table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import MIN_DEFAULT_BACKGROUND_ROWS, BaseDataset, BaseExplanationData
from xplain_cli.data.images import Preprocessing
from xplain_cli.exceptions import InputError, format_list

IMAGE_COMMANDS = "saliency, shap, lime, layers, probe, maximize, diff, check or report"


@dataclass(frozen=True)
class ArrayDataset(BaseDataset):
    """Model inputs of one `shape`, with their ids and labels."""

    _ROW_FIELDS = ("items", "ids", "labels", "weights")

    items: NDArray[Any]
    """Rows of numbers, shape (rows, columns), or the images' sources, shape (rows,)."""
    ids: NDArray[Any]
    labels: NDArray[Any]
    """True labels as text; None where there is none."""
    preprocessing: Preprocessing | None = None
    columns: Sequence[str] = ()
    weights: Floats | None = None
    """The --weight column of a table."""
    parse_labels: Callable[[NDArray[Any]], Floats] | None = field(default=None, compare=False)
    """Converts `labels` to numbers, by the number format of the table that holds them."""
    read_item: Callable[[Any], Floats] | None = field(default=None, compare=False)
    """Decodes and preprocesses one image source. None for a table."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.preprocessing.shape if self.preprocessing else (len(self.columns),)

    @property
    def paths(self) -> list[str]:
        """The image files among the items."""
        return [item for item in self.items if isinstance(item, str)] if self.read_item else []

    @property
    def item_noun(self) -> str:
        return "image" if self.preprocessing else "row"

    @property
    def feature_names(self) -> list[str]:
        if self.preprocessing is None:
            return list(self.columns)
        colors = ["red", "green", "blue"]
        return {"rgb": colors, "bgr": colors[::-1]}.get(self.preprocessing.channels, ["grey"])

    def read(self, rows: Ints | slice = slice(None)) -> Floats:
        """Return the model inputs of `rows`, shape (rows, *shape)."""
        if self.read_item is None:
            return self.items[rows]
        return np.stack([self.read_item(item) for item in self.items[rows]])

    def read_numeric_labels(self) -> Floats:
        """Parse the labels as regression targets, shape (rows,)."""
        if self.parse_labels:
            return self.parse_labels(self.labels)
        try:
            return np.array(self.labels.tolist(), dtype=float)
        except ValueError as error:
            raise InputError(
                f"A regressor's loss needs numbers as labels ({error}). If the model is a "
                "classifier, pass --outputs logits."
            ) from error

    def sample_rows(self, max_count: int, seed: int) -> ArrayDataset:
        """Sample at most `max_count` rows without replacement, keeping their order."""
        indices = np.random.default_rng(seed).permutation(len(self))[:max_count]
        return self.select_rows(np.sort(indices))


@dataclass(frozen=True)
class ArrayExplanationData(BaseExplanationData[ArrayDataset]):
    """The input of a method on images or on a network's table. Images have no `groups`."""

    sha256: dict[str, str] = field(default_factory=dict)
    """The digests of `data` and, if it is explicit, of `background`."""

    @property
    def has_background(self) -> bool:
        """Whether --background is given, or DATA is large enough to be its own background."""
        return self.has_explicit_background or len(self.background) >= MIN_DEFAULT_BACKGROUND_ROWS

    def validate_default_background(self, purpose: str) -> None:
        """Raise if a table is its own background, and is too small or has only equal rows."""
        if not self.has_explicit_background:
            self.validate_background(2, purpose)

    def _read_background(self) -> Floats:
        return self.background.drop_zero_weight_rows().read()


def format_text_columns_error(names: Sequence[Any]) -> str:
    """Return the error message for the text columns `names` in a network's table."""
    return (
        f"A network takes only numbers, and these columns hold text: {format_list(names)}. Name a "
        "label with --target and an id with --id, and encode the rest as in training. For a "
        "table of image paths, give --preprocess to a command that takes images: "
        f"{IMAGE_COMMANDS}."
    )
