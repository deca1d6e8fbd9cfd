"""The unpickling policy for statsmodels and EBM files. A payload touches only a temporary file."""

import copy
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.base.data import ModelData

from tests.helpers.interpretable import NUMERIC_COLUMNS, fit_ebm, make_policies
from tests.io.models.payloads import Call, save_and_load
from xplain_cli.io.models.blockers import BlockedError
from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy

FRAME = make_policies(60)
INPUTS = FRAME[NUMERIC_COLUMNS]


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "evaluated"


def make_formula(marker):
    return f"I(open({str(marker)!r}, 'w').close() or age) + load + urban - 1"


@pytest.mark.parametrize("file_format", ["pickle2", "pickle5", "joblib"])
def test_formula_is_evaluated_only_with_trust(marker, file_format):
    results = smf.ols(f"cost ~ {make_formula(marker)}", FRAME).fit()
    marker.unlink()
    for settings in ({}, {"trusted_packages": ("statsmodels",)}):
        with pytest.raises(BlockedError, match=r"formula, which is Python code.*--trust"):
            save_and_load(results, file_format, **settings)
    assert not marker.exists()
    save_and_load(results, file_format, trust=True)
    assert marker.exists()


@pytest.mark.parametrize("is_real_model", [True, False])
def test_formula_that_only_predict_evaluates_is_rejected(marker, is_real_model):
    results = sm.OLS(FRAME.cost, INPUTS).fit()._results
    if not is_real_model:
        results.model = SimpleNamespace(predict=np.add)
    vars(results.model).update(formula="", model_spec=make_formula(marker))
    with pytest.raises(BlockedError, match="--trust"):
        save_and_load(results)
    assert not marker.exists()
    save_and_load(results, trust=True)._transform_predict_exog(FRAME)
    assert marker.exists()


def test_formula_that_only_copying_evaluates_is_rejected(marker, monkeypatch):
    results = sm.OLS(FRAME.cost, INPUTS).fit()
    data = results.model.data
    vars(data).update(model_spec=1, frame=FRAME, formula=f"cost ~ {make_formula(marker)}")
    with monkeypatch.context() as patch:
        patch.delattr(ModelData, "__getstate__")  # it would add `restore_model_spec`
        with pytest.raises(BlockedError, match="formula, which is Python code"):
            save_and_load(results)
    assert not marker.exists()
    copy.copy(data)
    assert marker.exists()


def test_model_constructor_is_not_callable():
    with pytest.raises(BlockedError, match="constructor of 'OLS'"):
        save_and_load(Call(sm.OLS, FRAME.cost, INPUTS))


def test_ebm_cuts_must_be_arrays():
    ebm = fit_ebm(INPUTS, FRAME.lapsed, interactions=0)
    np.testing.assert_array_equal(save_and_load(ebm, "joblib").predict(INPUTS), ebm.predict(INPUTS))
    ebm.bins_[0][0] = SimpleNamespace(shape=(1,))
    with pytest.raises(BlockedError, match="bins_"):
        save_and_load(ebm)


@pytest.mark.parametrize(
    ("package", "distribution", "fit"),
    [
        ("statsmodels", "statsmodels", lambda: sm.Logit(FRAME.lapsed, INPUTS).fit(disp=0)),
        ("interpret", "interpret-core", lambda: fit_ebm(INPUTS, FRAME.lapsed, interactions=0)),
    ],
)
def test_missing_library_gets_install_command(monkeypatch, package, distribution, fit):
    content = pickle.dumps(fit())

    def find_spec(name, *arguments):
        if name == package:
            raise ModuleNotFoundError(name=name)

    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])
    with pytest.raises(BlockedError, match=f"pip install {distribution}$"):
        load_pickle(content, UnpicklePolicy(Path("model")))
