"""Shapley values of words from their definition."""

from itertools import compress, product

import numpy as np

from tests.helpers.oracles import compute_shapley_values


def compute_brute_force_values(evaluate, player_count):
    """`evaluate` maps coalitions × players (boolean) to one value per coalition."""
    coalitions = np.array(list(product([False, True], repeat=player_count)))
    return compute_shapley_values(np.reshape(evaluate(coalitions), [2] * player_count))


def compute_brute_force_word_values(predict, text):
    """`predict` maps a list of texts to one value each. The words of `text` have spaces between."""
    words = text.split()
    return compute_brute_force_values(
        lambda masks: predict([" ".join(compress(words, mask)) for mask in masks]), len(words)
    )


def get_token_values(row):
    return [token.value for token in row.tokens]
