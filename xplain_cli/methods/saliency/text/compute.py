"""Saliency of the tokens of each text."""

from collections.abc import Sequence
from functools import partial

from xplain_cli.data.arrays import ArrayDataset, ArrayExplanationData
from xplain_cli.exceptions import OptionError
from xplain_cli.io.results.image_result import describe_entries
from xplain_cli.methods.saliency.integration import check_completeness, measure_completeness_error
from xplain_cli.methods.saliency.text.attribution import TokenAttributor
from xplain_cli.methods.saliency.text.options import TextSaliencyOptions
from xplain_cli.methods.saliency.text.result import TextSaliency, TextSaliencyRow
from xplain_cli.models.networks.attribution_maps import (
    AttributionEntry,
    explain_inputs,
    make_per_input_pass,
)
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.models.text.network import TextNetwork
from xplain_cli.results.result import ChunkedRows
from xplain_cli.results.tokens import (
    ExplainedText,
    Token,
    merge_subword_tokens,
    sum_by_word,
    summarize_words,
)

_METHODS = ("gradient", "smoothgrad", "integrated")
_GRADIENT_CHUNK_SIZE = 128
"""Large enough that texts of equal token counts fill batches."""


def compute(
    network: TextNetwork, data: ArrayExplanationData, options: TextSaliencyOptions
) -> TextSaliency:
    """Attribute the selected quantity to the tokens of `data.rows`."""
    _validate_options(options)
    model = network.to_array_model()
    quantity = ExplainedQuantity(model.output_spec, options.of)
    attributor = TokenAttributor(network, quantity, options)
    explain, chunk_size = make_per_input_pass(model, attributor.explain_text), 1
    has_one_target = model.output_spec.count_targets(options.class_) == 1
    if attributor.method == "gradient" and has_one_target and options.engine == "auto":
        explain, chunk_size = attributor.run_gradient_pass, _GRADIENT_CHUNK_SIZE
    chunks = explain_inputs(
        model, data.rows, quantity, options.class_, explain, chunk_size, "Saliency"
    )
    max_error = None
    if attributor.baseline:
        max_error = max(measure_completeness_error(entry) for chunk in chunks for entry in chunk)
    build_rows = partial(_build_rows, network, data.rows)
    explains, entry_count = describe_entries(chunks, quantity)
    explained_chunks = (
        _attach_word_values(chunk, build_rows(chunk), are_norms=not attributor.baseline)
        for chunk in chunks
    )
    return TextSaliency(
        features=data.rows.feature_names,
        explains=explains,
        warnings=check_completeness(max_error),
        text=data.rows.columns[0],
        method=attributor.method,
        model_outputs=model.output_spec.kind,
        baseline=attributor.baseline,
        worst_completeness=max_error,
        summary=summarize_words(explained_chunks, len(data.rows), data.rows.weights),
        rows=ChunkedRows(chunks, build_rows, entry_count),
    )


def _validate_options(options: TextSaliencyOptions) -> None:
    if options.method not in (None, *_METHODS):
        raise OptionError(
            f"--method {options.method} does not apply to text. Choose from {', '.join(_METHODS)}; "
            "`xplain shap` and `xplain lime` remove words."
        )
    if options.baseline not in (None, "zero"):
        raise OptionError(
            f"--baseline {options.baseline} does not apply to text. Pass --baseline zero, or leave "
            "it out for the padding token."
        )


def _build_rows(
    network: TextNetwork, texts: ArrayDataset, chunk: Sequence[AttributionEntry]
) -> list[TextSaliencyRow]:
    chunk_texts = [texts.items[entry.row_index] for entry in chunk]
    rows = []
    for entry, text, sequence in zip(
        chunk, chunk_texts, network.encode_texts(chunk_texts), strict=True
    ):
        fields = zip(sequence.tokens, entry.values.tolist(), sequence.spans.tolist(), strict=True)
        rows.append(
            TextSaliencyRow(
                id=entry.id,
                class_=entry.class_,
                decision=entry.decision,
                prediction=entry.prediction,
                text=text,
                read_range=sequence.window,
                tokens=[Token(token, value, *span) for token, value, span in fields],
                **entry.extra_fields,
            )
        )
    return rows


def _attach_word_values(
    chunk: Sequence[AttributionEntry], rows: Sequence[TextSaliencyRow], are_norms: bool
) -> list[ExplainedText]:
    return [
        ExplainedText(
            entry.row_index,
            row,
            sum_by_word((word.text, word.value) for word in merge_subword_tokens(row, are_norms)),
        )
        for entry, row in zip(chunk, rows, strict=True)
    ]
