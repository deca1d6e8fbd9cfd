"""Shapley values of tree models, with feature groups as the players."""

from xplain_cli.data.columns import Floats
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.data.groups import map_columns_to_groups
from xplain_cli.models.model import Model
from xplain_cli.shapley.explainer import Attribution, Explainer, ShapleyConfig, validate_background
from xplain_cli.trees.kernels.tree_shap import TreeBackground, build_tree_shap


def build_tree_explainer(model: Model, data: ExplanationData, config: ShapleyConfig) -> Explainer:
    """Build an explainer of the margin of a model whose trees could be converted."""
    trees = model.capabilities.trees
    assert trees is not None
    background = None
    if config.use_background:
        validate_background(data)
        background_inputs = trees.compute_inputs(data.background.feature_matrix)
        background = TreeBackground(background_inputs, data.background.weights, config.seed)
    tree_shap = build_tree_shap(
        trees.forests,
        config.outputs,
        map_columns_to_groups(data.groups)[trees.source_column_indices],
        group_count=len(data.groups),
        row_count=len(data.rows),
        background=background,
        interactions=config.interactions,
    )

    def explain_rows(feature_matrix: Floats) -> Attribution:
        return Attribution(*tree_shap.compute_values(trees.compute_inputs(feature_matrix)))

    sampling_note = (
        f"The trees' deepest paths were compared with a sample of {tree_shap.sample_size:,} of the "
        f"{len(data.background):,} background rows, so the values are estimates, with errors."
    )
    return Explainer(
        explain=explain_rows,
        base_values=tree_shap.base_values,
        method="tree",
        on_margin=True,
        exact=not tree_shap.sample_size,
        rows_per_chunk=tree_shap.rows_per_chunk,
        reference="background" if config.use_background else "tree_covers",
        background_row_count=len(data.background) if config.use_background else None,
        shortcut="trees",
        term_scale=trees.scale,
        notes=[sampling_note] if tree_shap.sample_size else [],
    )
