"""Every command for tables runs on a model of each library."""

import pytest
import statsmodels.api as sm

from tests.helpers.interpretable import NUMERIC_COLUMNS, fit_ebm, make_policies

FRAME = make_policies(80)
ROWS = ("--rows", "0-1")
LABELS = ("--target", "lapsed")
COMMANDS = {
    "shap": (),
    "lime": ROWS,
    "reasons": ("--refused", "1"),
    "counterfactual": ROWS,
    "anchors": ROWS,
    "similar": ROWS,
    "prototypes": (),
    "importance": LABELS,
    "effects": ("--features", "age"),
    "surrogate": ("--kind", "linear"),
    "evaluate": LABELS,
    "fairness": ("--sensitive", "urban", "--refused", "1"),
    "monitor": ("--background", FRAME),
    "check": (*LABELS, "--min-score", "roc_auc=0.5"),
}


@pytest.fixture(scope="module", params=["statsmodels", "interpret"])
def fitted_model(request):
    if request.param == "statsmodels":
        return sm.Probit(FRAME.lapsed, sm.add_constant(FRAME[NUMERIC_COLUMNS])).fit(disp=0)
    return fit_ebm(FRAME[NUMERIC_COLUMNS], FRAME.lapsed, interactions=1)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_reports_table_columns(xplain, fitted_model, command):
    result = xplain(command, fitted_model, FRAME, *COMMANDS[command])
    assert result["features"] == NUMERIC_COLUMNS
