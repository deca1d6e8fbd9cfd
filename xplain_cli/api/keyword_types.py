"""The keywords of the public functions. Made by `python docs/generate.py`; do not edit by hand."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from xplain_cli.api.input_types import DataInput, ModelInput, NamedValues, PathInput, Scalar, Values


class CommonKeywords(TypedDict, total=False):
    seed: int
    target: Values | None
    target_transform: Literal["log", "log1p", "none"] | None
    weight: Scalar | None
    exposure: Scalar | None
    offset: Scalar | None
    id: Scalar | None
    text: Scalar | None
    rows: Values | None
    ids: Values | None
    where: Values | None
    sample: int | None
    background: DataInput | None
    group: NamedValues | None
    after_step: str | None
    plot_rows: int | None
    sheet: str | None
    background_sheet: str | None
    columns: Values | None
    encoding: str
    separator: str | None
    header_line: int | None
    decimal: Literal["point", "comma"] | None
    date_order: Literal["day-first", "month-first"] | None
    time_zone: str | None
    strip: Values | None
    missing: Values | None
    fill_missing: str | None
    zeros: Literal["missing", "values"] | None
    number_columns: Values | None
    text_columns: Values | None
    threshold: float | None
    code: PathInput | None
    trust: bool
    trust_package: Values | None
    factory: str | None
    device: str
    outputs: Literal["auto", "logits", "probabilities", "log-probabilities", "values"]
    classes: PathInput | Values | None
    max_tokens: int | None
    bundle: Values | None
    threshold_key: Scalar | None
    jobs: int | None
    cluster: str | None
    progress: bool


class ImageKeywords(CommonKeywords, total=False):
    preprocess: Literal["imagenet", "plain"] | None
    size: Values | None
    crop: float | None
    interpolation: Literal["bilinear", "bicubic", "nearest"] | None
    channels: Literal["rgb", "bgr", "grey"] | None
    scale: float | None
    mean: Values | None
    std: Values | None
    layout: Literal["channels-first", "channels-last"] | None
    matte: Literal["white", "black"] | None
    paths: Scalar | None


class AnchorsKeywords(CommonKeywords, total=False):
    min_precision: float
    max_conditions: int
    min_coverage: float
    refused: Values | None
    class_: Scalar | None
    top: int


class CheckKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    image_baseline: Literal["zero", "black", "white", "mean", "blur"] | None
    tolerance: float | None
    baseline_threshold: float | None
    precision: float
    bins: NamedValues | None
    sensitive: Values | None
    no_cross: bool
    min_score: NamedValues | None
    max_score_drop: NamedValues | None
    max_calibration_error: float | None
    max_slice_loss_ratio: float | None
    protected: Values | None
    max_flip_rate: float | None
    max_values: int | None
    max_share: float | None
    in_top: Values | None
    not_in_top: Values | None
    top: int
    increasing: Values | None
    decreasing: Values | None
    max_reversal: float
    min_fidelity: float | None
    surrogate: Literal["tree", "linear", "gam"]
    min_selection_ratio: float | None
    max_odds_difference: float | None
    baseline: ModelInput | None
    max_baseline_flip_rate: float | None
    max_share_shift: float | None
    min_map_similarity: float | None
    max_reason_change: float | None
    refused: Values | None


class CounterfactualKeywords(CommonKeywords, total=False):
    desired: Values | None
    class_: Scalar | None
    objective: Literal["robust", "nearest"]
    count: int
    immutable: Values | None
    only_up: Values | None
    only_down: Values | None
    range: NamedValues | None
    step: NamedValues | None
    max_changes: int | None
    margin: float


class DescribeKeywords(CommonKeywords, total=False):
    class_: Scalar | None


class DiffKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    image_baseline: Literal["zero", "black", "white", "mean", "blur"] | None
    tolerance: float | None
    baseline_threshold: float | None
    precision: float
    movers: int


class EffectsKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    bins: NamedValues | None
    by: Values | None
    kind: Literal["pdp", "ice", "ale"]
    features: Values | None
    pair: Values | Iterable[Values] | None
    grid: int | None


class EvaluateKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    bins: NamedValues | None
    by: Values | None
    metric: Values | None
    baseline: ModelInput | None
    baseline_threshold: float | None
    max_slices: int
    slice_columns: Values | None
    attribution_samples: int | None


class FairnessKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    bins: NamedValues | None
    sensitive: Values | None
    no_cross: bool
    refused: Values | None
    unit: Literal["auto", "probability", "prediction"]
    samples: int | None


class ImportanceKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    bins: NamedValues | None
    by: Values | None
    method: Literal["permutation", "shap", "native"]
    metric: str | None
    repeats: int


class LayersKeywords(ImageKeywords, total=False):
    layer: Values | None
    projection: Literal["pca", "tsne"]
    clusters: int | None
    points: int


class LimeKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    samples: int | None
    top: int
    engine: Literal["auto", "lime"]
    view: Literal["signed", "absolute", "positive"] | None
    faithfulness: str | None
    segments: int | None
    baseline: Literal["zero", "black", "white", "mean", "blur"] | None


class MaximizeKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    layer: Values | None
    filter: Values | None
    steps: int
    decay: float
    smooth: float
    generator: ModelInput | None
    generator_factory: str | None
    generator_output: Literal["0..1", "-1..1", "input"] | None
    latent: int | None


class MonitorKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    history: PathInput | None
    period: Scalar | None
    time: Scalar | None
    every: Literal["day", "week", "month"] | None
    ignore: Values | None
    false_alarm_rate: float
    min_impact: float
    min_rows: int
    shap_rows: int | None


class ProbeKeywords(ImageKeywords, total=False):
    layer: Values | None
    folds: int
    points: int
    width: int
    labels_per: Literal["text", "word"] | None


class PrototypesKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    count: int
    criticisms: int
    per_class: bool
    width: float | None
    witness: Literal["signed", "absolute"]


class ReasonsKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    refused: Values | None
    top: int
    codes: PathInput | None
    reference: Literal["all", "cutoff"]
    tie: float


class ReportKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    image_baseline: Literal["zero", "black", "white", "mean", "blur"] | None
    bins: NamedValues | None
    sensitive: Values | None
    no_cross: bool
    skip: Values | None
    include_background_rows: bool
    baseline: ModelInput | None
    baseline_threshold: float | None
    refused: Values | None
    top: int
    codes: PathInput | None
    reference: Literal["all", "cutoff"]
    tie: float
    desired: Values | None
    objective: Literal["robust", "nearest"]
    count: int
    immutable: Values | None
    only_up: Values | None
    only_down: Values | None
    range: NamedValues | None
    step: NamedValues | None
    max_changes: int | None
    margin: float
    no_plots: bool


class SaliencyKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    view: Literal["signed", "absolute", "positive"] | None
    faithfulness: str | None
    method: (
        Literal["gradient", "smoothgrad", "integrated", "occlusion", "gradcam", "relevance"] | None
    )
    layer: Values | None
    of: Literal["score", "probability", "loss"]
    samples: int
    noise: float
    steps: int | None
    baseline: Literal["zero", "black", "white", "mean", "blur"] | None
    window: int | None
    stride: int | None
    engine: Literal["auto", "captum"]


class ShapKeywords(ImageKeywords, total=False):
    class_: Scalar | None
    bins: NamedValues | None
    by: Values | None
    unit: Literal["auto", "probability", "prediction"]
    interactions: bool
    include_values: bool
    engine: Literal["auto", "shap"]
    precision: float
    dependence: Scalar | None
    partner: Scalar | None
    view: Literal["signed", "absolute", "positive"] | None
    faithfulness: str | None
    method: Literal["partition", "gradient", "deep"] | None
    samples: int | None
    baseline: Literal["zero", "black", "white", "mean", "blur"] | None


class SimilarKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    count: int
    distance: Literal["data", "model"]
    tolerance: float | None
    top: int


class SurrogateKeywords(CommonKeywords, total=False):
    class_: Scalar | None
    kind: Literal["tree", "linear", "gam", "all"]
    max_depth: int
    max_columns: int
