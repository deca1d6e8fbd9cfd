"""The public function of each command.

The types of `**options` are generated from the options classes, by `python docs/generate.py`.
"""

from typing import TYPE_CHECKING, Unpack

from xplain_cli.api import keyword_types
from xplain_cli.api.call import call_command
from xplain_cli.api.input_types import DataInput, ModelInput
from xplain_cli.api.signatures import document_keywords

if TYPE_CHECKING:
    from xplain_cli.methods.anchors.result import AnchorsResult
    from xplain_cli.methods.counterfactual.result import CounterfactualResult
    from xplain_cli.methods.describe.result import DescribeResult
    from xplain_cli.methods.effects.result import EffectsResult
    from xplain_cli.methods.evaluate.result import EvaluateResult
    from xplain_cli.methods.fairness.result import FairnessResult
    from xplain_cli.methods.importance.result import ImportanceResult
    from xplain_cli.methods.layers.result import LayersResult
    from xplain_cli.methods.lime.image.result import ImageLimeResult
    from xplain_cli.methods.lime.result import LimeResult
    from xplain_cli.methods.lime.text.result import TextLimeResult
    from xplain_cli.methods.maximize.result import MaximizeResult
    from xplain_cli.methods.probe.result import ProbeResult
    from xplain_cli.methods.prototypes.result import PrototypesResult
    from xplain_cli.methods.reasons.result import ReasonsResult
    from xplain_cli.methods.saliency.result import ImageSaliency, TableSaliency
    from xplain_cli.methods.saliency.text.result import TextSaliency
    from xplain_cli.methods.shap.image.result import ImageShapResult
    from xplain_cli.methods.shap.result import ShapResult
    from xplain_cli.methods.shap.text.result import TextShapResult
    from xplain_cli.methods.similar.result import SimilarResult
    from xplain_cli.methods.surrogate.result import SurrogateResult
    from xplain_cli.workflows.check.result import CheckResult
    from xplain_cli.workflows.diff.result import DiffResult
    from xplain_cli.workflows.monitor.result import MonitorResult
    from xplain_cli.workflows.report.result import ReportResult


@document_keywords("shap")
def compute_shap_values(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.ShapKeywords]
) -> ShapResult | TextShapResult | ImageShapResult:
    """Split each prediction among the features, words or pixels, as Shapley values."""
    return call_command("shap", options, model=model, data=data)


@document_keywords("lime")
def compute_lime_weights(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.LimeKeywords]
) -> LimeResult | TextLimeResult | ImageLimeResult:
    """Fit a sparse linear model around each row, image or text (LIME)."""
    return call_command("lime", options, model=model, data=data)


@document_keywords("counterfactual")
def find_counterfactuals(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.CounterfactualKeywords]
) -> CounterfactualResult:
    """Find the smallest realistic change that gives each row another outcome."""
    return call_command("counterfactual", options, model=model, data=data)


@document_keywords("reasons")
def compute_reasons(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.ReasonsKeywords]
) -> ReasonsResult:
    """State the features that counted most against each refused or flagged row."""
    return call_command("reasons", options, model=model, data=data)


@document_keywords("anchors")
def find_anchors(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.AnchorsKeywords]
) -> AnchorsResult:
    """Find a short rule for each row, under which its decision holds with a stated precision."""
    return call_command("anchors", options, model=model, data=data)


@document_keywords("similar")
def find_similar_rows(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.SimilarKeywords]
) -> SimilarResult:
    """Find each row's nearest background rows with the same outcome and with another."""
    return call_command("similar", options, model=model, data=data)


@document_keywords("importance")
def compute_importance(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.ImportanceKeywords]
) -> ImportanceResult:
    """Rank the features by how much the model relies on them."""
    return call_command("importance", options, model=model, data=data)


@document_keywords("effects")
def compute_effects(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.EffectsKeywords]
) -> EffectsResult:
    """Compute how the prediction changes with a feature or a pair: PDP, ICE or ALE."""
    return call_command("effects", options, model=model, data=data)


@document_keywords("fairness")
def measure_fairness(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.FairnessKeywords]
) -> FairnessResult:
    """Compare decisions and errors between groups, and find the features behind the gaps."""
    return call_command("fairness", options, model=model, data=data)


@document_keywords("surrogate")
def fit_surrogate(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.SurrogateKeywords]
) -> SurrogateResult:
    """Approximate the model by a tree, a linear or an additive model, and measure the fidelity."""
    return call_command("surrogate", options, model=model, data=data)


@document_keywords("prototypes")
def find_prototypes(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.PrototypesKeywords]
) -> PrototypesResult:
    """Find typical rows, and rows that those represent badly (MMD-critic)."""
    return call_command("prototypes", options, model=model, data=data)


@document_keywords("describe")
def describe_model(
    model: ModelInput,
    data: DataInput | None = None,
    **options: Unpack[keyword_types.DescribeKeywords],
) -> DescribeResult:
    """Describe the model, with its coefficients or tree where it has them."""
    return call_command("describe", options, model=model, data=data)


@document_keywords("evaluate")
def evaluate_model(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.EvaluateKeywords]
) -> EvaluateResult:
    """Score the model against labels, and find the slices and features behind its loss."""
    return call_command("evaluate", options, model=model, data=data)


@document_keywords("check")
def check_model(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.CheckKeywords]
) -> CheckResult:
    """Test the model against rules. A violation sets `passed` to False and raises no error."""
    return call_command("check", options, model=model, data=data)


@document_keywords("diff")
def compare_models(
    old: ModelInput,
    new: ModelInput,
    data: DataInput | None = None,
    **options: Unpack[keyword_types.DiffKeywords],
) -> DiffResult:
    """Compare two models on `data`. A SHAP result can take the place of either model."""
    return call_command("diff", options, old=old, new=new, data=data)


@document_keywords("monitor")
def monitor_drift(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.MonitorKeywords]
) -> MonitorResult:
    """Compare `data` with `background`, and add it to `history`. Alerts set `passed` to False."""
    return call_command("monitor", options, model=model, data=data)


@document_keywords("report")
def build_report(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.ReportKeywords]
) -> ReportResult:
    """Run every method that supports the model. A failed method sets `complete` to False."""
    return call_command("report", options, model=model, data=data)


@document_keywords("saliency")
def compute_saliency(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.SaliencyKeywords]
) -> ImageSaliency | TableSaliency | TextSaliency:
    """Attribute a network's output to the pixels, tokens or columns of each input."""
    return call_command("saliency", options, model=model, data=data)


@document_keywords("layers")
def inspect_layers(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.LayersKeywords]
) -> LayersResult:
    """List a network's layers, with their activations on the inputs."""
    return call_command("layers", options, model=model, data=data)


@document_keywords("probe")
def probe_layers(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.ProbeKeywords]
) -> ProbeResult:
    """Measure how well a linear model predicts the labels from each layer."""
    return call_command("probe", options, model=model, data=data)


@document_keywords("maximize")
def maximize_activation(
    model: ModelInput, data: DataInput, **options: Unpack[keyword_types.MaximizeKeywords]
) -> MaximizeResult:
    """Find the input that maximizes the activation of a class or a filter."""
    return call_command("maximize", options, model=model, data=data)
