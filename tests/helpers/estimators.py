"""Sample tables, and preparing a saved model for them without running a method."""

from pathlib import Path

import pandas as pd

from tests.helpers.workspace import ROOT
from xplain_cli.api.request import CommonOptions
from xplain_cli.io.models.loading import load_model
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.tables.loading import read_tables

CREDIT = pd.read_csv(ROOT / "sample_data" / "credit.csv")
DIABETES = pd.read_csv(ROOT / "sample_data" / "diabetes.csv")
PROGRESSION = DIABETES.pop("progression")


def prepare_saved_model(xplain, saved, table, /, background=None, **options):
    """Return the Model and data for a model and a table, each a path or an object to save first."""
    background = None if background is None else Path(xplain.save_input(background))
    common_options = CommonOptions(background=background, **{"trust": True} | options)
    loaded_model = load_model(Path(xplain.save_input(saved)), common_options)
    return prepare_inputs(
        loaded_model,
        read_tables(Path(xplain.save_input(table)), common_options),
        common_options,
        common_options,
    )


def predict_saved_model(xplain, saved, table, /, **options):
    """Return the last output for each row, asserting that there is no warning."""
    model, data = prepare_saved_model(xplain, saved, table, **options)
    assert model.diagnostics.warnings + data.warnings == []
    return model.predict(data.rows.feature_matrix)[:, -1]


def get_evidence(model, subject):
    (evidence,) = (
        resolution.evidence
        for resolution in model.diagnostics.resolutions
        if resolution.subject == subject
    )
    return evidence


def set_attributes(instance, **attributes):
    vars(instance).update(attributes)
    return instance


def get_records(dataset):
    return [(dataset.get_row_id(row), dataset.get_row_values(row)) for row in range(len(dataset))]
