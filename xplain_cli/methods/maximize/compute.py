"""Activation maximization in input space or in the latent space of a generator."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from xplain_cli import parallel
from xplain_cli.data.arrays import ArrayDataset, ArrayExplanationData
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.exceptions import InputError, format_list
from xplain_cli.io.results.output_directory import make_file_name
from xplain_cli.methods.maximize.ascent import InputDomain, optimize_inputs, optimize_latents
from xplain_cli.methods.maximize.generator import InputGenerator
from xplain_cli.methods.maximize.options import MaximizeOptions
from xplain_cli.methods.maximize.result import Example, MaximizeResult, Maximum
from xplain_cli.models.networks.array_model import ArrayModel
from xplain_cli.models.networks.batches import check_allocation_size
from xplain_cli.models.networks.layers import (
    LayerInfo,
    compute_unit_means,
    find_layers,
    list_layers,
)
from xplain_cli.models.networks.network import Network, to_array
from xplain_cli.models.networks.quantity import ExplainedQuantity
from xplain_cli.results.result import Explains
from xplain_cli.stats.weights import compute_mean

_MAX_UNITS = 12
_MAX_EXAMPLES = 1000
_INPUT_START_COUNT, _LATENT_START_COUNT = 1, 4
_START_NOISE = 0.05


@dataclass(frozen=True)
class _ActivationObjective:
    """The activations of a network's outputs, or of the filters of `layer`."""

    network: Network
    score: ExplainedQuantity
    layer: LayerInfo | None

    def compute_activations(self, inputs: Floats) -> Floats:
        if self.layer is None:
            return self.score.compute_all_outputs(self.network.predict(inputs))
        means = partial(compute_unit_means, self.network, self.layer)
        with torch.no_grad():
            return self.network.map_batches(inputs, lambda x, _: [to_array(means(x))])[0]

    def compute_value_and_gradient(
        self, unit_indices: Ints, inputs: Floats
    ) -> tuple[Floats, Floats]:
        if self.layer is None:
            raw, gradients = self.network.compute_gradients(
                inputs,
                lambda raw, rows: self.score.compute_output_gradients(raw, unit_indices[rows]),
            )
            return self.score.compute_values(raw, unit_indices), gradients
        means, gradients = self.network.compute_gradients(
            inputs,
            lambda means, rows: np.arange(means.shape[1]) == unit_indices[rows, None],
            partial(compute_unit_means, self.network, self.layer),
        )
        return means[np.arange(len(unit_indices)), unit_indices], gradients


@dataclass(frozen=True)
class _AscentResult:
    inputs: Floats
    initial_activation: float
    activation: float
    latent: list[float] | None


def compute(
    model: ArrayModel,
    data: ArrayExplanationData,
    options: MaximizeOptions,
    generator_network: Network | None = None,
) -> MaximizeResult:
    """Find an input that maximizes each selected unit. `generator_network` is --generator."""
    rows, objective = data.rows, _build_objective(model, data.rows, options)
    generator = (
        None
        if generator_network is None
        else InputGenerator.from_network(generator_network, rows, options)
    )
    if generator is None and rows.preprocessing is None:
        data.validate_default_background("Finding the range of each column")
    best_activations, example_indices, mean = _find_best_examples(
        objective, rows, model.batch_size, options.seed
    )
    selected_units, notes = _select_units(objective, best_activations, options)
    warnings = []
    check_allocation_size(
        len(selected_units),
        2 * math.prod(rows.shape),
        "This choice of --class or --filter",
        "Choose fewer.",
    )
    maximize_unit = partial(
        _maximize_unit, objective, _build_domain(data, mean), generator, options
    )
    ascents = list(
        parallel.map_chunks(
            lambda chunk_slice: maximize_unit(selected_units[chunk_slice.start]),
            len(selected_units),
            1,
            "Ascent",
        )
    )
    if unimproved_units := [
        unit
        for unit, ascent in zip(selected_units, ascents, strict=True)
        if ascent.activation <= ascent.initial_activation
    ]:
        warnings.append(
            f"The ascent did not raise {format_list(unimproved_units)}: the gradient there is "
            "zero, or the penalties outweigh it. For a filter, try the layer before its "
            "activation function."
        )
    by_class, columns = objective.layer is None, rows.columns
    maxima = [
        Maximum(
            class_=model.output_spec.labels[unit] if by_class else None,
            filter=None if by_class else unit,
            start=ascent.initial_activation,
            activation=ascent.activation,
            example=Example(
                rows.ids[example_indices[unit]],
                int(example_indices[unit]),
                float(best_activations[unit]),
            ),
            values=dict(zip(columns, ascent.inputs.tolist(), strict=True)) if columns else None,
            latent=ascent.latent,
        )
        for unit, ascent in zip(selected_units, ascents, strict=True)
    ]
    single_class = maxima[0].class_ if len(maxima) == 1 else None
    result = MaximizeResult(
        features=rows.feature_names,
        explains=Explains(objective.score.unit if by_class else "activation", single_class),
        warnings=warnings,
        notes=notes,
        unmeasured_features=data.find_unmeasured_features() if generator is None else [],
        method="ascent" if generator is None else "generator",
        preprocessing=rows.preprocessing,
        layer=options.layer,
        file=make_file_name("maximize", "inputs", "npy"),
        maxima=maxima,
    )
    result.inputs = np.stack([ascent.inputs for ascent in ascents])
    return result


def _build_objective(
    model: ArrayModel, rows: ArrayDataset, options: MaximizeOptions
) -> _ActivationObjective:
    if (options.filter and not options.layer) or (options.layer and options.class_):
        raise InputError("Choose either a --class, or a --layer and its --filter.")
    network = model.get_network("Gradient ascent", original=options.layer is not None)
    layer = None
    if options.layer:
        layer, *others = find_layers([options.layer], list_layers(network, rows.read(slice(1))))
        if others:
            raise InputError("--layer takes one layer here. Run the command once for each.")
    return _ActivationObjective(network, ExplainedQuantity(model.output_spec, "score"), layer)


def _find_best_examples(
    objective: _ActivationObjective, rows: ArrayDataset, batch_size: int, seed: int
) -> tuple[Floats, Ints, Floats]:
    """Return each unit's maximum activation in `rows`, its row index, and the mean input."""
    indices = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    sampled_indices = np.sort(np.random.default_rng(seed).permutation(indices)[:_MAX_EXAMPLES])

    def evaluate_chunk(chunk_slice: slice) -> tuple[Floats, Floats]:
        inputs = rows.read(sampled_indices[chunk_slice])
        channel_means = inputs.reshape(-1, inputs.shape[-1]).mean(axis=0)
        return objective.compute_activations(inputs), channel_means

    chunks = parallel.map_chunks(
        evaluate_chunk, len(sampled_indices), max(8, batch_size), "Examples"
    )
    chunk_activations, chunk_means = zip(*chunks, strict=True)
    activations = np.concatenate(chunk_activations)
    mean = np.average(chunk_means, axis=0, weights=list(map(len, chunk_activations)))
    return activations.max(axis=0), sampled_indices[activations.argmax(axis=0)], mean


def _select_units(
    objective: _ActivationObjective, best_activations: Floats, options: MaximizeOptions
) -> tuple[list[int], list[str]]:
    count = len(best_activations)
    if options.filter:
        texts = [text.strip() for text in ",".join(options.filter).split(",")]
        if invalid := [text for text in texts if not (text.isdecimal() and int(text) < count)]:
            raise InputError(f"--filter: there is no {invalid[0]!r}. Choose from 0 to {count - 1}.")
        return list(dict.fromkeys(map(int, texts))), []
    if options.class_ is not None:
        return objective.score.output_spec.select_output_indices(options.class_) or [], []
    if objective.layer is not None or count <= _MAX_UNITS:
        return list(range(min(count, _MAX_UNITS))), []
    note = f"Only the {_MAX_UNITS} classes that score highest in the data were tried; see --class."
    return sorted(np.argsort(-best_activations)[:_MAX_UNITS].tolist()), [note]


def _build_domain(data: ArrayExplanationData, mean: Floats) -> InputDomain:
    preprocessing = data.rows.preprocessing
    if preprocessing is None:
        table = data.background.read()
        is_integer = (table == table.round()).all(axis=0)
        means = compute_mean(table, data.background.weights)
        return InputDomain(table.min(axis=0), table.max(axis=0), means, is_integer)
    black, white = (
        preprocessing.to_inputs(np.full(preprocessing.shape, brightness))
        for brightness in (0.0, 1.0)
    )
    return InputDomain(black, white, np.broadcast_to(mean, preprocessing.shape).astype(np.float32))


def _maximize_unit(
    objective: _ActivationObjective,
    domain: InputDomain,
    generator: InputGenerator | None,
    options: MaximizeOptions,
    unit: int,
) -> _AscentResult:
    """Return the best ascent from several starting points, which are the same for every unit."""
    rng = np.random.default_rng(options.seed)
    count = _INPUT_START_COUNT if generator is None else _LATENT_START_COUNT
    evaluate, latents = partial(objective.compute_value_and_gradient, np.full(count, unit)), None
    if generator is None:
        noise = _START_NOISE * rng.normal(size=(count, *domain.mean.shape))
        starts: Floats = np.clip(
            domain.mean + noise * (domain.high - domain.low), domain.low, domain.high
        )
        starts = starts.astype(domain.mean.dtype)
        ends = optimize_inputs(evaluate, starts, domain, options)
    else:

        def evaluate_latents(latents: Floats) -> tuple[Floats, Floats]:
            activations, gradients = evaluate(generator.generate_inputs(latents))
            return activations, generator.compute_latent_gradients(latents, gradients)

        initial_latents: Any = rng.standard_normal(
            (count, generator.latent_shape[0]), dtype=np.float32
        )
        latents = optimize_latents(evaluate_latents, initial_latents, options)
        starts = generator.generate_inputs(initial_latents)
        ends = generator.generate_inputs(latents)
    before, after = (objective.compute_activations(inputs)[:, unit] for inputs in (starts, ends))
    best_index = int(after.argmax())
    latent = None if latents is None else latents[best_index].tolist()
    return _AscentResult(
        ends[best_index], float(before[best_index]), float(after[best_index]), latent
    )
