"""LIME on text: a linear model of the predictions for each text with words removed."""

from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.columns import Bools
from xplain_cli.data.dataset import Dataset, ExplanationData
from xplain_cli.data.factorize import factorize_rows
from xplain_cli.methods.lime.masked_regression import (
    LocalFit,
    check_fit_quality,
    check_sample_count,
    fit_masked_regression,
    fit_with_lime_package,
)
from xplain_cli.methods.lime.text.options import TextLimeOptions
from xplain_cli.methods.lime.text.result import TextLimeResult, TextLimeRow
from xplain_cli.models.model import Model
from xplain_cli.models.output_selection import (
    predict_explained_rows,
    select_outputs,
)
from xplain_cli.models.text.masking import WordMasker, WordModel
from xplain_cli.results.result import Explains
from xplain_cli.results.tokens import ExplainedText, sum_by_word, summarize_words, to_chunked_rows

_DEFAULT_SAMPLE_COUNT, _DEFAULT_NETWORK_SAMPLE_COUNT = 5000, 1000
_ROWS_PER_CHUNK = 8


def compute(model: Model, data: ExplanationData, options: TextLimeOptions) -> TextLimeResult:
    """Compute the word weights of each row's text."""
    word_model = WordModel.from_model(model, options.text, prefers_margin=False)
    is_network = word_model.network is not None
    default_count = _DEFAULT_NETWORK_SAMPLE_COUNT if is_network else _DEFAULT_SAMPLE_COUNT
    sample_count = options.samples or default_count
    task = partial(_explain_chunk, model, word_model, data.rows, sample_count, options)
    chunks = parallel.map_chunks(task, len(data.rows), 1 if is_network else _ROWS_PER_CHUNK, "LIME")
    entries = to_chunked_rows(chunks)
    r2_scores = [entry.r2 for entry in entries]
    max_word_count = max(len(item.word_values) for chunk in chunks for item in chunk)
    return TextLimeResult(
        features=[column.name for column in data.columns],
        explains=Explains.from_model(model, select_outputs(model, options.class_)),
        warnings=[
            *check_fit_quality(r2_scores),
            *check_sample_count(sample_count, max_word_count, "different words"),
        ],
        text=word_model.column_name,
        samples=sample_count,
        median_r2=float(np.median(r2_scores)),
        includes_symbols=is_network,
        summary=summarize_words(chunks, len(data.rows), data.rows.weights),
        rows=entries,
    )


def _sample_word_masks(sample_count: int, word_count: int, seed: int) -> Bools:
    """Return samples × words, True where a word is kept.

    The number of removed words is uniform from 0 to `word_count`. The lime package samples the
    complete text only once, which leaves the weights of a short text underdetermined.
    """
    removed_counts = np.arange(sample_count) * (word_count + 1) // sample_count
    sorted_masks = np.arange(word_count) >= removed_counts[:, None]
    return np.random.default_rng(seed).permuted(sorted_masks, axis=1)


def _explain_chunk(
    model: Model,
    word_model: WordModel,
    all_rows: Dataset,
    sample_count: int,
    options: TextLimeOptions,
    row_slice: slice,
) -> list[ExplainedText]:
    """Return an entry for each row in `row_slice` and each of its explained outputs."""
    rows = all_rows.select_rows(row_slice)
    predictions, decisions, outputs = predict_explained_rows(
        model, options.class_, rows.feature_matrix
    )
    fit_local_model = fit_with_lime_package if options.engine == "lime" else fit_masked_regression
    explained = []
    for row_index, row in enumerate(rows.feature_matrix):
        text = word_model.split_text(row)
        if text.vocabulary:
            masks = _sample_word_masks(sample_count, len(text.vocabulary), options.seed)
            # A short text has few distinct masks, so each is predicted once.
            unique_indices, inverse = factorize_rows(np.packbits(masks, axis=1))
            masker = WordMasker(word_model, row, text, text.vocabulary_indices)
            masked_predictions = masker.predict_masked(masks[unique_indices])[inverse]
        for output in outputs[row_index].tolist():
            prediction = float(predictions[row_index, output])
            fit = LocalFit(np.empty(0, dtype=int), np.empty(0), prediction, 1.0)
            if text.vocabulary:
                fit = fit_local_model(masks, masked_predictions[:, output])
            words = [text.vocabulary[index] for index in fit.segment_indices]
            weights = list(zip(words, fit.weights.tolist(), strict=True))
            entry = TextLimeRow(
                id=rows.get_row_id(row_index),
                class_=model.labels[output],
                decision=decisions[row_index],
                prediction=prediction,
                local_prediction=fit.prediction,
                intercept=fit.intercept,
                r2=fit.r2,
                weights=dict(weights[: options.top]),
                read_range=text.window,
            )
            explained.append(
                ExplainedText(row_slice.start + row_index, entry, sum_by_word(weights))
            )
    return explained
