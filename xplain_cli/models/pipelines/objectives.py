"""The training loss of a pipeline, looking through scikit-learn's meta-regressors."""

from dataclasses import replace
from typing import Any

from xplain_cli.models.adapters.objectives import Objective
from xplain_cli.models.pipelines.decomposition import DecomposedPipeline, decompose_pipeline


def resolve_objective(pipeline: DecomposedPipeline) -> Objective:
    """Return the final estimator's loss. A meta-regressor's is derived from its members'."""
    estimator, objective = pipeline.final_adapter.estimator, pipeline.final_adapter.get_objective()
    match objective.name:  # the class name, for a scikit-learn estimator without a loss
        case "TransformedTargetRegressor":
            # Only quantiles carry over from a transformed target to the original one.
            inner = _resolve_member_objective(estimator.regressor_)
            return inner if inner.kind == "quantile" else Objective()
        case "VotingRegressor" | "BaggingRegressor":
            objectives = {_resolve_member_objective(member) for member in estimator.estimators_}
            return objectives.pop() if len(objectives) == 1 else Objective()
        case "MultiOutputRegressor" | "RegressorChain":
            first = _resolve_member_objective(estimator.estimators_[0])
            return replace(first, levels=first.levels * len(estimator.estimators_))
        case "StackingRegressor":
            return _resolve_member_objective(estimator.final_estimator_)
    return objective


def _resolve_member_objective(member: Any) -> Objective:
    return resolve_objective(decompose_pipeline(member))
