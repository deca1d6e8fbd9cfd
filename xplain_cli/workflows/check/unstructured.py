"""The rules for models of images or text: which apply, and the similarity of their maps."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.selection import make_even_indices
from xplain_cli.exceptions import OptionError
from xplain_cli.models.output_selection import select_row_outputs
from xplain_cli.options import to_option_key
from xplain_cli.results.summary import format_amount, format_count
from xplain_cli.workflows.check.coverage import find_row_count_gaps
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.check.outcomes import Rule, RuleEvaluation, select_example_ids
from xplain_cli.workflows.check.result import CheckOutcome
from xplain_cli.workflows.diff.alignment import validate_comparable
from xplain_cli.workflows.diff.operands import ModelOperand, Operand
from xplain_cli.workflows.diff.unstructured.compute import validate_input_kinds
from xplain_cli.workflows.diff.unstructured.occlusion import compute_effects, compute_similarity
from xplain_cli.workflows.diff.unstructured.operands import UnstructuredOperand

_SHARED_RULES = (
    "min_score",
    "max_score_drop",
    "max_calibration_error",
    "max_flip_rate",
    "max_baseline_flip_rate",
    "min_map_similarity",
)
_RULES_BY_INPUT_KIND = {
    "image": _SHARED_RULES,
    "text": (*_SHARED_RULES, "min_selection_ratio", "max_odds_difference"),
}
"""A table of texts may have sensitive columns. Any other rule concerns the model's columns."""
_SHARED_SETTINGS = ("seed", "class_", "baseline", "baseline_threshold", "tolerance", "junit")
_SETTINGS_BY_INPUT_KIND = {
    "image": (*_SHARED_SETTINGS, "image_baseline"),
    "text": (*_SHARED_SETTINGS, "sensitive", "bins", "no_cross", "refused", "precision"),
}
_MAX_COMPARED_COUNT = 32


def reject_inapplicable_rules(
    new: ModelOperand, old: Operand | None, options: CheckOptions
) -> None:
    """Raise OptionError that names every option that the model's kind of input rules out."""
    if old is not None:
        validate_input_kinds(old, new)
    if not isinstance(new, UnstructuredOperand):
        if options.min_map_similarity is not None:
            raise OptionError(
                "--min-map-similarity applies to images and text. Use --max-share-shift."
            )
        return
    rules = _RULES_BY_INPUT_KIND[new.input_kind]
    if flags := [
        f"--{to_option_key(field.name)}"
        for field in fields(options)
        if field.name not in (*rules, *_SETTINGS_BY_INPUT_KIND[new.input_kind])
        and getattr(options, field.name) not in (field.default, [])
    ]:
        raise OptionError(
            f"{', '.join(flags)} {'does' if len(flags) == 1 else 'do'} not apply to a model of "
            f"{new.input_kind}s. Its rules are "
            f"{', '.join(f'--{to_option_key(name)}' for name in rules)}."
        )
    needs_labels = options.min_score or options.max_score_drop or options.max_calibration_error
    if needs_labels and new.input_kind == "image" and new.data.rows.target is None:
        raise OptionError(
            "Rules on scores and calibration need labels. Put the images in a subdirectory for "
            "each class, or give a table of their paths and --target."
        )


def make_similarity_rules(
    new: ModelOperand, old: Operand | None, options: CheckOptions
) -> Iterator[Rule]:
    """Yield --min-map-similarity."""
    if options.min_map_similarity is None:
        return
    if not (isinstance(new, UnstructuredOperand) and isinstance(old, UnstructuredOperand)):
        raise OptionError("--min-map-similarity needs an older model as --baseline.")
    validate_comparable(old, new)
    yield partial(_evaluate_similarity, old, new, options.class_, options.min_map_similarity)


def _evaluate_similarity(
    old: UnstructuredOperand, new: UnstructuredOperand, class_: str | None, limit: float
) -> RuleEvaluation:
    """Compare the occlusion effects on evenly spaced rows, for the class that `new` predicts."""
    rows = make_even_indices(len(new.ids), min(len(new.ids), _MAX_COMPARED_COUNT))
    feature_matrix = new.data.rows.feature_matrix[rows]
    class_ = None if class_ == "all" else class_
    outputs = select_row_outputs(
        new.model, class_, feature_matrix, new.model.predict(feature_matrix)
    )

    def compare_row(chunk_slice: slice) -> float | None:
        row, output = int(rows[chunk_slice.start]), int(outputs[chunk_slice.start, 0])
        old_output = old.model.labels.index(new.model.labels[output])
        old_names, old_effects = compute_effects(old.occluder, row, old_output, old.model.unit)
        names, new_effects = compute_effects(new.occluder, row, output, new.model.unit)
        if names != old_names or len(names) < 2 or not (old_effects.any() or new_effects.any()):
            return None
        # A part that matters to one model only is a difference, although it has no correlation.
        return compute_similarity(old_effects, new_effects) or 0.0

    similarities = np.array(
        list(parallel.map_chunks(compare_row, len(rows), 1, "Occlusion")), float
    )
    is_compared = ~np.isnan(similarities)
    compared_count = int(is_compared.sum())
    value = float(similarities[is_compared].mean()) if compared_count else 1.0
    outcome = CheckOutcome(
        name="map-similarity",
        passed=value >= limit,
        value=value,
        limit=limit,
        unit="score",
        must_be="at least",
        text=f"The effects of the {'regions' if new.input_kind == 'image' else 'words'} correlate "
        f"with the baseline's by {format_amount(value)}, on average over "
        f"{format_count(compared_count, new.input_kind)}; the minimum is {limit:g}.",
        examples=select_example_ids([new.ids[row] for row in rows.tolist()], limit - similarities),
    )
    return RuleEvaluation(
        outcome, find_row_count_gaps(new, compared_count, "have parts that matter")
    )
