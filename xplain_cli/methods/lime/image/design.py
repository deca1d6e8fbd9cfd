"""Superpixel masks from a fractional factorial design instead of independent Bernoulli draws.

Every superpixel is kept in half the samples, as in the lime package. In addition, any three
superpixels take all eight combinations equally often, so no two-way interaction, and few three-way
interactions, are aliased with a weight.
"""

from functools import lru_cache

import numpy as np

from xplain_cli.data.columns import Bools, Ints

_MAX_BITS = 14


@lru_cache(maxsize=32)
def sample_segment_masks(sample_count: int, segment_count: int, seed: int) -> Bools:
    """Return the all-True mask, then complementary pairs: shape (1 + samples, segments)."""
    rng = np.random.default_rng(seed)
    blocks: list[Bools] = []
    while (remaining := sample_count - sum(map(len, blocks))) > 0:
        bits = max(min(remaining.bit_length() - 2, _MAX_BITS), segment_count.bit_length())
        # A superpixel is kept where its word AND the sample index has odd parity.
        words = rng.permutation(_select_codewords(bits, segment_count))
        digits = [(n[:, None] >> np.arange(bits)) & 1 for n in (rng.permutation(2**bits), words)]
        half = (digits[0] @ digits[1].T + rng.integers(2, size=segment_count)) % 2 == 1
        blocks.append(np.stack([half, ~half], axis=1).reshape(-1, segment_count))
    return np.vstack([np.ones(segment_count, dtype=bool), *blocks])[: sample_count + 1]


def _select_codewords(bits: int, count: int) -> Ints:
    """Greedily select distinct words that equal the XOR of as few earlier triples as possible."""
    all_words = np.arange(2**bits)
    pairs, triples = np.zeros((2, len(all_words)))
    words = np.zeros(count, dtype=np.intp)
    for k in range(count):
        word = words[k] = triples.argmin()
        triples += pairs[all_words ^ word]
        triples[word] = np.inf
        pairs[words[:k] ^ word] += 1
    return words
