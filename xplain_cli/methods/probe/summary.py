"""Terminal summary of `probe`."""

from xplain_cli.methods.probe.result import ProbeResult
from xplain_cli.results.summary import Summary


def summarize_result(result: ProbeResult) -> Summary:
    """List the probe scores of each layer."""
    return Summary(
        title=f"Linear probes for {describe_labels(result)}",
        header=("Layer", "Balanced accuracy", "Shuffled labels", "Input recovered (r2)"),
        table=[
            (
                probe.layer or "(input)",
                f"{probe.accuracy:.1%} ± {probe.std:.1%}",
                f"{probe.control:.1%}",
                "" if probe.reconstruction_r2 is None else f"{probe.reconstruction_r2:.2f}",
            )
            for probe in result.probes
        ],
        notes=[
            f"Chance is {result.chance:.1%}; {result.inputs:,} {result.labels_per or 'input'}s in "
            f"{result.folds} folds."
        ],
    )


def describe_labels(result: ProbeResult) -> str:
    """Describe the number and source of the probed labels."""
    source = "labels" if result.labels_from == "data" else "classes that the network predicts"
    return f"the {len(result.labels)} {source}"
