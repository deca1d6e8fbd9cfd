"""The one-column curves of any set of rows, on grids that all the sets share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import Dataset
from xplain_cli.methods.effects.dependence import Sweep, compute_partial_dependence
from xplain_cli.methods.effects.grids import GridAxis
from xplain_cli.methods.effects.result import Curve, EffectKind, Infinity, Missing
from xplain_cli.models.model import Model
from xplain_cli.stats.weights import compute_mean


@dataclass(frozen=True)
class CurveBuilder:
    """Computes the curves of the features in `axes` for a set of rows."""

    model: Model
    outputs: list[int]
    kind: EffectKind
    axes: Sequence[GridAxis]
    reference: Dataset
    """The rows that `axes` were built from."""

    @property
    def sweeps(self) -> list[Sweep]:
        return [Sweep(axis.columns, axis.evaluated_points) for axis in self.axes]

    def compute_means(self, rows: Dataset) -> list[Floats]:
        """Compute the ALE or partial dependence of `rows`: (points, outputs) for each axis."""
        if self.kind != "ale":
            return compute_partial_dependence(self.model, rows, self.sweeps, self.outputs, "Curves")

        from xplain_cli.methods.effects.ale import compute_ale

        return compute_ale(self.model, rows, [[axis] for axis in self.axes], self.outputs)

    def build_curves(
        self, means: Sequence[Floats], rows: Dataset, density_rows: Dataset
    ) -> list[Curve]:
        """Build a curve for each axis and output from the `means` of `rows`.

        Densities and shares describe `density_rows`.
        """
        curves = []
        for axis, mean in zip(self.axes, means, strict=True):
            grid = axis.decode_points(axis.points)
            density = axis.compute_density(density_rows, self.reference)
            is_missing = axis.is_missing(density_rows.feature_matrix)
            missing_share = float(compute_mean(is_missing, density_rows.weights))
            infinities = self._compute_infinities(axis, rows, density_rows)
            curves += [
                Curve(
                    feature=axis.group.name,
                    kind=self.kind,
                    class_=self.model.labels[output],
                    scale=axis.scale,
                    grid=grid,
                    mean=values[: len(grid)],
                    missing=Missing(values[-1], missing_share) if axis.missing_fraction else None,
                    density=density,
                    infinities=entries,
                    undersampled=axis.undersampled,
                )
                for output, values, entries in zip(
                    self.outputs, mean.T.tolist(), infinities, strict=True
                )
            ]
        return curves

    def _compute_infinities(
        self, axis: GridAxis, rows: Dataset, density_rows: Dataset
    ) -> list[list[Infinity]]:
        """Evaluate each output's curve at the column's infinite values, as for missing values."""
        infinities, is_ale = list(axis.infinity_fractions), self.kind == "ale"
        if infinities and is_ale:
            has_position = ~np.isnan(axis.compute_positions(rows.feature_matrix))
            rows = rows.select_rows(np.flatnonzero(has_position))
        if not infinities or not len(rows):
            return [[] for _ in self.outputs]
        sweep = Sweep(axis.columns, np.array(infinities)[:, None])
        (means,) = compute_partial_dependence(
            self.model, rows, [sweep], self.outputs, "Infinite values"
        )
        if is_ale:
            predictions = self.model.predict(rows.feature_matrix)[:, self.outputs]
            means -= compute_mean(predictions, rows.weights)
        is_equal = density_rows.feature_matrix[:, axis.columns] == infinities
        shares = compute_mean(is_equal, density_rows.weights).tolist()
        return [
            [
                Infinity("inf" if value > 0 else "-inf", mean, share)
                for value, mean, share in zip(infinities, values, shares, strict=True)
            ]
            for values in means.T.tolist()
        ]
