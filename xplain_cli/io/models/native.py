"""Detecting and loading the native file formats of XGBoost, LightGBM and CatBoost."""

import json
import math
import re
from pathlib import Path
from typing import Any

_HEADER_BYTES = 4096
_CATBOOST_MAGIC = b"CBM1"


def is_xgboost(content: bytes) -> bool:
    """Whether `content` is an XGBoost model in JSON or UBJSON."""
    return _is_json_object(content) and b"learner_model_param" in content


def is_lightgbm(content: bytes) -> bool:
    """Whether `content` is a LightGBM text model."""
    return re.match(rb"tree\r?\nversion=", content) is not None


def is_catboost(content: bytes) -> bool:
    """Whether `content` is a CatBoost model in its binary or JSON format."""
    is_json = _is_json_object(content) and b'"features_info"' in content
    return is_json or content.startswith(_CATBOOST_MAGIC)


def _is_json_object(content: bytes) -> bool:
    return content[:_HEADER_BYTES].lstrip().startswith(b"{")


def load_xgboost(content: bytes) -> Any:
    """Load an XGBoost model as the estimator that saved it, or else as a booster."""
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    # Unlike a bare booster, an estimator stops at its best iteration, so its type is restored.
    metadata = json.loads(booster.attr("scikit_learn") or "{}")
    estimator_class = {
        "classifier": xgboost.XGBClassifier,
        "regressor": xgboost.XGBRegressor,
        "ranker": xgboost.XGBRanker,
    }.get(metadata.get("_estimator_type"))
    if estimator_class is None:
        return booster
    # Only XGBoost 1 stored `missing`.
    estimator = estimator_class(missing=metadata.get("missing", math.nan))
    estimator.load_model(bytearray(content))
    return estimator


def load_lightgbm(content: bytes) -> Any:
    """Load a LightGBM text model as a booster."""
    import lightgbm

    # LightGBM aborts the process on CRLF line endings or a truncated file.
    text = content.decode().replace("\r\n", "\n")
    if "\nend of trees" not in text:
        raise EOFError("the file is truncated")
    return lightgbm.Booster(model_str=text)


def load_catboost(path: Path, content: bytes) -> Any:
    """Load the CatBoost model at `path`, whose bytes are `content`."""
    import catboost

    file_format = "cbm" if content.startswith(_CATBOOST_MAGIC) else "json"
    model = catboost.CatBoost().load_model(str(path), format=file_format)
    # Only the regressor applies the inverse link of a loss, as for Poisson or RMSEWithUncertainty.
    # A file with no training parameters comes from `sum_models`, which returns the base class.
    parameters = json.loads(model.get_metadata().get("params") or "{}")
    loss = parameters.get("loss_function", {}).get("type", "")
    is_regressor = bool(loss) and catboost.core.is_regression_objective(loss)
    if is_regressor:
        return catboost.CatBoostRegressor().load_model(str(path), format=file_format)
    return model
