"""The row limit of each method. Limits never depend on timing, so reports are reproducible."""

from dataclasses import dataclass

from xplain_cli.models.model import Model

_MIN_ROWS, _MAX_ROWS = 100, 5_000
_MAX_TABLE_VALUES = 100_000
_MAX_NODE_VISITS = 500_000_000
_MAX_BLACK_BOX_ROWS, _MAX_BLACK_BOX_VALUES, _MIN_BLACK_BOX_ROWS = 200, 3_000, 10
_MAX_COMPOSITE_ROWS, _MAX_COMPOSITE_VALUES, _MAX_COMPOSITE_NODE_VISITS = 1_000, 15_000, 50_000_000
_TABLE_ROWS_PER_ANCHOR_SEARCH = 5
_MAX_SUMMARIZED_ROWS = 500
_MAX_CURVES, _MAX_BLACK_BOX_CURVES = 200, 30
_MAX_POPULATION_VALUES, _MIN_POPULATION_ROWS = 250_000, 500


@dataclass(frozen=True)
class RowLimits:
    """The maximum number of rows for each kind of method."""

    table: int
    """For the methods whose results appear in the table of rows."""
    summarized: int
    """For the per-row methods that the page only summarizes."""
    population: int
    """For the methods that describe the whole model."""
    curves: int = _MAX_CURVES
    """The number of features that get an effect curve on the page."""

    @property
    def anchor_searches(self) -> int:
        """The most rows that get their own search for an anchor on the page."""
        all_of_small_table = min(self.table, _MAX_BLACK_BOX_ROWS)
        return max(self.table // _TABLE_ROWS_PER_ANCHOR_SEARCH, all_of_small_table)


def choose_row_limits(model: Model) -> RowLimits:
    """Derive the limits from the model's type, column count and node count."""
    model = model.without_offset
    column_count = len(model.columns)
    population = _clip_and_round(
        _MAX_POPULATION_VALUES // column_count, _MIN_POPULATION_ROWS, _MAX_ROWS
    )
    capabilities = model.capabilities
    ensemble = None if capabilities.trees else capabilities.weighted_ensemble
    member_trees = [
        member.capabilities.trees for member in (ensemble.members if ensemble else [model])
    ]
    node_count = sum(
        len(forest.left) for trees in member_trees if trees for forest in trees.forests
    )
    if node_count:
        table = _clip_and_round(
            min(_MAX_TABLE_VALUES // column_count, _MAX_NODE_VISITS // node_count),
            _MIN_ROWS,
            _MAX_ROWS,
        )
    elif capabilities.linear or capabilities.term_tables or capabilities.weighted_ensemble:
        table = _clip_and_round(_MAX_TABLE_VALUES // column_count, _MIN_ROWS, _MAX_ROWS)
    else:
        return _choose_sampling_limits(model, population)
    return RowLimits(table, min(table, _MAX_SUMMARIZED_ROWS), population)


def _choose_sampling_limits(model: Model, population: int) -> RowLimits:
    """Each row costs thousands of predictions, and more with each additional column."""
    column_count = len(model.columns)
    table = summarized = _clip_and_round(
        _MAX_BLACK_BOX_VALUES // column_count, _MIN_BLACK_BOX_ROWS, _MAX_BLACK_BOX_ROWS
    )
    if composite := model.capabilities.composite:  # its leaf masks replace most predictions
        node_count = 1 + sum(len(forest.left) for forest in composite.forests)
        count = min(_MAX_COMPOSITE_VALUES // column_count, _MAX_COMPOSITE_NODE_VISITS // node_count)
        table = _clip_and_round(count, summarized, _MAX_COMPOSITE_ROWS)
    population = max(population // 5, _MIN_POPULATION_ROWS)
    return RowLimits(table, summarized, population, _MAX_BLACK_BOX_CURVES)


def _clip_and_round(count: int, min_count: int, max_count: int) -> int:
    """Clip `count` to the bounds, and round it down to two significant digits."""
    count = max(min_count, min(count, max_count))
    return count - count % 10 ** max(len(str(count)) - 2, 0)
