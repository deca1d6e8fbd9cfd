"""The runner of the methods that take arrays: images, or a network's numeric table."""

from dataclasses import replace
from typing import Any

from xplain_cli.api.context import RunContext
from xplain_cli.api.request import UNUSED_BACKGROUND_NOTE, CommonOptions
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.images.saved_scaling import check_image_scaling
from xplain_cli.io.models.extras import check_extra_installed
from xplain_cli.io.models.loading import LoadedModel, load_network_model
from xplain_cli.io.network_inputs import read_images, read_numeric_table
from xplain_cli.io.resolution.array_threshold import apply_saved_threshold
from xplain_cli.methods.registry import load_method
from xplain_cli.models.adapters import is_network
from xplain_cli.models.networks.array_model import (
    PreparedArrayModel,
    build_array_model,
    make_network_required_error,
)
from xplain_cli.models.networks.output_spec import UNDECLARED_OUTPUTS_NOTE
from xplain_cli.models.networks.saved_scaling import check_table_scaling
from xplain_cli.models.onnx import is_onnx_model
from xplain_cli.models.pipelines.decomposition import decompose_pipeline
from xplain_cli.models.pipelines.lineage import infer_signature
from xplain_cli.models.text.adapters import has_tokenizer
from xplain_cli.results.result import Result

_SCALING_CHECK_ROWS = 1000
_HIDDEN_LAYER_METHODS = ("layers", "probe")


def run_array_method(
    context: RunContext, method: str, images: ImageOptions, options: Any
) -> Result:
    """Run `method` on images, or on a table with a network."""
    context.record_options(images, options)
    is_images = context.takes_images(images)
    _reject_table_options(method, context.request.common, is_images)
    if method in ("layers", "probe", "maximize"):
        check_extra_installed(f"`xplain {method}`", "torch")
    loaded = context.load_model()
    if method not in _HIDDEN_LAYER_METHODS and not (method == "maximize" and options.layer):
        check_has_head(loaded)
    _reject_text_model(loaded, "images" if is_images else f"`xplain {method}`")
    prepared = _prepare_array_model(context, loaded, images, is_images, context.request.common)
    result = load_method(method).compute(*prepared, options, *_load_generator(context, options))
    if prepared.model.output_spec.is_undeclared and method not in _HIDDEN_LAYER_METHODS:
        result.notes.append(UNDECLARED_OUTPUTS_NOTE)
    if prepared.data.has_explicit_background and not _uses_background(method, result, prepared):
        result.notes.append(UNUSED_BACKGROUND_NOTE)
    result.add_diagnostics(loaded, prepared.data)
    return context.finish_result(result, prepared if method == "layers" else prepared.data)


def _reject_table_options(method: str, common: CommonOptions, is_images: bool) -> None:
    """Raise OptionError for an option for tables that `method` would otherwise ignore."""
    transform = common.target_transform
    values_by_flag = {
        "--weight": common.weight if is_images or method in _HIDDEN_LAYER_METHODS else None,
        "--text": common.text,
        "--max-tokens": common.max_tokens,
        "--exposure": common.exposure,
        "--offset": common.offset,
        "--target-transform": None if transform == "none" else transform,
        "--fill-missing": common.fill_missing,
    }
    subject = "images" if is_images else f"`xplain {method}`"
    for flag, value in values_by_flag.items():
        if value is not None:
            raise OptionError(f"{flag} does not apply to {subject}. Leave it out.")


def _uses_background(method: str, result: Any, prepared: PreparedArrayModel) -> bool:
    if prepared.data.rows.preprocessing is not None:
        return method == "image_shap" and result.reference == "background"
    return method in ("saliency", "maximize") and result.method not in ("gradient", "generator")


def check_has_head(loaded: LoadedModel) -> None:
    """Raise if `loaded` is a pretrained encoder, which has no prediction to explain."""
    if is_network(loaded.estimator) and not loaded.estimator.has_head:
        raise InputError(
            "The model is an encoder without a classification head, so it has no prediction to "
            "explain. Use `xplain layers` or `xplain probe`, or give a fine-tuned model."
        )


def prepare_image_model(
    context: RunContext, loaded: LoadedModel, images: ImageOptions, common: CommonOptions
) -> PreparedArrayModel:
    """Read the images of a workflow, and validate `loaded` on them."""
    _reject_table_options(context.request.command, common, is_images=True)
    check_has_head(loaded)
    _reject_text_model(loaded, "images")
    return _prepare_array_model(context, loaded, images, True, common)


def _reject_text_model(loaded: LoadedModel, subject: str) -> None:
    if has_tokenizer(loaded.estimator):
        raise InputError(
            f"The model takes text, so it does not suit {subject}. Explain a table of texts with "
            "`xplain saliency`, `shap`, `lime`, `layers` or `probe`."
        )


def _prepare_array_model(
    context: RunContext,
    loaded: LoadedModel,
    images: ImageOptions,
    is_images: bool,
    common: CommonOptions,
) -> PreparedArrayModel:
    """Read DATA as the model takes it, and validate the model on it."""
    source = context.request.inputs["data"]
    background = context.request.inputs.get("background")
    estimator = loaded.estimator
    network = estimator if is_network(estimator) else None
    if is_images:
        layout = "channels-first" if network else "channels-last"
        if is_onnx_model(estimator):
            from xplain_cli.models.onnx.adapter import create_onnx_adapter

            layout = estimator.infer_image_layout()
            estimator = create_onnx_adapter(estimator, for_images=True)
        data = read_images(source, images, common, layout, background, loaded.image_processor)
        context.output.protect_inputs({*data.rows.paths, *data.background.paths})
        if network and data.rows.preprocessing:
            check_image_scaling(network, data.rows.preprocessing, images)
    elif network:
        signature = infer_signature(decompose_pipeline(network))
        data = read_numeric_table(source, signature, common, background)
        check_table_scaling(network, data.rows.sample_rows(_SCALING_CHECK_ROWS, seed=0).read())
    else:
        check_extra_installed("On a table, this command", "torch")
        raise make_network_required_error("On a table, this command")
    context.sha256 |= data.sha256
    model = build_array_model(estimator, data.rows, common)
    return PreparedArrayModel(apply_saved_threshold(model, data.rows, common), data)


def _load_generator(context: RunContext, options: Any) -> list[Any]:
    """Return the --generator network as a list of extra arguments, which is empty without one."""
    if "generator" not in context.request.inputs:
        return []
    model_options = replace(context.request.common, factory=options.generator_factory, bundle=None)
    loaded = load_network_model(context.request.inputs["generator"], model_options)
    if loaded.sha256:
        context.sha256["generator"] = loaded.sha256
    return [loaded.estimator]
