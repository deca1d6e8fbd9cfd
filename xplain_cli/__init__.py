"""Explain trained models in batches, from Python or from the command line.

The functions are imported on first use, and the numerical libraries on the first call.
"""

from typing import TYPE_CHECKING

from xplain_cli.exceptions import (
    AmbiguityError,
    InputError,
    OptionError,
    OutputError,
    PredictionError,
    XplainError,
)
from xplain_cli.version import __version__

__all__ = [
    "AmbiguityError",
    "InputError",
    "OptionError",
    "OutputError",
    "PredictionError",
    "XplainError",
    "__version__",
    "build_report",
    "check_model",
    "compare_models",
    "compute_effects",
    "compute_importance",
    "compute_lime_weights",
    "compute_reasons",
    "compute_saliency",
    "compute_shap_values",
    "describe_model",
    "evaluate_model",
    "find_anchors",
    "find_counterfactuals",
    "find_prototypes",
    "find_similar_rows",
    "fit_surrogate",
    "inspect_layers",
    "load_result",
    "maximize_activation",
    "measure_fairness",
    "monitor_drift",
    "plot_result",
    "probe_layers",
    "save_result",
]

if TYPE_CHECKING:
    from xplain_cli.api.functions import (
        build_report,
        check_model,
        compare_models,
        compute_effects,
        compute_importance,
        compute_lime_weights,
        compute_reasons,
        compute_saliency,
        compute_shap_values,
        describe_model,
        evaluate_model,
        find_anchors,
        find_counterfactuals,
        find_prototypes,
        find_similar_rows,
        fit_surrogate,
        inspect_layers,
        maximize_activation,
        measure_fairness,
        monitor_drift,
        probe_layers,
    )
    from xplain_cli.api.results import load_result, plot_result, save_result
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name in ("load_result", "plot_result", "save_result"):
            from xplain_cli.api import results as module
        else:
            from xplain_cli.api import functions as module
        return getattr(module, name)

    def __dir__() -> list[str]:
        return __all__
