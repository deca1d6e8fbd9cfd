"""Predictions for a row with words removed from its text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from xplain_cli.data.columns import Bools, Floats, Ints, to_frame
from xplain_cli.data.groups import resolve_columns
from xplain_cli.data.selection import make_even_indices
from xplain_cli.data.words import TokenizedText
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters import get_library_name
from xplain_cli.models.base import translate_prediction_errors
from xplain_cli.models.model import Model
from xplain_cli.models.pipelines.decomposition import apply_steps
from xplain_cli.models.text.adapters import TextPipelineAdapter, get_text_network, is_text_model
from xplain_cli.models.verification import is_close_to
from xplain_cli.parallel import make_slices

if TYPE_CHECKING:
    from xplain_cli.models.text.network import TextNetwork

_WORDS_PER_CALL = 200_000
_VERIFIED_VARIANT_COUNT = 8


@dataclass(frozen=True)
class WordModel:
    """A model as a function of the text in one of its columns."""

    model: Model
    column_index: int
    network: TextNetwork | None
    margin_unit: str | None
    """The unit of the margin if that is predicted, or None for the model's own predictions."""
    vectorizer_steps: Sequence[Any]
    """The pipeline's steps if the first counts single words, and otherwise empty."""

    @classmethod
    def from_model(cls, model: Model, column: str | None, prefers_margin: bool) -> WordModel:
        """`column` is the value of --text, which a model of one text column does not need."""
        adapter, network = model.pipeline.final_adapter, get_text_network(model)
        indices = [0]
        if not is_text_model(model):
            indices = list(resolve_columns([column or ""], model.columns, "--text"))
        if len(indices) != 1 or model.columns[indices[0]].kind != "category":
            raise InputError(f"--text: {column!r} is not one column of text. Name one that is.")
        steps: Sequence[Any] = ()
        if isinstance(adapter, TextPipelineAdapter):
            model, steps = replace(model, pipeline=adapter.pipeline), adapter.pipeline.steps[1:]
        margin_unit = None
        if prefers_margin and network:
            margin_unit = "logit" if model.unit == "probability" else None
        elif prefers_margin and (margin := model.capabilities.margin):
            margin_unit = margin.unit
        counts_words = bool(steps) and _counts_single_words(steps[0])
        return cls(model, indices[0], network, margin_unit, steps if counts_words else ())

    @property
    def column_name(self) -> str:
        return self.model.columns[self.column_index].name

    def split_text(self, row: Floats) -> TokenizedText:
        """Split the text of `row` into words, omitting those that the model truncates."""
        text = self.model.columns[self.column_index].decode_value(row[self.column_index])
        text = "" if text is None else str(text)
        if self.network is None:
            return TokenizedText(text)
        window = self.network.encode_texts([text])[0].window
        return TokenizedText(text, includes_symbols=True, window=window)

    def predict_texts(self, row: Floats, texts: list[str]) -> Floats:
        """Return texts × outputs, for `row` with each of `texts` in its text column."""
        if self.network and self.margin_unit:
            output_spec: Any = self.model.output_spec
            return output_spec.to_scores(self.network.predict(texts))
        frame = to_frame(row[None], self.model.columns)
        variants = frame.iloc[np.zeros(len(texts), dtype=int)].reset_index(drop=True)
        variants[self.model.columns[self.column_index].key] = texts
        with translate_prediction_errors():
            return self._predict_from_inputs(self.model.pipeline.transform(variants))

    def count_terms(self, words: list[str]) -> Any:
        """Return the sparse matrix words × terms of the vectorizer in `vectorizer_steps`."""
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer.transform(self.vectorizer_steps[0], words)

    def predict_term_counts(self, counts: Any) -> Floats:
        """Return texts × outputs from sums of the rows of `count_terms`, without tokenizing."""
        vectorizer, *remaining_steps = self.vectorizer_steps
        inputs = (counts > 0 if vectorizer.binary else counts).astype(vectorizer.dtype)
        if type(vectorizer).__name__ == "TfidfVectorizer":
            inputs = vectorizer._tfidf.transform(inputs)
        with translate_prediction_errors():
            return self._predict_from_inputs(apply_steps(remaining_steps, inputs))

    def _predict_from_inputs(self, inputs: Any) -> Floats:
        if self.margin_unit:
            return self.model.predict_margin_from_inputs(inputs)
        return self.model.predict_from_inputs(inputs)


@dataclass(frozen=True)
class WordMasker:
    """Predicts one row with groups of its words removed."""

    word_model: WordModel
    row: Floats
    text: TokenizedText
    group_indices: Ints
    """For each word of `text`, its column in a mask."""

    def predict_masked(self, masks: Bools) -> Floats:
        """Return variants × outputs for `masks` (variants × groups), True where a group is kept."""
        predict = self._predict_from_texts
        if self._term_counts is not None:
            predict = self._predict_from_counts
        batch_size = max(1, _WORDS_PER_CALL // max(1, len(self.group_indices)))
        return np.vstack([predict(masks[rows]) for rows in make_slices(len(masks), batch_size)])

    def find_effective_groups(self) -> Bools:
        """Return False for each group without any term of the vectorizer, which has no effect."""
        if self._term_counts is None:
            return np.ones(self.group_indices.max(initial=-1) + 1, bool)
        return np.asarray(self._term_counts.getnnz(axis=1) > 0)

    @cached_property
    def _term_counts(self) -> Any | None:
        """Groups × terms, if their sums give the model's own predictions on a few variants."""
        word_count = len(self.group_indices)
        if not (self.word_model.vectorizer_steps and word_count):
            return None
        indices = self.group_indices, self.text.vocabulary_indices
        occurrences = sparse.csr_matrix((np.ones(word_count), indices))
        counts = occurrences @ self.word_model.count_terms(self.text.vocabulary)
        kept_counts = make_even_indices(counts.shape[0] + 1, _VERIFIED_VARIANT_COUNT)
        masks = np.arange(counts.shape[0]) < kept_counts[:, None]
        actual = self.word_model.predict_term_counts(sparse.csr_matrix(masks) @ counts)
        return counts if is_close_to(actual, self._predict_from_texts(masks)) else None

    def _predict_from_counts(self, masks: Bools) -> Floats:
        return self.word_model.predict_term_counts(sparse.csr_matrix(masks) @ self._term_counts)

    def _predict_from_texts(self, masks: Bools) -> Floats:
        texts = self.text.apply_masks(masks[:, self.group_indices])
        return self.word_model.predict_texts(self.row, texts)


def _counts_single_words(step: Any) -> bool:
    is_counter = type(step).__name__ in ("CountVectorizer", "TfidfVectorizer")
    if not (is_counter and get_library_name(step) == "sklearn"):
        return False
    has_default_hooks = step.tokenizer is None and step.preprocessor is None
    has_default_tokens = step.analyzer == "word" and step.token_pattern == r"(?u)\b\w\w+\b"
    return has_default_hooks and has_default_tokens and tuple(step.ngram_range) == (1, 1)
