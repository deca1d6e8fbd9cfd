"""The public exceptions, and helpers that format their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MAX_QUOTED_LENGTH = 300


class XplainError(Exception):
    """The base class of the errors that xplain raises on purpose.

    Messages name options as flags, such as `--background`. The Python API rewrites these as
    keywords and sets `parameter`.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter
        """The keyword of the first option that the message names, if it names one."""


class InputError(XplainError):
    """Invalid usage or input. The message gives the cause and a hint; the exit code is 2."""


class OptionError(InputError):
    """An option is unknown, has the wrong type, is out of range or does not apply to the input."""


class AmbiguityError(InputError):
    """Several interpretations of the input predict differently, and an option must select one."""


class OutputError(InputError):
    """An output file cannot be written."""


class PredictionError(InputError):
    """The model raised an exception, or predicted NaN or infinity, on some rows."""


def summarize_exception(error: BaseException) -> str:
    """Return the type and the truncated first line of `error`, for quoting in a message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:_MAX_QUOTED_LENGTH]}"


@contextmanager
def translate_exceptions(
    context: str, hint: str, error_type: type[InputError] = InputError
) -> Iterator[None]:
    """Raise `error_type` for an exception from a model's or a third-party package's code."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise error_type(f"{context} ({summarize_exception(error)}). {hint}") from error


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` items for a message, and count the rest."""
    return join_names([repr(item) for item in items], max_count)


def join_names(names: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` names with commas, and count the rest."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return the hint for an unknown `name`: the closest of `choices`, or else a list of them."""
    choices_by_key = {choice.casefold(): choice for choice in choices}
    if matches := get_close_matches(name.casefold(), choices_by_key, n=1):
        return f"Did you mean {choices_by_key[matches[0]]!r}?"
    return f"Choose from {format_list(choices_by_key.values())}."
