"""The runners of the methods that explain a model on a table."""

from typing import TYPE_CHECKING, Any

from xplain_cli.api.context import RunContext
from xplain_cli.exceptions import OptionError
from xplain_cli.methods.registry import load_method
from xplain_cli.results.result import Result

if TYPE_CHECKING:
    from xplain_cli.methods.describe.options import DescribeOptions
    from xplain_cli.methods.shap.options import ShapOptions


def run_table_method(context: RunContext, method: str, options: Any) -> Result:
    """Load the model and the tables, and run the entry `method` of the registry."""
    context.record_options(options)
    model, data = context.prepare_inputs(context.load_model())
    return context.finish_result(load_method(method).run(model, data, options), data)


def run_table_shap(context: RunContext, options: ShapOptions) -> Result:
    """Run `shap`, and add the column profiles from which `diff` finds changes in the data."""
    from xplain_cli.results.column_profile import build_column_profiles

    context.record_options(options)
    model, data = context.prepare_inputs(context.load_model())
    result: Any = load_method("shap").run(model, data, options)
    result.column_profiles = build_column_profiles(data.rows)
    return context.finish_result(result, data)


def describe_without_data(context: RunContext, options: DescribeOptions) -> Result:
    """Run `describe` on the model alone. Raise OptionError for an option that needs DATA."""
    from xplain_cli.methods.describe.compute import compute_without_data

    common = context.request.common
    if common.rows or common.ids or common.where or common.sample or common.background:
        raise OptionError(
            "--rows, --ids, --where, --sample and --background need DATA. Give it after MODEL."
        )
    if common.after_step is not None:
        raise OptionError("--after-step needs DATA. Give it after MODEL.")
    context.record_options(options)
    return context.finish_result(compute_without_data(context.load_model(), options))
