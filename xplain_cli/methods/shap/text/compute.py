"""SHAP on text: each word is a player, and a coalition is the text without the other words."""

from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.words import TokenizedText
from xplain_cli.exceptions import InputError
from xplain_cli.methods.shap.text.options import TextShapOptions
from xplain_cli.methods.shap.text.result import TextShapResult, TextShapRow
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import (
    predict_explained_rows,
    select_outputs,
)
from xplain_cli.models.text.masking import WordMasker, WordModel
from xplain_cli.results.result import Explains
from xplain_cli.results.tokens import (
    ExplainedText,
    make_word_tokens,
    sum_by_word,
    summarize_words,
    to_chunked_rows,
)
from xplain_cli.shapley.regression import ShapleyEstimate, estimate_shapley_values

_DEFAULT_SAMPLE_COUNT, _DEFAULT_NETWORK_SAMPLE_COUNT = 8192, 1024
_MIN_DEFAULT_SAMPLES_PER_PLAYER = 8
_MAX_SEPARATE_WORD_COUNT, _MAX_PLAYER_COUNT = 1000, 4000
_ROWS_PER_CHUNK = 16
_WARNING_PRECISION_FACTOR = 5


def compute(model: Model, data: ExplanationData, options: TextShapOptions) -> TextShapResult:
    """Compute the Shapley value of each word in each row's text."""
    if options.unit == "probability" and model.unit != "probability":
        raise InputError(
            "--unit probability requires a classifier that gives probabilities; this model "
            f"outputs a {model.unit.replace('_', ' ')}. Omit --unit."
        )
    word_model = WordModel.from_model(model, options.text, prefers_margin=options.unit == "auto")
    if word_model.network is None:  # a transformer truncates a text
        _check_text_lengths(word_model, data.rows)
    task = partial(_explain_chunk, model, word_model, data.rows, options)
    chunk_size = 1 if word_model.network else _ROWS_PER_CHUNK
    chunks = parallel.map_chunks(task, len(data.rows), chunk_size, "SHAP values")
    entries = to_chunked_rows(chunks)
    precisions = np.array([row.precision for row in entries])
    outputs = select_outputs(model, options.class_)
    return TextShapResult(
        features=[column.name for column in data.columns],
        explains=Explains.from_model(model, outputs, word_model.margin_unit),
        warnings=_check_precisions(precisions, _WARNING_PRECISION_FACTOR * options.precision),
        text=word_model.column_name,
        exact=all(row.exact for row in entries),
        worst_precision=float(precisions.max()),
        summary=summarize_words(chunks, len(data.rows), data.rows.weights),
        rows=entries,
    )


def _check_text_lengths(word_model: WordModel, rows: Dataset) -> None:
    for row_index, row in enumerate(rows.feature_matrix):
        text = word_model.split_text(row)
        if len(text.text) > _MAX_PLAYER_COUNT < len(text.vocabulary):
            raise InputError(
                f"Row {rows.get_row_id(row_index)} has {len(text.vocabulary):,} different words, "
                f"and the limit is {_MAX_PLAYER_COUNT:,}. Shorten it, or select others with --rows."
            )


def _check_precisions(precisions: Floats, limit: float) -> list[str]:
    count = int((precisions > limit).sum())
    text = (
        f"In {count:,} of the explanations, a standard error exceeds {limit:.0%} of the largest "
        "value. Pass more --samples; four times as many halve the errors."
    )
    return [text] if count else []


def _assign_players(text: TokenizedText) -> Ints:
    """Return each word's player. In a very long text, a word's occurrences are one player."""
    is_long = len(text.words) > _MAX_SEPARATE_WORD_COUNT
    return text.vocabulary_indices if is_long else np.arange(len(text.words))


def _estimate_word_values(
    word_model: WordModel, row: Floats, text: TokenizedText, outputs: Ints, options: TextShapOptions
) -> ShapleyEstimate:
    """Return an estimate with a row for each word of `text`, and a column for each of `outputs`."""
    players = _assign_players(text)
    masker = WordMasker(word_model, row, text, players)
    is_effective = masker.find_effective_groups()
    player_count = int(is_effective.sum())

    def predict_coalitions(coalitions: np.ndarray) -> Floats:
        masks = np.ones((len(coalitions), len(is_effective)), bool)
        masks[:, is_effective] = coalitions
        return masker.predict_masked(masks)[:, outputs]

    default_count = _DEFAULT_NETWORK_SAMPLE_COUNT if word_model.network else _DEFAULT_SAMPLE_COUNT
    max_count = options.samples or max(
        default_count, _MIN_DEFAULT_SAMPLES_PER_PLAYER * player_count
    )
    estimate = estimate_shapley_values(
        predict_coalitions, player_count, max_count, options.precision, options.seed
    )
    word_arrays = np.zeros((2, len(is_effective), len(outputs)))
    word_arrays[:, is_effective] = estimate.values, estimate.standard_errors
    values, errors = word_arrays[:, players] / np.bincount(players)[players, None]
    return estimate._replace(values=values, standard_errors=errors)


def _explain_chunk(
    model: Model,
    word_model: WordModel,
    all_rows: Dataset,
    options: TextShapOptions,
    row_slice: slice,
) -> list[ExplainedText]:
    """Return an entry for each row in `row_slice` and each of its explained outputs."""
    rows = all_rows.select_rows(row_slice)
    _, decisions, outputs = predict_explained_rows(model, options.class_, rows.feature_matrix)
    explained = []
    for row_index, row in enumerate(rows.feature_matrix):
        text = word_model.split_text(row)
        estimate = _estimate_word_values(word_model, row, text, outputs[row_index], options)
        for index, output in enumerate(outputs[row_index].tolist()):
            tokens = make_word_tokens(text, estimate.values[:, index].tolist())
            if not estimate.is_exact:
                errors = estimate.standard_errors[:, index].tolist()
                for token, error in zip(tokens, errors, strict=True):
                    token.standard_error = error
            entry = TextShapRow(
                id=rows.get_row_id(row_index),
                class_=model.labels[output],
                decision=decisions[row_index],
                prediction=float(estimate.full_values[index]),
                base_value=float(estimate.empty_values[index]),
                exact=estimate.is_exact,
                precision=float(estimate.relative_errors[index]),
                text=text.text,
                read_range=text.window,
                tokens=tokens,
            )
            word_values = sum_by_word((token.text, token.value) for token in tokens)
            explained.append(ExplainedText(row_slice.start + row_index, entry, word_values))
    return explained
