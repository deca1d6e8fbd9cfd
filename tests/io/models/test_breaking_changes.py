"""Models that another scikit-learn loads without error but predicts wrongly with are rejected."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from tests.helpers.estimators import set_attributes
from tests.helpers.frames import make_normal_frame
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.breaking_changes import check_sklearn_compatibility
from xplain_cli.io.models.versions import VersionMismatch, parse_release


def check_versions(model, trained, installed):
    wrapped = SimpleNamespace(members={"a": make_pipeline(model)})
    wrapped.itself = wrapped
    check_sklearn_compatibility(
        Path("m.pkl"), wrapped, [VersionMismatch("scikit-learn", trained, installed)]
    )


@pytest.mark.parametrize(
    ("model", "before", "after"),
    [
        (PLSRegression(), "1.4.2", "1.5.0"),
        (set_attributes(AdaBoostClassifier(), algorithm="SAMME.R"), "1.5.2", "1.6.0"),
        (
            set_attributes(LogisticRegression(solver="liblinear"), classes_=[0, 1, 2]),
            "1.7.2",
            "1.8.0",
        ),
        (
            set_attributes(LogisticRegressionCV(), classes_=[0, 1, 2], multi_class="ovr"),
            "1.7.2",
            "1.8.0",
        ),
        (
            set_attributes(LogisticRegression(), classes_=[0, 1], multi_class="multinomial"),
            "1.7.2",
            "1.8.0",
        ),
        (CalibratedClassifierCV(GaussianNB()), "1.9.1", "1.10.0"),
    ],
)
def test_breaking_change_is_rejected_only_across_its_release(model, before, after):
    for trained, installed in [(before, after), (after, before)]:
        with pytest.raises(InputError, match=f"{type(model).__name__}.*scikit-learn=={trained}"):
            check_versions(model, trained, installed)
    check_versions(model, "1.3.0", before)
    check_versions(model, after, "1.11.0")


@pytest.mark.parametrize(
    "model",
    [
        set_attributes(AdaBoostClassifier(), algorithm="SAMME"),
        set_attributes(LogisticRegression(solver="liblinear"), classes_=[0, 1], multi_class="ovr"),
        set_attributes(LogisticRegression(), classes_=[0, 1, 2], multi_class="auto"),
        CalibratedClassifierCV(LinearSVC()),
    ],
)
def test_unaffected_settings_load(model):
    check_versions(model, "1.4.2", "1.10.0")


def test_command_rejects_model_with_breaking_change(xplain, monkeypatch):
    frame = make_normal_frame(30, "ab")
    model = CalibratedClassifierCV(GaussianNB(), cv=2).fit(frame, frame["a"] > 0)
    other = "1.9.1" if parse_release(sklearn.__version__) >= (1, 10) else "1.10.0"
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", other)
        path = xplain.save_input(model)
    assert "changed how its CalibratedClassifierCV predicts" in xplain.get_error(
        "shap", path, frame
    )
