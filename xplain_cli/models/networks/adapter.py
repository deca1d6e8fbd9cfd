"""The adapter for PyTorch networks that take a table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from xplain_cli.data.arrays import format_text_columns_error
from xplain_cli.data.columns import Floats
from xplain_cli.exceptions import InputError
from xplain_cli.models.adapters.base import Adapter, OutputSpec
from xplain_cli.models.networks.output_spec import UNDECLARED_OUTPUTS_NOTE, NetworkOutputSpec
from xplain_cli.models.networks.saved_scaling import check_table_scaling


class NetworkAdapter(Adapter):
    """Adapts a `Network` whose inputs are numeric columns."""

    decides_by_largest_score = True
    _output_spec: NetworkOutputSpec
    """Set by `infer_output_spec`."""

    def get_feature_names(self) -> tuple[Hashable, ...] | None:
        return Adapter(self.estimator.module).get_feature_names()

    def infer_output_spec(self, inputs: Any) -> OutputSpec:
        rows = _to_float_array(inputs)
        self._output_spec = self.estimator.infer_output_spec(rows, assume_classifier=False)
        check_table_scaling(self.estimator, rows)
        if self._output_spec.is_undeclared:
            self.estimator.notes.append(UNDECLARED_OUTPUTS_NOTE)
        return self._output_spec

    def check_target(self, target: Floats) -> None:
        if target.shape[1] == 1:
            self._output_spec.check_labels(target)

    def predict_scores(self, inputs: Any, output_spec: OutputSpec) -> Floats:
        return self._output_spec.to_predictions(self.estimator.predict(_to_float_array(inputs)))

    def predict_classes(self, inputs: Any) -> np.ndarray:
        return np.array(
            self._output_spec.to_decisions(self.estimator.predict(_to_float_array(inputs)))
        )


def _to_float_array(inputs: Any) -> Floats:
    try:
        return np.asarray(inputs, dtype=np.float64)
    except (ValueError, TypeError) as error:
        dtypes = pd.DataFrame(inputs).dtypes
        names = [name for name, dtype in dtypes.items() if dtype.kind not in "biuf"]
        raise InputError(format_text_columns_error(names)) from error
