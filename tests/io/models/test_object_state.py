"""State that a library would execute, import or open is rejected; ordinary state is not.

Each payload is also loaded with `trust=True`, which proves that it works when nothing stops it.
"""

import builtins
import inspect
import operator
import pathlib
import pickle
import re
import sys
from fractions import Fraction
from functools import partial
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import FixedThresholdClassifier, RandomizedSearchCV
from sklearn.multioutput import RegressorChain
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import all_estimators

from tests.helpers.estimators import set_attributes
from tests.io.models.payloads import FILE_FORMATS, FRAME, Call, attach_payload, save_and_load
from xplain_cli.exceptions import InputError
from xplain_cli.io.models.object_state import UnsafeStateError, get_state_rules
from xplain_cli.io.models.pickles import load_pickle
from xplain_cli.io.models.unpickle_policy import UnpicklePolicy
from xplain_cli.parallel import safe_pickle
from xplain_cli.parallel.task_serialization import serialize_task


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


def build_distribution_payload(marker, template="\n{call}"):
    distribution = stats.uniform()
    distribution.dist._parse_arg_template += template.format(
        call=f"open({str(marker)!r}, 'w').close()"
    )
    return distribution


def test_distribution_template_is_not_executed_by_the_command(xplain, marker):
    model = attach_payload(build_distribution_payload(marker))
    assert "_parse_arg_template" in xplain.get_error("shap", model, FRAME)
    assert not marker.exists()
    xplain("shap", model, FRAME, "--trust")
    assert marker.exists()


@pytest.mark.parametrize("file_format", FILE_FORMATS)
@pytest.mark.parametrize("template", ["\n{call}", "\ndef f(a={call}): return a"])
def test_distribution_template_is_rejected_in_every_format(marker, file_format, template):
    # joblib writes an object array as a nested pickle, and reads it with its own unpickler.
    payload = np.array([build_distribution_payload(marker, template)], dtype=object)
    with pytest.raises(InputError, match=r"_parse_arg_template.*--trust"):
        save_and_load(payload, file_format)
    assert not marker.exists()
    save_and_load(payload, file_format, trust=True)
    assert marker.exists()


def test_distribution_template_cannot_be_passed_as_pairs_or_built_by_a_method(marker):
    distribution = build_distribution_payload(marker).dist
    pairs = tuple(distribution.__getstate__().items())
    with pytest.raises(InputError, match="not a dict"):
        save_and_load(Call(type(distribution), state=pairs))
    with pytest.raises(InputError, match="_construct_argparser"):
        save_and_load(stats.uniform().dist._construct_argparser)
    assert not marker.exists()


def test_every_scipy_distribution_loads():
    names = [name for name, value in vars(stats).items() if hasattr(value, "_parse_arg_template")]
    distributions = [getattr(stats, name) for name in names if name != "levy_stable"]
    assert len(distributions) > 100
    assert list(map(type, save_and_load(distributions))) == list(map(type, distributions))


@pytest.mark.parametrize("file_format", ["pickle0", "pickle5", "joblib"])
def test_randomized_search_and_distribution_methods_load(file_format):
    distributions = {"ridge__alpha": stats.loguniform(1, 2), "ridge__max_iter": stats.randint(5, 9)}
    pipeline = make_pipeline(FunctionTransformer(stats.norm(10, 5).cdf), Ridge())
    search = RandomizedSearchCV(pipeline, distributions, n_iter=1, cv=2).fit(FRAME, FRAME.a)
    assert np.array_equal(save_and_load(search, file_format).predict(FRAME), search.predict(FRAME))


def test_stored_method_name_cannot_write_a_file(marker):
    model = StackingRegressor([("inner", Ridge())])
    model.estimators_, model.stack_method_ = [np.ones(1)], ["dump"]
    with pytest.raises(InputError, match=r"StackingRegressor\.stack_method_"):
        save_and_load(model)
    with pytest.raises(AttributeError):  # `dump` returns no predictions
        save_and_load(model, trust=True).transform(str(marker))
    assert marker.exists()


@pytest.mark.parametrize("file_format", ["pickle0", "joblib", "skops"])
@pytest.mark.parametrize(
    ("value", "attribute"),
    [
        (set_attributes(StackingRegressor([]), stack_method_=["eval"]), "stack_method_"),
        (set_attributes(RegressorChain(Ridge()), chain_method_="to_csv"), "chain_method_"),
        (FixedThresholdClassifier(Ridge(), response_method="query"), "response_method"),
        (make_scorer(r2_score, response_method=["predict", "eval"]), "_response_method"),
        (SelectFromModel(Ridge(), importance_getter="fit.__globals__"), "importance_getter"),
        (TfidfVectorizer(input="filename"), "input"),
        (
            ColumnTransformer([], verbose_feature_names_out="{feature_name:{transformer_name.a}}"),
            "verbose_feature_names_out",
        ),
        (set_attributes(Ridge(), predict=np.sqrt), "predict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_interpreted_attribute_is_rejected(value, attribute, file_format):
    with pytest.raises(InputError, match=rf"{type(value).__name__}\.{attribute}'.*--trust"):
        save_and_load(value, file_format)
    assert type(save_and_load(value, file_format, trust=True)) is type(value)


def test_validated_list_cannot_be_modified_later_in_the_file():
    method_names = ["predict"]
    model = set_attributes(StackingRegressor([]), stack_method_=method_names)
    loaded_model, loaded_names = save_and_load((model, method_names))
    loaded_names[0] = "eval"
    assert loaded_model.stack_method_ == ["predict"]


def test_pickle_protocol_cannot_be_overridden_to_run_in_a_worker():
    # A worker unpickles without the policy whatever `__reduce_ex__` returns.
    state = {"__reduce_ex__": partial(max, 1)}
    for payload in (
        Call(Ridge, state=state),
        Call(partial, abs, state=(abs, (), {}, state)),
        Call(SimpleNamespace, state=state),
    ):
        with pytest.raises(InputError, match=r"overrides the method.*__reduce_ex__"):
            save_and_load(payload)
    namespace = {"size": 1}
    loaded, loaded_namespace = save_and_load(
        (Call(partial, abs, state=(abs, (), {}, namespace)), namespace)
    )
    loaded_namespace.update(state)
    assert vars(loaded) == {"size": 1}


@pytest.mark.parametrize(
    "call",
    [
        Call(xgboost.Booster, None, None, "absent.json"),
        Call(lightgbm.Booster, None, None, "absent.txt"),
        Call(type(stats.uniform()), Ridge()),
        Call(partial(CountVectorizer, input="filename")),
        Call(partial(lightgbm.LGBMRegressor, predict=abs)),
    ],
    ids=["xgboost", "lightgbm", "frozen", "partial", "keywords"],
)
def test_constructor_with_side_effects_is_rejected(call):
    with pytest.raises(InputError, match="calls the constructor"):
        save_and_load(call)


def test_restricted_class_is_not_constructed_at_prediction_time_or_in_a_worker():
    step = save_and_load(FunctionTransformer(partial(xgboost.Booster, model_file="absent.json")))
    with pytest.raises(UnsafeStateError):
        pickle.loads(serialize_task(step)).transform({})


def test_memory_map_is_loaded_as_an_array_and_cannot_create_a_file(tmp_path, marker):
    mapped = np.memmap(tmp_path / "weights", float, "w+", shape=2)
    for file_format in ("pickle5", "joblib"):
        assert type(save_and_load(mapped, file_format)) is np.ndarray
    payload = Call(np.memmap, str(marker), "uint8", "w+", 0, 1)
    with pytest.raises((TypeError, ValueError)):  # not valid arguments for an array
        save_and_load(payload)
    assert not marker.exists()
    save_and_load(payload, trust=True)
    assert marker.exists()


@pytest.mark.parametrize("file_format", ["pickle5", "skops"])
def test_pipeline_cache_directory_is_dropped(marker, file_format):
    pipeline = make_pipeline(StandardScaler(), Ridge(), memory=str(marker))
    save_and_load(pipeline, file_format).fit(FRAME, FRAME.a)
    assert not marker.exists()


@pytest.mark.parametrize("arguments", [(1,), ("Name", (), {})])
def test_type_is_callable_only_on_none(arguments):
    with pytest.raises(InputError, match=r"builtins\.type.*--trust"):
        save_and_load(Call(type, *arguments))


def test_path_has_no_file_methods(tmp_path):
    loaded = save_and_load(tmp_path)
    assert loaded == tmp_path
    assert not hasattr(loaded, "rename")


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("module", ["pathlib", "pathlib._local"])
def test_windows_path_loads_on_any_system(tmp_path, module, trust):
    content = f"c{module}\nWindowsPath\n(VC:/models\ntR.".encode()
    assert load_pickle(content, UnpicklePolicy(tmp_path, trust)) == pathlib.PureWindowsPath(
        "C:/models"
    )


def test_shared_function_cannot_be_modified(tmp_path):
    with pytest.raises(InputError, match="would alter 'clip' itself"):
        load_pickle(b"\x80\x02cnumpy\nclip\n}Vmarker\nK\x01sb.", UnpicklePolicy(tmp_path))
    assert not hasattr(np.clip, "marker")


def test_allowed_estimator_with_a_path_or_method_parameter_has_a_rule():
    """Fails when a new scikit-learn release adds a parameter that needs review."""
    suspicious = re.compile(
        r"^(input|memory)$|file|_dir|url|formula|getter|(response|stack|chain)_method"
    )
    unreviewed = [
        f"{name}.{parameter}"
        for name, cls in all_estimators()
        for parameter in inspect.signature(cls).parameters
        if suspicious.search(parameter)
        and not {parameter, f"{parameter}_"} & (get_state_rules(cls) or {}).keys()
    ]
    assert unreviewed == []


DATA_VALUES = {
    "zone": ZoneInfo("Europe/Paris"),
    "timestamp": pd.Timestamp("2024-03-31", tz=ZoneInfo("Europe/Paris")),
    "offsets": [
        pd.offsets.Day(),
        pd.offsets.BusinessHour(),
        pd.offsets.Week(weekday=1),
        pd.offsets.CustomBusinessDay(holidays=["2024-01-01"]),
        pd.DateOffset(months=1),
    ],
    "date_range": pd.date_range("2024", periods=2, freq="ME"),
    "periods": pd.period_range("2024", periods=2, freq="M"),
    "arrow": [
        pa.array([[1]]),
        pa.array([{"a": 1}]),
        pa.array(["a"]).dictionary_encode(),
        pa.array([0], pa.timestamp("s", "UTC")),
        pa.table({"a": [1]}),
    ],
    "extension_arrays": [
        pd.Series([1], dtype=dtype) for dtype in ("int64[pyarrow]", "UInt8", "Sparse[int]")
    ],
    "string_dtype": np.array(["a"], dtype=np.dtypes.StringDType(na_object=None)),
    "none_type": type(None),
    "test_results": [stats.kstest(FRAME.a, FRAME.b), stats.pearsonr(FRAME.a, FRAME.b)],
    "numbers": [Fraction(1, 3), np.poly1d([1, 2]), operator.itemgetter(0)],
}
if sys.version_info >= (3, 15):
    DATA_VALUES["frozendict"] = builtins.frozendict(a=1)


@pytest.mark.parametrize("name", DATA_VALUES)
@pytest.mark.parametrize("file_format", ["pickle4", "pickle5", "joblib"])
def test_data_type_loads_without_trust(name, file_format):
    loaded = save_and_load(DATA_VALUES[name], file_format)
    addresses = re.compile(r"0x[0-9a-f]+")
    assert addresses.sub("", repr(loaded)) == addresses.sub("", repr(DATA_VALUES[name]))


SCALARS = st.none() | st.integers() | st.text() | st.binary() | st.dates() | st.decimals(0, 1)


@given(
    st.recursive(
        SCALARS | st.frozensets(SCALARS),
        lambda values: st.lists(values) | st.tuples(values) | st.dictionaries(st.text(), values),
        max_leaves=8,
    ),
    st.sampled_from(["pickle0", "pickle2", "pickle5", "joblib"]),
)
def test_plain_attribute_survives_any_protocol(value, file_format):
    assert save_and_load(set_attributes(LinearRegression(), note=value), file_format).note == value


def test_checkpoint_reader_builds_only_data(marker):
    for payload in (Call(open, str(marker), "w"), build_distribution_payload(marker), Ridge()):
        with pytest.raises(safe_pickle.UnsafeObjectError):
            safe_pickle.decode_chunk(pickle.dumps(payload))
    with pytest.raises(safe_pickle.UnsafeObjectError):
        safe_pickle.decode_chunk(
            pickle.dumps(Call(safe_pickle._build_record, "pathlib", "Path", {}))
        )
    assert not marker.exists()
