"""Models that evaluate a known formula, and a wrapper that hides a model's structure."""

import numpy as np
import pandas as pd


class FormulaModel:
    """A regressor that evaluates a Python expression in its columns."""

    def __init__(self, expression, columns):
        self.expression, self.feature_names_in_ = expression, np.array(list(columns), dtype=object)

    def predict(self, frame):
        columns = {name: frame[name].to_numpy() for name in frame}
        return np.zeros(len(frame)) + eval(self.expression, {"np": np, "pd": pd}, columns)


class ArrayFunctionModel:
    """A model without column names, given by a function of the feature matrix."""

    def __init__(self, function):
        self.function = function

    def predict(self, rows):
        return self.function(np.asarray(rows, dtype=float))


class FunctionModel:
    """A model given by a function of the frame."""

    def __init__(self, function, frame):
        self.function, self.feature_names_in_ = function, np.array(frame.columns)

    def predict(self, frame):
        return np.asarray(self.function(frame))


class BlackBoxModel:
    def __init__(self, model):
        self.model, self.feature_names_in_ = model, model.feature_names_in_

    def predict(self, frame):
        return self.model.predict(frame)
