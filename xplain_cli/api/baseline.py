"""Loading the older model of a comparison, and the runner of `evaluate`, which may have one."""

from dataclasses import replace
from functools import partial

from xplain_cli.api.context import RunContext
from xplain_cli.api.request import CommonOptions
from xplain_cli.data.dataset import ExplanationData
from xplain_cli.exceptions import OptionError
from xplain_cli.io.models.loading import LoadedModel
from xplain_cli.io.resolution.preparation import prepare_inputs
from xplain_cli.io.resolution.threshold import find_threshold_candidates
from xplain_cli.methods.evaluate.options import EvaluateOptions
from xplain_cli.methods.registry import load_method
from xplain_cli.models.model import Model
from xplain_cli.results.result import Result


def prepare_baseline_inputs(
    context: RunContext, loaded: LoadedModel, needs_features: bool = True
) -> tuple[Model, ExplanationData]:
    """Like `RunContext.prepare_inputs`, but with the older model's own decision threshold.

    Unless the caller `needs_features`, that model need not have the step of --after-step.
    """
    common = resolve_baseline_options(context, loaded)
    if common.after_step is not None and not needs_features:
        common = replace(common, after_step=None, group=())
    context.sha256 |= context.tables.sha256
    return prepare_inputs(loaded, context.tables, common, common)


def resolve_baseline_options(context: RunContext, loaded: LoadedModel) -> CommonOptions:
    """Return the common options with the decision threshold of the older model, `loaded`."""
    common = context.request.common
    # If --threshold replaced the older model's own, a changed threshold would show no flips.
    threshold = context.options["baseline-threshold"]
    has_saved_threshold = find_threshold_candidates(loaded.bundle_metadata.scalars)
    if threshold is not None or (has_saved_threshold and common.threshold_key != "none"):
        return replace(common, threshold=threshold)
    return common


def run_evaluate(context: RunContext, options: EvaluateOptions) -> Result:
    """Evaluate the model, and compare it with --baseline if that is given."""
    if context.request.common.target is None:
        raise OptionError("--target is required. Name the column with the true labels.")
    context.record_options(options)
    model, data = context.prepare_inputs(context.load_model())
    method = load_method("evaluate")
    if options.baseline:
        baseline_inputs = prepare_baseline_inputs(
            context, context.load_model("baseline"), needs_features=False
        )
        method = replace(method, compute=partial(method.compute, baseline_inputs=baseline_inputs))
    return context.finish_result(method.run(model, data, options))
