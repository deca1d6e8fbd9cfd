"""Terminal summary of `layers`."""

from xplain_cli.methods.layers.result import LayersResult
from xplain_cli.results.summary import Summary, format_count


def summarize_result(result: LayersResult) -> Summary:
    """List the layers with their output shapes and parameter counts."""
    notes = [
        f"Nearest neighbours share their {result.coloured_by} for {layer_map.layer.agreement:.0%} "
        f"of inputs in {layer_map.layer.layer}, and for {layer_map.input.agreement:.0%} in the "
        "raw input."
        for layer_map in result.maps
    ]
    return Summary(
        title=(
            f"{format_count(len(result.layers), 'layer')}, "
            f"{format_count(result.parameters, 'parameter')}"
        ),
        header=("Layer", "Kind", "Output", "Parameters"),
        table=[
            (layer.name, layer.kind, " × ".join(map(str, layer.shape)), f"{layer.parameters:,}")
            for layer in result.layers
        ],
        notes=notes,
    )
