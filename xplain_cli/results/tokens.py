"""What the explanations of text share: tokens with values, and the words that matter in a file."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType, field

from xplain_cli.data.columns import Floats, Label
from xplain_cli.data.words import TokenizedText, assign_tokens_to_words
from xplain_cli.results.result import ChunkedRows, Result, Row, sort_weights
from xplain_cli.results.summary import Summary, format_amount, format_count

_MAX_RESULT_WORD_COUNT = 100
_MAX_TABLE_LENGTH = 10
_MAX_WORDS_PER_ROW = 3


class Token(Struct, gc=False):
    """A word or a transformer's token, with its attribution."""

    text: str
    value: float
    start: int
    end: int
    """It covers the characters of the row's text from `start` up to `end`. A special token, such
    as [CLS], covers none."""
    standard_error: float | UnsetType = UNSET
    """Present where `value` is estimated."""


class TokenRow(Row, kw_only=True):
    prediction: float
    text: str
    read_range: tuple[int, int] | None = None
    """If the model truncates `text`, the start and end index of the characters that it reads."""
    tokens: list[Token]


class WordEffect(Struct, kw_only=True):
    """One word's attribution over the explained texts. A text's occurrences are summed."""

    word: str
    """In lower case."""
    class_: Label | None = field(default=None, name="class")
    count: int
    """The number of texts that contain the word, among those explained for `class`."""
    mean: float
    mean_abs: float
    """This field and `mean` are over the texts that contain the word."""
    rms: float
    """The root mean square over all texts, with 0 for those without the word."""


class WordSummary(Struct):
    words: list[WordEffect] = []
    """The 100 words with the largest `rms`, which grows with both their effect and their count."""


class TokenResult(Result, kw_only=True):
    """The base of the results that give every word or token of each text a value."""

    text: str
    """The column whose words are explained."""
    summary: WordSummary
    rows: Sequence[TokenRow]

    @cached_property
    def values(self) -> Floats:
        """Entries of `rows` × tokens. Shorter texts are padded with 0."""
        values = np.zeros((len(self.rows), max(len(row.tokens) for row in self.rows)))
        for row_values, row in zip(values, self.rows, strict=True):
            row_values[: len(row.tokens)] = [token.value for token in row.tokens]
        return values


class ExplainedText(NamedTuple):
    """A result entry, with what the summary needs from it."""

    row_index: int
    entry: Any
    word_values: dict[str, float]


def sum_by_word(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Sum the values of equal words, ignoring case."""
    totals: dict[str, float] = defaultdict(float)
    for word, value in pairs:
        totals[word.lower()] += value
    return dict(totals)


def make_word_tokens(text: TokenizedText, values: Iterable[float]) -> list[Token]:
    """Pair each word of `text` with one of `values`."""
    return [
        Token(word, value, *span)
        for word, value, span in zip(text.words, values, text.spans, strict=True)
    ]


def merge_subword_tokens(row: TokenRow, are_norms: bool) -> list[Token]:
    """Combine a transformer's tokens into words: by their sum, or their norm if `are_norms`."""
    spans = np.array([(token.start, token.end) for token in row.tokens])
    text = TokenizedText(row.text, includes_symbols=True, window=row.read_range)
    word_indices = assign_tokens_to_words(spans, text.spans)
    terms = np.array([token.value for token in row.tokens]) ** (2 if are_norms else 1)
    totals = np.bincount(word_indices + 1, terms, len(text.spans) + 1)[1:]
    return make_word_tokens(text, (np.sqrt(totals) if are_norms else totals).tolist())


def to_chunked_rows(chunks: Sequence[list[ExplainedText]]) -> ChunkedRows[Any]:
    """Return the entries of `chunks`, which stay where they are stored."""
    return ChunkedRows(chunks, _list_entries, sum(map(len, chunks)))


def summarize_words(
    chunks: Iterable[list[ExplainedText]], row_count: int, weights: Floats | None
) -> WordSummary:
    """Aggregate the word values in one pass. Memory grows only with the vocabulary."""
    sums: dict[tuple[Any, str], list[float]] = defaultdict(lambda: [0.0] * 5)
    for row_index, entry, word_values in (item for chunk in chunks for item in chunk):
        weight = 1.0 if weights is None else float(weights[row_index])
        for word, value in word_values.items() if weight else ():
            totals = sums[entry.class_, word]
            totals[0] += 1
            totals[1] += weight
            totals[2] += weight * value
            totals[3] += weight * abs(value)
            totals[4] += weight * value * value
    total_weight = row_count if weights is None else float(weights.sum())
    largest = heapq.nlargest(_MAX_RESULT_WORD_COUNT, sums.items(), key=lambda item: item[1][-1])
    return WordSummary(
        [
            WordEffect(
                word=word,
                class_=class_,
                count=int(count),
                mean=total / weight,
                mean_abs=total_abs / weight,
                rms=math.sqrt(total_squares / total_weight),
            )
            for (class_, word), (count, weight, total, total_abs, total_squares) in largest
        ]
    )


def build_text_summary(
    result: Any,
    method_name: str,
    get_word_values: Callable[[Any], dict[str, float]],
    notes: Sequence[str],
    signed: bool = True,
) -> Summary:
    """Tabulate each row's strongest words or, for many rows, the words that matter in the file."""
    rows, summary = result.rows, result.summary
    title = (
        f"{method_name} on the words of {result.text}: {result.explains.format_quantity()}, "
        f"{format_count(len(rows), 'explanation')}"
    )
    format_value = partial(format_amount, signed=signed)
    if len(rows) > _MAX_TABLE_LENGTH and summary.words:
        table = [
            (item.word, _format_class(item.class_), f"{item.count:,}", format_value(item.mean))
            for item in summary.words[:_MAX_TABLE_LENGTH]
        ]
        return Summary(title, ("Word", "Class", "Texts", "Mean value"), table, notes)

    def format_row(row: Any) -> tuple[str, str, str, str]:
        strongest = islice(sort_weights(get_word_values(row)).items(), _MAX_WORDS_PER_ROW)
        words = ", ".join(f"{word} {format_value(value)}" for word, value in strongest)
        return str(row.id), _format_class(row.class_), format_amount(row.prediction), words

    table = list(map(format_row, islice(rows, _MAX_TABLE_LENGTH)))
    return Summary(title, ("Row", "Class", "Prediction", "Strongest words"), table, notes)


def _list_entries(chunk: list[ExplainedText]) -> list[Any]:
    return [item.entry for item in chunk]


def _format_class(class_: Label | None) -> str:
    return "" if class_ is None else str(class_)
