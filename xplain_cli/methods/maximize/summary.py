"""Terminal summary of `maximize`."""

from xplain_cli.methods.maximize.result import MaximizeResult, Maximum
from xplain_cli.results.summary import Summary, format_amount


def summarize_result(result: MaximizeResult) -> Summary:
    """List each unit's initial, final and best observed activation."""
    return Summary(
        title=f"{format_title(result)}: {result.explains.format_quantity()}",
        header=("For", "Start", "Reached", "Best real input", "Reaches"),
        table=[
            (
                format_unit_name(maximum),
                format_amount(maximum.start),
                format_amount(maximum.activation),
                str(maximum.example.id),
                format_amount(maximum.example.activation),
            )
            for maximum in result.maxima
        ],
    )


def format_title(result: MaximizeResult) -> str:
    """Return the title of the summary and the figures."""
    units_text = f"the filters of {result.layer}" if result.layer else "the network's outputs"
    return f"What most excites {units_text}"


def format_unit_name(maximum: Maximum) -> str:
    """Name the filter, class or output of `maximum`."""
    if maximum.filter is not None:
        return f"filter {maximum.filter}"
    return "the output" if maximum.class_ is None else f"class {maximum.class_}"
