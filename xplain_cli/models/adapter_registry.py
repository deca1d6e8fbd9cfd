"""Select the adapter for an estimator, importing only the library that it comes from."""

from collections.abc import Callable
from typing import Any

from xplain_cli.models.adapters import get_library_name, is_network
from xplain_cli.models.adapters.base import Adapter
from xplain_cli.models.onnx import is_onnx_model


def _create_xgboost_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.xgboost import create_xgboost_adapter

    return create_xgboost_adapter(estimator)


def _create_lightgbm_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.lightgbm import create_lightgbm_adapter

    return create_lightgbm_adapter(estimator)


def _create_catboost_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.catboost import create_catboost_adapter

    return create_catboost_adapter(estimator)


def _create_sklearn_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.sklearn import create_sklearn_adapter

    return create_sklearn_adapter(estimator)


def _create_statsmodels_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.statsmodels.adapter import StatsmodelsAdapter

    return StatsmodelsAdapter(estimator)


def _create_interpret_adapter(estimator: Any) -> Adapter:
    from xplain_cli.models.adapters.ebm import create_interpret_adapter

    return create_interpret_adapter(estimator)


ADAPTER_FACTORIES: dict[str, Callable[[Any], Adapter]] = {
    "xgboost": _create_xgboost_adapter,
    "lightgbm": _create_lightgbm_adapter,
    "catboost": _create_catboost_adapter,
    "sklearn": _create_sklearn_adapter,
    "statsmodels": _create_statsmodels_adapter,
    "interpret": _create_interpret_adapter,
}
"""The adapter factory for each top-level package. Each imports its library when called."""


def create_adapter(estimator: Any) -> Adapter:
    """Return the adapter for `estimator`'s library.

    A user's subclass of a library class gets the generic adapter, since it may override `predict`.
    """
    if isinstance(estimator, Adapter):
        return estimator
    if is_network(estimator):
        from xplain_cli.models.networks.adapter import NetworkAdapter

        return NetworkAdapter(estimator)
    if is_onnx_model(estimator):
        from xplain_cli.models.onnx.adapter import create_onnx_adapter

        return create_onnx_adapter(estimator)
    return ADAPTER_FACTORIES.get(get_library_name(estimator), Adapter)(estimator)
