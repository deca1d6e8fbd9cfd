"""The sentences that open a report on images or text, and how far to trust each method."""

from collections.abc import Iterator, Mapping

from xplain_cli.exceptions import format_list
from xplain_cli.io.results.image_result import MapResult, describe_faithfulness
from xplain_cli.results.result import Result
from xplain_cli.results.summary import format_count
from xplain_cli.workflows.report.result import Finding, Trust, Verdict
from xplain_cli.workflows.report.unstructured.result import UnstructuredReportResult

_MAX_NAMED_COUNT, _MAX_NAMED_WORD_COUNT = 3, 6
_MIN_SOUND_FRACTION, _MAX_POOR_FRACTION = 2 / 3, 1 / 3
"""Of the tested maps, those that beat a random order."""
_MIN_VERDICT_MAP_COUNT = 5


def build_findings(
    report: UnstructuredReportResult, results: Mapping[str, Result]
) -> Iterator[Finding]:
    """Describe the accuracy, the decisions and, for text, the words that matter."""
    if accuracy := report.accuracy:
        interval = f"95% interval {accuracy.low:.1%} to {accuracy.high:.1%}"
        yield Finding("predictions", f"The accuracy is {accuracy.value:.1%} ({interval}).")
    for confusion in report.confusions[:1]:
        yield Finding(
            "predictions",
            f"The most frequent mistake is to take {confusion.label!r} for {confusion.decision!r}, "
            f"in {format_count(confusion.row_count, report.input_kind)}.",
        )
    shares = (
        f"{entry.decision!r} ({entry.row_count / report.row_count:.0%})"
        for entry in report.decisions[:_MAX_NAMED_COUNT]
    )
    yield Finding("predictions", f"The most frequent decisions are {', '.join(shares)}.")
    for command, result in list(results.items())[:1]:
        effects = getattr(getattr(result, "summary", None), "words", ())
        if words := list(dict.fromkeys(effect.word for effect in effects))[:_MAX_NAMED_WORD_COUNT]:
            count = format_count(result.count_input_rows(), "explained text")
            yield Finding(
                command, f"In {count}, the words that matter most are {format_list(words)}."
            )


def assess_results(results: Mapping[str, Result]) -> Iterator[Trust]:
    """Judge maps by their faithfulness. A method with a warning is at best to be used with care."""
    for command, result in results.items():
        if not (isinstance(result, MapResult) and result.faithfulness):
            continue
        map_count = result.faithfulness.map_count
        fraction = result.faithfulness.better_than_random_count / map_count
        sentences = [*describe_faithfulness(result), *result.warnings]
        verdict: Verdict = "caution"
        if map_count < _MIN_VERDICT_MAP_COUNT:
            sentences.append("These are too few maps to judge the method.")
        elif fraction < _MAX_POOR_FRACTION:
            verdict = "poor"
        elif fraction >= _MIN_SOUND_FRACTION and not result.warnings:
            verdict = "sound"
        yield Trust(command, verdict, " ".join(sentences))
