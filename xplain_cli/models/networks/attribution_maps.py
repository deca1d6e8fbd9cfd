"""The loop shared by attribution methods on arrays: read, predict, select targets, attribute."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayDataset
from xplain_cli.data.columns import Floats, Label
from xplain_cli.data.dataset import RowId
from xplain_cli.exceptions import InputError
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.faithfulness import FaithfulnessTest
from xplain_cli.models.networks.output_spec import NetworkOutputSpec
from xplain_cli.models.networks.quantity import ExplainedQuantity

InputAttribution = tuple[Floats, dict[str, Any]]
"""An attribution map, and the method's additional result fields."""
AttributionFunction = Callable[[Floats, Any], Sequence[InputAttribution]]
"""Maps inputs and targets of shape (inputs, targets) to an attribution per pair, row-major."""
TargetSelector = Callable[[Floats, Any], Any]
"""Maps some rows' raw outputs and their indices to targets of shape (rows, targets)."""
AttributionPass = Callable[[Floats, TargetSelector], tuple[Floats, Sequence[InputAttribution]]]
"""Maps inputs to their raw outputs and attributions."""


class AttributionEntry(NamedTuple):
    """The attribution of one input for one target."""

    row_index: int
    id: RowId
    label: str | None
    class_: Label | None
    decision: Any
    prediction: float
    values: Floats
    extra_fields: dict[str, Any]


def explain_inputs(
    model: ArrayModel,
    inputs: ArrayDataset,
    quantity: ExplainedQuantity,
    class_: str | None,
    explain: AttributionPass,
    chunk_size: int,
    label: str,
    faithfulness: FaithfulnessTest | None = None,
) -> Sequence[list[AttributionEntry]]:
    """Run `explain` on `chunk_size` inputs at a time, and return the entries of each chunk."""
    output_indices = model.output_spec.select_output_indices(class_)
    targets = (
        None
        if output_indices is None
        else np.broadcast_to(output_indices, (len(inputs), len(output_indices)))
    )
    if quantity.kind == "loss" and (class_ is None or not model.output_spec.is_classifier):
        targets = _encode_true_labels(model.output_spec, inputs)[:, None]
    task = partial(_explain_chunk, model, inputs, quantity, targets, explain, faithfulness)
    return parallel.map_chunks(task, len(inputs), chunk_size, label)


def make_batch_pass(model: ArrayModel, explain: AttributionFunction) -> AttributionPass:
    """Build a pass that predicts a batch, selects its targets and calls `explain`."""

    def run_pass(
        inputs: Floats, select_targets: TargetSelector
    ) -> tuple[Floats, Sequence[InputAttribution]]:
        raw = model.predict(inputs)
        return raw, explain(inputs, select_targets(raw, slice(None)))

    return run_pass


def make_per_input_pass(
    model: ArrayModel, explain: Callable[[Floats, Any], Sequence[InputAttribution]]
) -> AttributionPass:
    """Build a pass for an `explain` that takes one input with all its targets."""
    return make_batch_pass(
        model, lambda *batch: [*chain.from_iterable(map(explain, *batch, strict=True))]
    )


def _explain_chunk(
    model: ArrayModel,
    inputs: ArrayDataset,
    quantity: ExplainedQuantity,
    fixed_targets: Any,
    explain: AttributionPass,
    faithfulness: FaithfulnessTest | None,
    chunk_slice: slice,
) -> list[AttributionEntry]:
    output_spec = model.output_spec

    def select_targets(raw: Floats, rows: Any) -> Any:
        return (
            output_spec.to_class_indices(raw)[:, None]
            if fixed_targets is None
            else fixed_targets[chunk_slice][rows]
        )

    arrays = inputs.read(chunk_slice)
    raw, attributions = explain(arrays, select_targets)
    targets = select_targets(raw, slice(None))
    rows = np.repeat(np.arange(len(raw)), targets.shape[1])
    predictions = quantity.compute_values(raw[rows], targets.ravel()).tolist()
    ids, labels = inputs.ids[chunk_slice].tolist(), inputs.labels[chunk_slice]
    decisions = output_spec.to_decisions(raw)
    classes: list[Label | None] = [None] * targets.size
    if quantity.unit != "squared_error":
        classes = [output_spec.labels[target] for target in targets.ravel().tolist()]
    records = zip(rows.tolist(), classes, predictions, attributions, strict=True)
    entries = [
        AttributionEntry(
            row_index=chunk_slice.start + row,
            id=ids[row],
            label=labels[row],
            class_=class_,
            decision=decisions[row],
            prediction=prediction,
            values=values,
            extra_fields=dict(extra_fields),
        )
        for row, class_, prediction, (values, extra_fields) in records
    ]
    if inputs.preprocessing and output_spec.has_probabilities:
        probabilities = output_spec.to_probabilities(raw)[rows, targets.ravel()].tolist()
        for entry, probability in zip(entries, probabilities, strict=True):
            entry.extra_fields["probability"] = probability
    for row, image_entries in enumerate(batched(entries, targets.shape[1], strict=True)):
        if faithfulness and chunk_slice.start + row in faithfulness.row_indices:
            _add_faithfulness(faithfulness, arrays[row], image_entries, targets[row])
    return entries


def _add_faithfulness(
    test: FaithfulnessTest, image: Floats, entries: Sequence[AttributionEntry], targets: Any
) -> None:
    """Test the maps of one image, those with the highest predictions first."""
    order = np.argsort([-entry.prediction for entry in entries], kind="stable")
    for k in order[: test.max_maps_per_image]:
        entries[k].extra_fields["faithfulness"] = test.measure_map(
            image, entries[k].values, targets[k]
        )


def _encode_true_labels(output_spec: NetworkOutputSpec, inputs: ArrayDataset) -> Any:
    labels = inputs.labels.tolist()
    if None in labels:
        raise InputError(
            f"A loss needs true labels, and {inputs.ids[labels.index(None)]} has none. Put images "
            "in a subdirectory for each class, or name the label's column with --target."
        )
    values = output_spec.encode_labels(inputs)
    if np.isnan(values).any():
        row_id = inputs.ids[np.isnan(values)][0]
        raise InputError(f"A loss needs true labels, and {row_id} has none. Fill in --target.")
    return values.astype(np.intp) if output_spec.is_classifier else values
