"""The runners of the methods that explain the words of a text column."""

from collections.abc import Callable
from typing import Any

from xplain_cli.api.context import RunContext
from xplain_cli.api.request import UNUSED_BACKGROUND_NOTE
from xplain_cli.exceptions import InputError, OptionError
from xplain_cli.io.resolution.text_column import check_text_options, report_truncation
from xplain_cli.io.resolution.trials import report_version_mismatches
from xplain_cli.methods.registry import load_method
from xplain_cli.models.text.adapters import has_tokenizer, takes_text
from xplain_cli.results.result import Result


def is_text_request(context: RunContext) -> bool:
    """Whether --text is given, or the model's only input is a text."""
    if context.request.common.text is not None:
        return True
    loaded = context.load_model()
    with report_version_mismatches(loaded):
        return takes_text(loaded.estimator)


def run_word_method(context: RunContext, method: str, options: Any) -> Result:
    """Run `method`, which needs only predictions, on a pipeline or a transformer."""
    context.record_options(options)
    _reject_table_options(context)
    model, data = context.prepare_inputs(context.load_model())
    result = load_method(method).run(model, data, options)
    if data.has_explicit_background:
        result.notes.append(UNUSED_BACKGROUND_NOTE)
    return context.finish_result(result, data)


def run_text_network_method(context: RunContext, options: Any) -> Result:
    """Run `saliency`, `layers` or `probe` on a transformer."""
    context.record_options(options)
    command, common, loaded = context.request.command, context.request.common, context.load_model()
    _reject_table_options(context)
    check_text_options(loaded.estimator, common, common)
    if not has_tokenizer(loaded.estimator):
        raise InputError(
            f"On text, `xplain {command}` needs a transformer, and this model is "
            "not one. `xplain lime` and `xplain shap` explain the words of any model."
        )
    from xplain_cli.io.text_inputs import read_texts
    from xplain_cli.models.text.network import TextNetwork

    network = TextNetwork.from_network(loaded.estimator, common.max_tokens, common.threshold)
    data = read_texts(context.tables, common)
    context.sha256 |= data.sha256
    report_truncation(network, data.rows.items, data, common)
    result = _import_compute_function(command)(network, data, options)
    if data.has_explicit_background:
        result.notes.append(UNUSED_BACKGROUND_NOTE)
    result.add_diagnostics(loaded, data)
    return context.finish_result(result, data if command == "saliency" else None)


def _import_compute_function(command: str) -> Callable[..., Result]:
    """On text, `layers` and `probe` keep their result types, so they are not separate methods."""
    if command == "layers":
        from xplain_cli.methods.layers import text as layers

        return layers.compute
    if command == "probe":
        from xplain_cli.methods.probe import text as probe

        return probe.compute
    return load_method("text_saliency").compute


def _reject_table_options(context: RunContext) -> None:
    """Raise OptionError for an option for tables that the command would otherwise ignore."""
    common, command = context.request.common, context.request.command
    values_by_flag = {
        "--group": common.group,
        "--after-step": common.after_step,
        "--exposure": common.exposure if command != "lime" else None,
        "--offset": common.offset if command != "lime" else None,
        "--weight": common.weight if command in ("layers", "probe") else None,
    }
    for flag, value in values_by_flag.items():
        if value:
            raise OptionError(f"{flag} does not apply to `xplain {command}` on text. Leave it out.")
