"""The table of commands. It imports no numerical library; each runner imports what it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xplain_cli.api import option_types
from xplain_cli.api.request import (
    INPUT_OPTIONS,
    CommonOptions,
    Request,
    reject_inapplicable_options,
)
from xplain_cli.exceptions import OptionError
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.options import OptionSpec, get_option_specs

if TYPE_CHECKING:
    from xplain_cli.api.context import RunContext
    from xplain_cli.methods.describe.options import DescribeOptions
    from xplain_cli.methods.evaluate.options import EvaluateOptions
    from xplain_cli.methods.lime.image.options import ImageLimeOptions
    from xplain_cli.methods.lime.options import LimeOptions
    from xplain_cli.methods.lime.text.options import TextLimeOptions
    from xplain_cli.methods.shap.image.options import ImageShapOptions
    from xplain_cli.methods.shap.options import ShapOptions
    from xplain_cli.methods.shap.text.options import TextShapOptions
    from xplain_cli.results.result import Result
    from xplain_cli.workflows.check.options import CheckOptions
    from xplain_cli.workflows.diff.options import DiffOptions
    from xplain_cli.workflows.monitor.options import MonitorOptions
    from xplain_cli.workflows.report.unstructured.options import UnstructuredReportOptions

_AFTER_STEP_REFUSALS = {
    "check": "its rules are about the table's columns, which the step may rename or combine",
    "counterfactual": "a derived column cannot change without the columns that it is derived from",
    "monitor": "the step may hide a fault in the table, such as missing values that it imputes",
    **dict.fromkeys(("layers", "maximize", "probe", "saliency"), "it explains a whole network"),
}


@dataclass(frozen=True)
class Command:
    """A command's name, the classes that declare its options, and the function that runs it."""

    name: str
    runner: Callable[..., Result]
    """Called with a RunContext, and then an instance of each of `option_types`."""
    load_option_types: Callable[[], tuple[type, ...]]

    @cached_property
    def option_types(self) -> tuple[type, ...]:
        """Beside CommonOptions. Where several declare one option, the first declaration applies."""
        return self.load_option_types()

    @cached_property
    def option_specs(self) -> dict[str, OptionSpec]:
        """Every option of the command, by field name."""
        specs: dict[str, OptionSpec] = {}
        for options_type in (CommonOptions, *self.option_types):
            for spec in get_option_specs(options_type):
                specs.setdefault(spec.name, spec)
        return specs

    def make_request(self, inputs: Mapping[str, Any], values: Mapping[str, Any]) -> Request:
        """Validate option `values`, by field name. None selects an option's default."""
        values = {name: value for name, value in values.items() if value is not None}
        if "after_step" in values and (reason := _AFTER_STEP_REFUSALS.get(self.name)):
            raise OptionError(
                f"--after-step does not apply to `xplain {self.name}`: {reason}. Leave it out."
            )
        options_by_type = {}
        for options_type in (CommonOptions, *self.option_types):
            names = {field.name for field in fields(options_type)} & values.keys()
            options_by_type[options_type] = options_type(**{name: values[name] for name in names})
        paths = {name: values[name] for name in INPUT_OPTIONS if isinstance(values.get(name), Path)}
        return Request(self.name, paths | dict(inputs), options_by_type)

    def compute_result(self, context: RunContext) -> Result:
        return self.runner(context, *map(context.request.get_options, self.option_types))


def _run_table_method(context: RunContext, options: Any) -> Result:
    from xplain_cli.api.tables import run_table_method

    return run_table_method(context, context.request.command, options)


def _run_network_method(context: RunContext, images: ImageOptions, options: Any) -> Result:
    from xplain_cli.api.networks import run_array_method

    return run_array_method(context, context.request.command, images, options)


def _run_array_or_text_method(
    context: RunContext, images: ImageOptions, options: Any, text_options: Any = None
) -> Result:
    """`text_options` replaces `options` on text, if the command has separate ones."""
    from xplain_cli.api import text

    text_options = text_options or options
    if context.takes_images(images) or not text.is_text_request(context):
        reject_inapplicable_options("images or numeric tables", options, text_options)
        return _run_network_method(context, images, options)
    reject_inapplicable_options("text", text_options, options)
    return text.run_text_network_method(context, text_options)


def _run_shap(
    context: RunContext,
    options: ShapOptions,
    text_shap: TextShapOptions,
    image_shap: ImageShapOptions,
    images: ImageOptions,
) -> Result:
    if context.takes_images(images):
        from xplain_cli.api.networks import run_array_method

        reject_inapplicable_options("images", image_shap, options)
        return run_array_method(context, "image_shap", images, image_shap)
    from xplain_cli.api import text

    if text.is_text_request(context):
        reject_inapplicable_options("text", text_shap, options, image_shap)
        return text.run_word_method(context, "text_shap", text_shap)
    reject_inapplicable_options("tables", options, image_shap)
    from xplain_cli.api.tables import run_table_shap

    return run_table_shap(context, options)


def _run_lime(
    context: RunContext,
    options: LimeOptions,
    text_lime: TextLimeOptions,
    image_lime: ImageLimeOptions,
    images: ImageOptions,
) -> Result:
    if context.takes_images(images):
        from xplain_cli.api.networks import run_array_method

        reject_inapplicable_options("images", image_lime, options, text_lime)
        return run_array_method(context, "image_lime", images, image_lime)
    from xplain_cli.api import text

    if text.is_text_request(context):
        reject_inapplicable_options("text", text_lime, options, image_lime)
        return text.run_word_method(context, "text_lime", text_lime)
    reject_inapplicable_options("tables", options, image_lime)
    return _run_table_method(context, options)


def _run_describe(context: RunContext, options: DescribeOptions) -> Result:
    if context.request.inputs["data"] is not None:
        return _run_table_method(context, options)
    from xplain_cli.api.tables import describe_without_data

    return describe_without_data(context, options)


def _run_evaluate(context: RunContext, options: EvaluateOptions) -> Result:
    from xplain_cli.api.baseline import run_evaluate

    return run_evaluate(context, options)


def _run_check(context: RunContext, options: CheckOptions, images: ImageOptions) -> Result:
    from xplain_cli.api.comparison import run_check

    return run_check(context, options, images)


def _run_diff(context: RunContext, options: DiffOptions, images: ImageOptions) -> Result:
    from xplain_cli.api.comparison import run_diff

    return run_diff(context, options, images)


def _run_monitor(context: RunContext, options: MonitorOptions) -> Result:
    from xplain_cli.api.monitor import run_monitor

    return run_monitor(context, options)


def _run_report(
    context: RunContext,
    images: ImageOptions,
    options: UnstructuredReportOptions,
    *table_options: Any,
) -> Result:
    from xplain_cli.api.text import is_text_request

    if context.takes_images(images):
        from xplain_cli.api.unstructured_report import run_image_report

        return run_image_report(context, images, options, *table_options)
    if options.image_baseline:
        raise OptionError("--image-baseline applies to images. Leave it out.")
    if is_text_request(context):
        from xplain_cli.api.unstructured_report import run_text_report

        if result := run_text_report(context, options, table_options[0]):
            return result
    from xplain_cli.api.report import run_report

    return run_report(context, *table_options)


COMMANDS = {
    command.name: command
    for command in (
        Command("anchors", _run_table_method, option_types.load_anchors),
        Command("check", _run_check, option_types.load_check),
        Command("counterfactual", _run_table_method, option_types.load_counterfactual),
        Command("describe", _run_describe, option_types.load_describe),
        Command("diff", _run_diff, option_types.load_diff),
        Command("effects", _run_table_method, option_types.load_effects),
        Command("evaluate", _run_evaluate, option_types.load_evaluate),
        Command("fairness", _run_table_method, option_types.load_fairness),
        Command("importance", _run_table_method, option_types.load_importance),
        Command("layers", _run_array_or_text_method, option_types.load_layers),
        Command("lime", _run_lime, option_types.load_lime),
        Command("maximize", _run_network_method, option_types.load_maximize),
        Command("monitor", _run_monitor, option_types.load_monitor),
        Command("probe", _run_array_or_text_method, option_types.load_probe),
        Command("prototypes", _run_table_method, option_types.load_prototypes),
        Command("reasons", _run_table_method, option_types.load_reasons),
        Command("report", _run_report, option_types.load_report),
        Command("saliency", _run_array_or_text_method, option_types.load_saliency),
        Command("shap", _run_shap, option_types.load_shap),
        Command("similar", _run_table_method, option_types.load_similar),
        Command("surrogate", _run_table_method, option_types.load_surrogate),
    )
}
