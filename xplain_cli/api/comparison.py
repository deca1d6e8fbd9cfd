"""The runners of `check` and `diff`, whose operands are models or saved explanations."""

from dataclasses import replace
from pathlib import Path

from xplain_cli.api.baseline import prepare_baseline_inputs, resolve_baseline_options
from xplain_cli.api.context import RunContext
from xplain_cli.api.networks import prepare_image_model
from xplain_cli.diagnostics import Diagnostics
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.models.pretrained.loading import is_pretrained_source
from xplain_cli.io.results.loading import find_saved_result
from xplain_cli.methods.shap.result import ShapResult
from xplain_cli.results.result import Result
from xplain_cli.workflows.check.compute import run_checks
from xplain_cli.workflows.check.options import CheckOptions
from xplain_cli.workflows.diff.compute import compare_operands
from xplain_cli.workflows.diff.operands import ModelOperand, Operand, ResultOperand
from xplain_cli.workflows.diff.options import DiffOptions, FlipOptions
from xplain_cli.workflows.diff.saved_result import read_saved_result
from xplain_cli.workflows.diff.unstructured.compute import compare_unstructured
from xplain_cli.workflows.diff.unstructured.occlusion import ImageOccluder
from xplain_cli.workflows.diff.unstructured.operands import (
    SavedUnstructuredOperand,
    UnstructuredOperand,
    build_image_operand,
    convert_text_operand,
    get_input_kind,
    is_unstructured_result,
)
from xplain_cli.workflows.registry import list_result_types

_BASELINE_NAMES = ("old", "baseline")


def run_check(context: RunContext, options: CheckOptions, images: ImageOptions) -> Result:
    """Load the model and any --baseline, and evaluate the rules in `options`."""
    context.record_options(options)
    new = _load_model_operand(context, "model", images)
    old = _load_operand(context, "baseline", images) if options.baseline else None
    return context.finish_result(run_checks(new, old, _resolve_image_class(new, options)))


def run_diff(context: RunContext, options: DiffOptions, images: ImageOptions) -> Result:
    """Load both operands, and compare them as tables or as images or text."""
    context.record_options(options)
    old, new = _load_operand(context, "old", images), _load_operand(context, "new", images)
    if isinstance(old, ResultOperand) and isinstance(new, ResultOperand):
        _reject_model_options(context, new.result)
    if options.image_baseline and "image" not in (get_input_kind(old), get_input_kind(new)):
        raise OptionError("--image-baseline applies to images. Leave it out.")
    compare = (
        compare_unstructured if get_input_kind(old) or get_input_kind(new) else compare_operands
    )
    return context.finish_result(compare(old, new, _resolve_image_class(new, options)))


def _resolve_image_class[T: FlipOptions](new: Operand, options: T) -> T:
    """Replace a synonym in --class, such as `tabby`, with the image model's whole label."""
    occluder = new.occluder if isinstance(new, UnstructuredOperand) else None
    if not isinstance(occluder, ImageOccluder) or options.class_ in (None, "all"):
        return options
    spec = occluder.model.output_spec
    index = spec.find_class_index(str(options.class_), "--class")
    return replace(options, class_=str(spec.labels[index]))


def _load_operand(context: RunContext, name: str, images: ImageOptions) -> Operand:
    """Load the input `name`, which is a model, a result, or the path of either."""
    source = context.request.inputs[name]
    saved_path = find_saved_result(source) if isinstance(source, Path) else None
    if not (saved_path or isinstance(source, Result)):
        try:
            return _load_model_operand(context, name, images)
        except InputError as error:
            if not (isinstance(source, Path) and source.is_dir()) or is_pretrained_source(source):
                raise
            raise InputError(f"{error} As a saved result, it would need a shap.json.") from error
    if name in _BASELINE_NAMES and context.options["baseline-threshold"] is not None:
        raise OptionError(
            "--baseline-threshold needs a model, and a saved result keeps the decisions that it "
            "was saved with. Leave it out."
        )
    if saved_path:
        source, context.sha256[name] = read_saved_result(saved_path, list_result_types)
    if is_unstructured_result(source):
        return SavedUnstructuredOperand(source)
    if not isinstance(source, ShapResult):
        raise InputError(
            f"{name} must be a model or a SHAP result, or an explanation of images or text; "
            f"got {type(source).__name__}."
        )
    return ResultOperand(source)


def _load_model_operand(context: RunContext, name: str, images: ImageOptions) -> ModelOperand:
    loaded = context.load_model(name)
    if context.request.inputs["data"] is None:
        raise InputError("A model is compared on rows. Give DATA as the third argument.")
    model_sha256 = {"model": loaded.sha256} if loaded.sha256 else {}
    if context.takes_images(images, name):
        context.record_options(images)
        common = context.request.common
        common = resolve_baseline_options(context, loaded) if name in _BASELINE_NAMES else common
        prepared = prepare_image_model(context, loaded, images, common)
        diagnostics = Diagnostics.from_sources(loaded, prepared.data)
        sha256 = prepared.data.sha256 | model_sha256
        return build_image_operand(prepared, diagnostics, context.options, sha256)
    prepare = prepare_baseline_inputs if name in _BASELINE_NAMES else RunContext.prepare_inputs
    model, data = prepare(context, loaded)
    sha256 = context.tables.sha256 | model_sha256
    return convert_text_operand(ModelOperand.from_model(model, data, context.options, sha256))


def _reject_model_options(context: RunContext, new: Result) -> None:
    """Raise OptionError for an option that cannot affect the comparison of two saved results."""
    common = context.request.common
    selects_rows = common.rows or common.ids or common.where or common.sample
    if context.request.inputs["data"] is not None or selects_rows:
        raise OptionError(
            "Saved results are compared on the rows that they hold. Leave out DATA, --rows, "
            "--ids, --where and --sample."
        )
    saved_options = new.run.options if new.run else {}
    for key in ("threshold", "weight", "after-step"):
        if context.options[key] not in (None, saved_options.get(key)):
            raise OptionError(f"--{key} cannot change a saved result. Pass it to `xplain shap`.")
