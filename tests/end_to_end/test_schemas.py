"""The `xplain` fixture holds every result to its schema. Here: the schemas can say no."""

import pytest
from jsonschema import ValidationError

from tests.helpers.workspace import get_validator


@pytest.mark.parametrize(
    "spoil",
    [
        lambda result: result.pop("features"),
        lambda result: result.pop("schema_version"),
        lambda result: result.update(command="lime"),
        lambda result: result["rows"][0].pop("base_value"),
        lambda result: result["rows"][0]["values"].update(bmi="high"),
    ],
)
def test_a_spoilt_result_is_refused(xplain, samples, spoil):
    result = xplain("shap", *samples["diabetes"], "--rows", 0)
    spoil(result)
    with pytest.raises(ValidationError):
        get_validator("shap").validate(result)
