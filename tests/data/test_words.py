"""Splitting a text into the words of a transformer, and removing them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xplain_cli.data.words import TokenizedText


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't, 'really'!? :)", ["I", "don't", ",", "'", "really", "'!?", ":)"]),
        ("很好 ok👍🏽", ["很", "好", "ok", "👍🏽"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
    ],
)
def test_words_include_symbols_and_combining_marks(text, expected):
    assert TokenizedText(text, includes_symbols=True).words == expected


@given(
    st.lists(st.sampled_from(["ab", "é", "好", ",", " ", "  "]), max_size=12), st.integers(0, 99)
)
def test_removing_words_neither_merges_words_nor_adds_spaces(parts, seed):
    text = TokenizedText("".join(parts), includes_symbols=True)
    mask = np.random.default_rng(seed).random(len(text.words)) < 0.5
    masked, complete = text.apply_masks(np.array([mask, mask | True]))
    kept = [word for word, is_kept in zip(text.words, mask, strict=True) if is_kept]
    assert complete == text.text
    assert masked.replace(" ", "") == "".join(kept)
    actual = TokenizedText(masked, includes_symbols=True).words
    assert list(filter(str.isalpha, actual)) == list(filter(str.isalpha, kept))
    assert "  " in text.text or "  " not in masked
