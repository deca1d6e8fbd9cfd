"""The help text and the positional arguments of each subcommand in `api.commands`."""

from dataclasses import dataclass
from typing import NamedTuple


class Argument(NamedTuple):
    """A positional argument."""

    name: str
    metavar: str
    help: str
    is_required: bool = True


_MODEL = Argument(
    "model",
    "MODEL",
    "A pickle, joblib, skops, booster, ONNX or PyTorch file, a model directory, or hf://NAME.",
)
_TABLE_ARGUMENTS = (
    _MODEL,
    Argument("data", "DATA", "A CSV, Parquet, xlsx or JSON Lines file, or - for standard input."),
)
_TABLE_OR_IMAGE_ARGUMENTS = (
    _MODEL,
    Argument(
        "data",
        "DATA",
        "A table, a directory of images (subdirectories are labels), or a CSV of image paths.",
    ),
)
_DESCRIBE_ARGUMENTS = (
    _MODEL,
    Argument(
        "data",
        "[DATA]",
        "Optional rows: they give weights a scale, and get their paths through a tree.",
        is_required=False,
    ),
)
_OPERAND_HELP = (
    "A model, or a result of `xplain shap`; for images or text, also of lime or saliency."
)
_DIFF_ARGUMENTS = (
    Argument("old", "OLD", _OPERAND_HELP),
    Argument("new", "NEW", _OPERAND_HELP),
    Argument("data", "DATA", "The rows or images. Saved results need none.", is_required=False),
)

_LOCAL_PANEL = "Explain each row"
_GLOBAL_PANEL = "Explain the whole model"
_WORKFLOW_PANEL = "Report, gate and monitor"
_NETWORK_PANEL = "Neural networks"


@dataclass(frozen=True)
class CommandHelp:
    """What `--help` shows for one subcommand, besides its options."""

    description: str
    example: str
    panel: str
    arguments: tuple[Argument, ...] = _TABLE_ARGUMENTS


COMMAND_HELP = {
    "anchors": CommandHelp(
        "Find a short rule for each row, under which its decision almost always holds.",
        "xplain anchors model.pkl today.csv --background train.csv --min-precision 0.95",
        _LOCAL_PANEL,
    ),
    "check": CommandHelp(
        "Test a model against rules, and exit 1 if it breaks one.",
        "xplain check model.pkl holdout.csv --protected Age --max-flip-rate 0.01 --max-share 0.5",
        _WORKFLOW_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "counterfactual": CommandHelp(
        "Find the smallest realistic change that gets each row another outcome.",
        "xplain counterfactual model.pkl today.csv --desired good --immutable Age,Marital",
        _LOCAL_PANEL,
    ),
    "describe": CommandHelp(
        "Say what the model is, and show its own weights or tree where it has them.",
        "xplain describe model.pkl",
        _GLOBAL_PANEL,
        _DESCRIBE_ARGUMENTS,
    ),
    "diff": CommandHelp(
        "Show what changed between two models, or between two saved results.",
        "xplain diff released.pkl candidate.pkl holdout.csv --id customer_id",
        _WORKFLOW_PANEL,
        _DIFF_ARGUMENTS,
    ),
    "effects": CommandHelp(
        "Show how the prediction changes with a column, or with two together.",
        "xplain effects model.pkl test.csv --kind ale --features age,income --out out/",
        _GLOBAL_PANEL,
    ),
    "evaluate": CommandHelp(
        "Score a model against labels, and show where it fails and which columns cause that.",
        "xplain evaluate model.pkl holdout.csv --target label --baseline released.pkl",
        _WORKFLOW_PANEL,
    ),
    "fairness": CommandHelp(
        "Compare decisions and errors between groups, and find the columns behind the gaps.",
        "xplain fairness model.pkl holdout.csv --sensitive Sex,Age --refused bad --target label",
        _WORKFLOW_PANEL,
    ),
    "importance": CommandHelp(
        "Rank the columns by how much the model relies on them.",
        "xplain importance model.pkl test.csv --target label --out out/",
        _GLOBAL_PANEL,
    ),
    "layers": CommandHelp(
        "List a network's layers, and plot their activations on the inputs.",
        "xplain layers net.pt photos/ --preprocess imagenet --layer layer3",
        _NETWORK_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "lime": CommandHelp(
        "Fit a small linear model around each row, image or text (LIME).",
        "xplain lime model.pkl today.csv --id customer_id --out out/",
        _LOCAL_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "maximize": CommandHelp(
        "Find the input that maximizes the activation of a class or a filter.",
        "xplain maximize net.pt photos/ --preprocess imagenet --layer layer2 --filter 0,7",
        _NETWORK_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "monitor": CommandHelp(
        "Add a period to a history of drift, and exit 1 if its changes harm the model.",
        "xplain monitor model.pkl today.csv --background train.csv --history history/",
        _WORKFLOW_PANEL,
    ),
    "probe": CommandHelp(
        "Measure what a linear model can read from each layer.",
        "xplain probe net.pt photos/ --preprocess imagenet",
        _NETWORK_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "prototypes": CommandHelp(
        "Find typical rows, and rows that those represent badly (MMD-critic).",
        "xplain prototypes model.pkl train.csv --target label --per-class",
        _GLOBAL_PANEL,
    ),
    "reasons": CommandHelp(
        "Say in plain words what counted most against each refused or flagged row.",
        "xplain reasons model.pkl today.csv --refused bad --id customer_id",
        _LOCAL_PANEL,
    ),
    "report": CommandHelp(
        "Run every method that suits the model, and write one page of what they found.",
        "xplain report model.pkl today.csv --id customer_id --refused bad --immutable Age",
        _WORKFLOW_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "saliency": CommandHelp(
        "Map the pixels, tokens or columns that a network responds to.",
        "xplain saliency net.pt photos/ --preprocess imagenet --method smoothgrad",
        _NETWORK_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "shap": CommandHelp(
        "Split each prediction among the columns, words or pixels, as Shapley values.",
        "xplain shap model.pkl today.csv --id customer_id --out out/",
        _LOCAL_PANEL,
        _TABLE_OR_IMAGE_ARGUMENTS,
    ),
    "similar": CommandHelp(
        "List each row's nearest known rows with the same outcome and with another.",
        "xplain similar model.pkl today.csv --background history.csv --id customer_id",
        _LOCAL_PANEL,
    ),
    "surrogate": CommandHelp(
        "Approximate the model by readable rules or terms, and say how well they match it.",
        "xplain surrogate model.pkl train.csv --max-depth 3",
        _GLOBAL_PANEL,
    ),
}
