"""Fitting and scoring the probes of layer outputs, by cross-validation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.preprocessing import StandardScaler

from xplain_cli import parallel
from xplain_cli.data.columns import Floats, Ints
from xplain_cli.methods.probe.options import ProbeOptions
from xplain_cli.methods.probe.result import Probe
from xplain_cli.results.result import Explains

_RIDGE_ALPHAS = np.logspace(-2, 4, 7)
_CONTROL_PREDICTION_COUNT, _MAX_SHUFFLE_COUNT = 200, 10
"""One shuffle of a few labels can resemble the true ones, so small samples get several."""
_MAX_CONTROL_FRACTION = 0.3
"""Of the distance from chance to 1. A control that covers more causes a warning."""
Folds = Sequence[tuple[Any, Any]]


class ProbeFeatures(NamedTuple):
    """The first three fields have an item for the input, and then one for each layer."""

    layer_names: Sequence[str | None]
    matrices: Sequence[Floats]
    """Each has shape (inputs, features)."""
    are_pooled: Sequence[bool]
    original: Floats
    """The matrix that each layer's features must reconstruct."""


def fit_probes(
    features: ProbeFeatures,
    label_texts: NDArray[Any],
    options: ProbeOptions,
    item_noun: str,
    groups: Ints | None = None,
) -> dict[str, Any]:
    """Return the fields of `ProbeResult` that hold the scores.

    Inputs with equal `groups` stay in one fold.
    """
    names, labels = np.unique(label_texts.astype(str), return_inverse=True)
    rng = np.random.default_rng(options.seed)
    shuffle_count = min(max(_CONTROL_PREDICTION_COUNT // len(labels), 1), _MAX_SHUFFLE_COUNT)
    shuffles = [rng.permutation(labels) for _ in range(shuffle_count)]
    splitter_type = StratifiedKFold if groups is None else StratifiedGroupKFold
    splitter = splitter_type(options.folds, shuffle=True, random_state=options.seed)
    folds, *control_folds = (list(splitter.split(y, y, groups)) for y in (labels, *shuffles))

    def fit_probe(chunk_slice: slice) -> Probe:
        depth, matrix = chunk_slice.start, features.matrices[chunk_slice.start]
        accuracies = _compute_fold_accuracies(matrix, labels, folds)
        controls = [
            float(np.mean(_compute_fold_accuracies(matrix, *control)))
            for control in zip(shuffles, control_folds, strict=True)
        ]
        r2 = _compute_reconstruction_r2(matrix, features.original, folds) if depth else None
        return Probe(
            layer=features.layer_names[depth],
            depth=depth,
            features=matrix.shape[1],
            pooled=features.are_pooled[depth],
            accuracy=float(np.mean(accuracies)),
            std=float(np.std(accuracies)),
            control=float(np.mean(controls)),
            reconstruction_r2=r2,
            max_control=max(controls),
        )

    probes = list(parallel.map_chunks(fit_probe, len(features.matrices), 1, "Probes"))
    chance = 1 / len(names)
    return {
        "explains": Explains("balanced_accuracy"),
        "warnings": _check_controls(probes, chance, f"{len(labels):,} {item_noun}s"),
        "labels": names.tolist(),
        "inputs": len(labels),
        "folds": options.folds,
        "shuffles": shuffle_count,
        "chance": chance,
        "probes": probes,
    }


def _check_controls(probes: Sequence[Probe], chance: float, sample_description: str) -> list[str]:
    """Return a warning if labels without any signal can score far above `chance`."""
    highest = max(probe.max_control or 0 for probe in probes)
    if highest - chance <= _MAX_CONTROL_FRACTION * (1 - chance):
        return []
    return [
        f"With {sample_description}, shuffled labels score up to {highest:.0%}, where chance is "
        f"{chance:.0%}. An accuracy up to that, and the differences between layers, may be noise. "
        "Give more inputs for each label."
    ]


def _standardize_fold(features: Floats, train: Any, test: Any) -> tuple[Floats, Floats]:
    scaler = StandardScaler().fit(features[train])
    # The floor prevents amplifying the rare activations of a nearly constant unit.
    stds = np.sqrt(scaler.var_)
    scaler.scale_ = np.maximum(stds, 1e-2 * np.median(stds)) + (stds == 0)
    return scaler.transform(features[train]), scaler.transform(features[test])


def _compute_fold_accuracies(features: Floats, labels: Any, folds: Folds) -> list[float]:
    accuracies = []
    for train, test in folds:
        train_features, test_features = _standardize_fold(features, train, test)
        probe = LogisticRegression(class_weight="balanced", tol=1e-3).fit(
            train_features, labels[train]
        )
        # Folds of whole groups may lack a label, which then has no recall.
        recall = recall_score(
            labels[test],
            probe.predict(test_features),
            labels=np.unique(labels[test]),
            average="macro",
        )
        accuracies.append(recall)
    return accuracies


def _compute_reconstruction_r2(features: Floats, original: Floats, folds: Folds) -> float | None:
    squared_error = 0.0
    for train, test in folds:
        train_features, test_features = _standardize_fold(features.astype(float), train, test)
        reconstructed = (
            RidgeCV(_RIDGE_ALPHAS).fit(train_features, original[train]).predict(test_features)
        )
        squared_error += ((reconstructed.reshape(len(test), -1) - original[test]) ** 2).sum()
    variance = ((original - original.mean(axis=0)) ** 2).sum()
    return float(1 - squared_error / variance) if variance else None
