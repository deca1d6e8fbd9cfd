"""Selection of the Shapley algorithm for a model."""

from dataclasses import replace

from xplain_cli.data.dataset import ExplanationData
from xplain_cli.models.model import Model
from xplain_cli.models.offsets import OffsetModel
from xplain_cli.shapley.ensemble import build_ensemble_explainer
from xplain_cli.shapley.explainer import (
    Explainer,
    ShapleyConfig,
    should_explain_margin,
    validate_background,
)
from xplain_cli.shapley.native import build_native_explainer
from xplain_cli.shapley.offsets import build_offset_explainer
from xplain_cli.shapley.verification import add_verification


def select_explainer(model: Model, data: ExplanationData, config: ShapleyConfig) -> Explainer:
    """Build the fastest explainer of `model`, with `data.groups` as the players.

    Its `explain` verifies every row against the model, and may raise `ShortcutMismatch`.
    """
    data = replace(data, background=data.background.drop_zero_weight_rows())
    explainer = add_verification(model, _select_algorithm(model, data, config), config.outputs)
    if explainer.reference == "tree_covers":
        return explainer
    names = data.find_unmeasured_features()
    return replace(explainer, unmeasured_features=names)


def _select_algorithm(model: Model, data: ExplanationData, config: ShapleyConfig) -> Explainer:
    """Algorithms are imported lazily, since some of them load numba."""
    on_margin = should_explain_margin(model, config)
    if not model.pipeline.final_adapter.has_tree_covers:
        config = replace(config, use_background=True)
    if on_margin and isinstance(model, OffsetModel):
        return build_offset_explainer(model, data, config, _select_algorithm)
    if config.use_shap_backend:
        from xplain_cli.shapley.shap_backend import build_backend_explainer

        return build_backend_explainer(model, data, config)
    use_covers = on_margin and not config.use_background
    if use_covers and (native := build_native_explainer(model, data, config)):
        return native
    if on_margin and (derived := _try_derived_explainer(model, data, config)):
        return derived
    if on_margin and model.capabilities.trees:
        from xplain_cli.shapley.tree import build_tree_explainer

        return build_tree_explainer(model, data, config)
    if model.capabilities.weighted_ensemble:
        return build_ensemble_explainer(model, data, config, _select_algorithm)
    validate_background(data)
    if on_margin and model.capabilities.linear:
        from xplain_cli.shapley.linear import build_linear_explainer

        return build_linear_explainer(model, data, config)
    if on_margin and model.capabilities.term_tables:
        from xplain_cli.shapley.term_tables import build_term_table_explainer

        return build_term_table_explainer(model, data, config)
    from xplain_cli.shapley.agnostic import build_agnostic_explainer

    return build_agnostic_explainer(model, data, config, on_margin)


def _try_derived_explainer(
    model: Model, data: ExplanationData, config: ShapleyConfig
) -> Explainer | None:
    # `linear` covers steps such as PCA, which mix columns but keep the margin additive.
    if config.interactions or model.capabilities.linear or not model.capabilities.derived:
        return None
    from xplain_cli.shapley.derived import build_derived_explainer

    validate_background(data)
    return build_derived_explainer(model, data, config)


def get_attribution_unit(model: Model, explainer: Explainer) -> str:
    """Return the unit of the values of `explainer`."""
    margin = model.capabilities.margin if explainer.on_margin else None
    return margin.unit if margin else model.unit
