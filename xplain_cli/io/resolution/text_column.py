"""Resolving the input column of a model that takes a list of strings."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from xplain_cli.data.columns import InputSignature
from xplain_cli.data.dataset import BaseExplanationData, ExplanationData
from xplain_cli.data.groups import resolve_columns
from xplain_cli.data.names import locate_option_column, locate_required_columns
from xplain_cli.data.options import DataOptions
from xplain_cli.diagnostics import Resolution
from xplain_cli.exceptions import InputError, OptionError, format_list
from xplain_cli.io.resolution.interpretations import Evidence, Interpretation, select_interpretation
from xplain_cli.io.resolution.trials import InputPlan, make_plan
from xplain_cli.io.tables.layout import find_positional_names
from xplain_cli.io.tables.readers import open_table
from xplain_cli.io.tables.sources import TableSource
from xplain_cli.models.adapters import is_network
from xplain_cli.models.model import Model
from xplain_cli.models.options import ModelOptions
from xplain_cli.models.text.adapters import (
    TextAdapter,
    TextNetworkAdapter,
    TextPipelineAdapter,
    find_text_vectorizer,
    get_text_network,
    has_tokenizer,
    is_text_model,
)

if TYPE_CHECKING:
    from xplain_cli.models.text.network import TextNetwork

_SAMPLE_ROWS = 200
_MIN_TERM_RATIO = 3
_NETWORK_VALIDATION_ROW_COUNT = 3
_PROSE = re.compile(r"[^\W\d_]{2}.*\s.*[^\W\d_]|[\u0e00-\u0e7f\u3040-\u9fff]{6}", re.DOTALL)
"""Two words, or several characters of a script without spaces: Thai, Japanese or Chinese."""


def resolve_text_column(plan: InputPlan, model_options: ModelOptions) -> InputPlan:
    """Return a plan that passes one text column to a model of text, or else `plan` unchanged."""
    loaded_model, options = plan.loaded_model, plan.options
    estimator = loaded_model.estimator
    check_text_options(estimator, options, model_options)
    takes_table = plan.signature.names is not None or plan.signature.inputs is not None
    vectorizer = None if takes_table else find_text_vectorizer(estimator)
    if not has_tokenizer(estimator) and (takes_table or not (vectorizer or options.text)):
        return plan
    name, resolution = select_text_column(plan.tables.data, options, vectorizer)
    adapter: TextAdapter
    if has_tokenizer(estimator):
        from xplain_cli.models.text.network import TextNetwork

        network = TextNetwork.from_network(
            estimator, model_options.max_tokens, model_options.threshold
        )
        adapter = TextNetworkAdapter(network, name)
    else:
        adapter = TextPipelineAdapter(estimator, name)
    loaded_model = replace(
        loaded_model,
        estimator=adapter,
        resolutions=[*loaded_model.resolutions, resolution],
        # Text cannot bypass a bundle's vectorizer.
        bundle_metadata=replace(loaded_model.bundle_metadata, unconfirmed_keys=None),
    )
    text_plan = make_plan(loaded_model, plan.tables, options)
    if has_tokenizer(estimator):
        return replace(
            text_plan, is_opaque=False, max_validation_rows=_NETWORK_VALIDATION_ROW_COUNT
        )
    return replace(text_plan, is_opaque=plan.is_opaque)


def check_text_options(estimator: Any, options: DataOptions, model_options: ModelOptions) -> None:
    """Raise if --text or --max-tokens needs a tokenizer that `estimator` lacks."""
    if has_tokenizer(estimator):
        return
    if is_network(estimator) and options.text is not None:
        raise InputError(
            f"--text: the network has no tokenizer, so it cannot read the column {options.text!r}. "
            "Give a Hugging Face model directory with its tokenizer files, or hf://NAME."
        )
    if model_options.max_tokens is not None:
        raise OptionError("--max-tokens applies to a model with a tokenizer. Leave it out.")


def select_text_column(
    source: TableSource, options: DataOptions, vectorizer: Any = None
) -> tuple[str, Resolution]:
    """Select the column that an option names, or else the only one that can be the model's text."""
    if len(options.columns) > 1:
        raise InputError(
            f"--columns must name one text column; got {format_list(options.columns)}."
        )
    if options.text is not None:
        table = open_table(source, [options.text], options)
        locate_option_column(options.text, table.names, table.name, "--text")
        return options.text, Resolution("text_column", repr(options.text), "--text")
    if options.columns:
        return options.columns[0], Resolution("text_column", repr(options.columns[0]), "--columns")
    names = find_positional_names(source, InputSignature(), options)
    if len(names) == 1:
        return names[0], Resolution("text_column", repr(names[0]), "the only column in DATA")
    table = open_table(source, names, options)
    chunk = next(table.iter_chunks(locate_required_columns(names, table.names, table.name)))
    samples = {
        name: values[:_SAMPLE_ROWS].cast(pa.string()).fill_null("").to_pylist()
        for name, values in zip(names, chunk.columns, strict=True)
    }
    evidence = _make_evidence("it is the only column of free text", samples, _contains_prose)
    if vectorizer is not None:
        max_term_count = max(vectorizer.transform(texts).nnz for texts in samples.values())
        evidence = _make_evidence(
            "it holds most of the vectorizer's terms",
            samples,
            lambda texts: _MIN_TERM_RATIO * vectorizer.transform(texts).nnz > max_term_count,
        )
    return select_interpretation(
        "text_column",
        f"The model takes one column of text, and {table.name} has several.",
        [
            Interpretation(name, repr(name), f"--text {name!r}", np.array([float(index)]))
            for index, name in enumerate(names)
        ],
        [evidence],
    )


def check_text_column(
    model: Model, data: ExplanationData, options: DataOptions, model_options: ModelOptions
) -> None:
    """Raise unless --text is among the model's columns, and report a transformer's truncation."""
    if network := get_text_network(model):
        texts = [data.columns[0].decode_value(code) for code in data.rows.feature_matrix[:, 0]]
        report_truncation(network, [str(text or "") for text in texts], data, model_options)
    elif options.text is not None and not is_text_model(model):
        resolve_columns([options.text], data.columns, "--text")


def report_truncation(
    network: TextNetwork,
    texts: Collection[str],
    data: BaseExplanationData[Any],
    options: ModelOptions,
) -> None:
    """Tell `data` how many `texts` are truncated: a warning, or a note if --max-tokens is given."""
    if count := network.count_truncated(texts):
        side = "last" if network.tokenizer.truncation_side == "left" else "first"
        (data.notes if options.max_tokens else data.warnings).append(
            f"Truncated texts: {count:,} of {len(texts):,}. The model reads only the {side} "
            f"{network.max_token_count:,} tokens of a text, so its other words have no effect."
        )


def _make_evidence(
    description: str, samples: dict[str, list[str]], is_supported: Callable[[list[str]], bool]
) -> Evidence[str]:
    return Evidence.from_predicate(description, lambda item: is_supported(samples[item.value]))


def _contains_prose(texts: list[str]) -> bool:
    """Whether at least a quarter of the non-empty `texts` have several words."""
    matches = [bool(_PROSE.search(text[:200])) for text in texts if text]
    return any(matches) and 4 * sum(matches) >= len(matches)
