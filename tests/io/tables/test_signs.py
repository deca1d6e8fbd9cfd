"""Zero and NaN lose their sign when parsed, because methods sort rows by their bytes."""

import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tests.helpers.frames import make_normal_frame


@pytest.mark.parametrize(("unsigned", "signed"), [("0", "-0.0"), ("", "-nan")])
def test_sign_of_zero_or_nan_changes_no_result(xplain, unsigned, signed):
    frame = make_normal_frame(200, "ab")
    model = HistGradientBoostingRegressor(max_iter=10).fit(frame, frame.a + frame.b)

    def fit_surrogate(text):
        path = xplain.directory / "rows.csv"
        texts = frame.a.astype(str).mask(frame.a > 0, unsigned).mask(frame.a > 1, text)
        frame.assign(a=texts).to_csv(path, index=False)
        return xplain("surrogate", model, path) | {"run": None}

    assert fit_surrogate(signed) == fit_surrogate(unsigned)
