"""The options classes of each command, beside CommonOptions.

They are imported on demand, because defining all of them takes 50 ms of a run's start-up.
"""

from xplain_cli.io.images.options import ImageOptions


def load_anchors() -> tuple[type, ...]:
    from xplain_cli.methods.anchors.options import AnchorsOptions

    return (AnchorsOptions,)


def load_check() -> tuple[type, ...]:
    from xplain_cli.workflows.check.options import CheckOptions

    return CheckOptions, ImageOptions


def load_counterfactual() -> tuple[type, ...]:
    from xplain_cli.methods.counterfactual.options import CounterfactualOptions

    return (CounterfactualOptions,)


def load_describe() -> tuple[type, ...]:
    from xplain_cli.methods.describe.options import DescribeOptions

    return (DescribeOptions,)


def load_diff() -> tuple[type, ...]:
    from xplain_cli.workflows.diff.options import DiffOptions

    return DiffOptions, ImageOptions


def load_effects() -> tuple[type, ...]:
    from xplain_cli.methods.effects.options import EffectsOptions

    return (EffectsOptions,)


def load_evaluate() -> tuple[type, ...]:
    from xplain_cli.methods.evaluate.options import EvaluateOptions

    return (EvaluateOptions,)


def load_fairness() -> tuple[type, ...]:
    from xplain_cli.methods.fairness.options import FairnessOptions

    return (FairnessOptions,)


def load_importance() -> tuple[type, ...]:
    from xplain_cli.methods.importance.options import ImportanceOptions

    return (ImportanceOptions,)


def load_layers() -> tuple[type, ...]:
    from xplain_cli.methods.layers.options import LayersOptions

    return ImageOptions, LayersOptions


def load_lime() -> tuple[type, ...]:
    from xplain_cli.methods.lime.image.options import ImageLimeOptions
    from xplain_cli.methods.lime.options import LimeOptions
    from xplain_cli.methods.lime.text.options import TextLimeOptions

    return LimeOptions, TextLimeOptions, ImageLimeOptions, ImageOptions


def load_maximize() -> tuple[type, ...]:
    from xplain_cli.methods.maximize.options import MaximizeOptions

    return ImageOptions, MaximizeOptions


def load_monitor() -> tuple[type, ...]:
    from xplain_cli.workflows.monitor.options import MonitorOptions

    return (MonitorOptions,)


def load_probe() -> tuple[type, ...]:
    from xplain_cli.methods.probe.options import ProbeOptions, TextProbeOptions

    return ImageOptions, ProbeOptions, TextProbeOptions


def load_prototypes() -> tuple[type, ...]:
    from xplain_cli.methods.prototypes.options import PrototypesOptions

    return (PrototypesOptions,)


def load_reasons() -> tuple[type, ...]:
    from xplain_cli.methods.reasons.options import ReasonsOptions

    return (ReasonsOptions,)


def load_report() -> tuple[type, ...]:
    from xplain_cli.methods.counterfactual.options import CounterfactualOptions
    from xplain_cli.methods.reasons.options import ReasonsOptions
    from xplain_cli.workflows.report.options import ReportOptions
    from xplain_cli.workflows.report.unstructured.options import UnstructuredReportOptions

    return (
        ImageOptions,
        UnstructuredReportOptions,
        ReportOptions,
        ReasonsOptions,
        CounterfactualOptions,
    )


def load_saliency() -> tuple[type, ...]:
    from xplain_cli.methods.saliency.options import SaliencyOptions
    from xplain_cli.methods.saliency.text.options import TextSaliencyOptions

    return ImageOptions, SaliencyOptions, TextSaliencyOptions


def load_shap() -> tuple[type, ...]:
    from xplain_cli.methods.shap.image.options import ImageShapOptions
    from xplain_cli.methods.shap.options import ShapOptions
    from xplain_cli.methods.shap.text.options import TextShapOptions

    return ShapOptions, TextShapOptions, ImageShapOptions, ImageOptions


def load_similar() -> tuple[type, ...]:
    from xplain_cli.methods.similar.options import SimilarOptions

    return (SimilarOptions,)


def load_surrogate() -> tuple[type, ...]:
    from xplain_cli.methods.surrogate.options import SurrogateOptions

    return (SurrogateOptions,)
