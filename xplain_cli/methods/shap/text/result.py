"""The result of `shap` on a text column."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.results.tokens import TokenResult, TokenRow


class TextShapRow(TokenRow, kw_only=True):
    base_value: float
    """The prediction without any word. The values of `tokens` add up to the change from it."""
    exact: bool
    """Whether every subset of the words was predicted."""
    precision: float
    """The largest standard error, as a fraction of the largest value."""


class TextShapResult(TokenResult, kw_only=True):
    command: str = "shap"
    exact: bool
    """Whether every row is exact."""
    worst_precision: float
    """The largest `precision` of any row."""
    rows: Sequence[TextShapRow]

    @property
    def method_name(self) -> str:
        return "text_shap"

    @property
    def base_values(self) -> Floats:
        """The base value of each entry of `rows`."""
        return np.array([row.base_value for row in self.rows])

    def to_shap_explanation(self) -> Any:
        """Convert to a `shap.Explanation` for `shap.plots.text`, with the entries of `rows`."""
        import shap

        values, segments = np.empty((2, len(self.rows)), object)
        for index, row in enumerate(self.rows):
            # Each segment is a word with the characters that follow it.
            bounds = [0, *(token.start for token in row.tokens[1:]), len(row.text)]
            segments[index] = np.array([row.text[start:end] for start, end in pairwise(bounds)])
            values[index] = np.array([token.value for token in row.tokens] or [0.0])
        return shap.Explanation(values, base_values=self.base_values, data=tuple(segments))
