"""The result of `saliency` on a text column."""

from collections.abc import Sequence
from typing import Literal

from msgspec import UNSET, UnsetType

from xplain_cli.results.tokens import TokenResult, TokenRow


class TextSaliencyRow(TokenRow, kw_only=True):
    base_value: float | UnsetType = UNSET
    """Integrated gradients: the prediction for the baseline."""
    completeness_error: float | UnsetType = UNSET
    """The sum of the values, minus the change from `base_value` to `prediction`."""
    steps: int | UnsetType = UNSET


class TextSaliency(TokenResult, kw_only=True):
    command: str = "saliency"
    method: str
    model_outputs: str
    baseline: Literal["padding", "zero"] | None
    """Integrated gradients: the embedding that replaces each token but the special ones."""
    worst_completeness: float | None
    """The largest completeness error, as a fraction of its row's change or largest value."""
    rows: Sequence[TextSaliencyRow]

    @property
    def method_name(self) -> str:
        return "text_saliency"

    @property
    def is_signed(self) -> bool:
        """False if each value is the norm of a gradient."""
        return self.baseline is not None
