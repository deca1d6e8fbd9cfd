"""The result of `lime` on a text column."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import field

from xplain_cli.data.columns import Floats
from xplain_cli.results.result import Result, Row, sort_weights, stack_attributions
from xplain_cli.results.tokens import WordSummary


class TextLimeRow(Row, kw_only=True):
    prediction: float
    local_prediction: float
    intercept: float
    r2: float
    weights: dict[str, float]
    """The strongest words, largest first. The fit has all of them."""
    read_range: tuple[int, int] | None = None
    """If the model truncates the text, the start and end index of the characters that it reads."""

    def restore_order(self) -> None:
        self.weights = sort_weights(self.weights)


class TextLimeResult(Result, kw_only=True):
    command: str = "lime"
    text: str
    """The column whose words are weighed."""
    samples: int
    median_r2: float
    includes_symbols: bool = False
    """Whether punctuation and emoji are words too, as they are for a transformer."""
    summary: WordSummary = field(default_factory=WordSummary)
    rows: Sequence[TextLimeRow]

    @property
    def method_name(self) -> str:
        return "text_lime"

    @cached_property
    def words(self) -> list[str]:
        """The words that have a weight in any row, sorted."""
        return sorted({word for row in self.rows for word in row.weights})

    @cached_property
    def values(self) -> Floats:
        """The weights: rows × `words`, × classes if each row has several. Omitted ones are 0."""
        return stack_attributions(self.rows, "weights", self.words)
