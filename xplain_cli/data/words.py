"""Splitting a text into words, and removing some of them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, compress, pairwise

import numpy as np

from xplain_cli.data.columns import Bools, Ints

_WORD = re.compile(r"\w+")
# This pattern matches a text's character classes: see `_classify_character`.
_WORD_OR_SYMBOLS = re.compile(r"[wm]+(?:'w[wm]*)*|im*|[s'][sm']*")


@dataclass(frozen=True)
class TokenizedText:
    """A text, and the words that an explanation removes from it."""

    text: str
    includes_symbols: bool = False
    """False: a word is a run of letters and digits, as for a vectorizer. True, for a transformer:
    it may contain apostrophes, and an ideograph or a run of punctuation or emoji is a word too."""
    window: tuple[int, int] | None = None
    """The range of characters that the model reads, if it truncates `text`."""

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The start and end index of each word in `text`."""
        window = self.window or (0, len(self.text))
        if not self.includes_symbols:
            return [match.span() for match in _WORD.finditer(self.text, *window)]
        classes = "".join(map(_classify_character, self.text[: window[1]]))
        return [match.span() for match in _WORD_OR_SYMBOLS.finditer(classes, *window)]

    @cached_property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @cached_property
    def vocabulary(self) -> list[str]:
        """The distinct words, in the order of their first occurrence."""
        return list(dict.fromkeys(self.words))

    @cached_property
    def vocabulary_indices(self) -> Ints:
        """For each of `words`, its index in `vocabulary`."""
        index = {word: k for k, word in enumerate(self.vocabulary)}
        return np.array([index[word] for word in self.words], dtype=np.intp)

    def apply_masks(self, masks: Bools) -> list[str]:
        """Return a text per row of `masks` (variants × words), without its False words."""
        if self.includes_symbols:
            return [self._join_words(np.flatnonzero(mask).tolist()) for mask in masks]
        bounds = [0, *chain.from_iterable(self.spans), len(self.text)]
        segments = [self.text[start:end] for start, end in pairwise(bounds)]
        is_kept = np.ones((len(masks), len(segments)), dtype=bool)
        is_kept[:, 1::2] = masks
        return ["".join(compress(segments, row)) for row in is_kept.tolist()]

    def _join_words(self, indices: list[int]) -> str:
        """Leave at most one space for removed words, because some tokenizers encode spaces."""
        if len(indices) == len(self.words):
            return self.text
        parts = [self.words[index] for index in indices[:1]]
        for previous, index in pairwise(indices):
            end, start = self.spans[previous][1], self.spans[index][0]
            separator = self.text[end:start]
            if index > previous + 1:
                would_merge = {*map(_classify_character, self.text[end - 1] + self.text[start])}
                has_space = any(map(str.isspace, separator))
                separator = " " if has_space or would_merge <= {"w", "m"} else ""
            parts += separator, self.words[index]
        return "".join(parts)


def assign_tokens_to_words(token_spans: Ints, word_spans: list[tuple[int, int]]) -> Ints:
    """Return the index of the first word whose span overlaps each token's, or else -1."""
    if not word_spans:
        return np.full(len(token_spans), -1)
    word_starts, word_ends = np.array(word_spans).T
    starts, ends = token_spans.reshape(-1, 2).T
    indices = np.minimum(np.searchsorted(word_ends, starts, side="right"), len(word_spans) - 1)
    overlaps = np.maximum(word_starts[indices], starts) < np.minimum(word_ends[indices], ends)
    return np.where(overlaps, indices, -1)


@cache
def _classify_character(character: str) -> str:
    """Return a space, an apostrophe, or w (letter, digit), m (mark), i (ideograph), s (symbol)."""
    if character.isspace():
        return " "
    if character in "'\N{RIGHT SINGLE QUOTATION MARK}":
        return "'"
    if character.isalnum() or character == "_":
        return "i" if unicodedata.name(character, "").startswith("CJK") else "w"
    return "m" if unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf") else "s"
