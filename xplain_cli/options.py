"""Options are dataclass fields. Flags, config keys, keywords and the reference derive from them.

No options module may import a numerical library, because `--help` imports them all.
"""

import math
import reprlib
from collections.abc import Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from xplain_cli.exceptions import OptionError, format_list

_ACCEPTED_TYPES: dict[type, tuple[Any, str]] = {
    bool: (bool, "True or False"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "a string"),
    Path: (Path, "a path"),
    Sequence: (list | tuple, "a list of strings"),
}


def define_option(
    default: Any,
    help: str,
    metavar: str | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> Any:
    """Declare an option. A field of type `Sequence[str]` becomes a repeatable flag."""
    return field(
        default=default, metadata={"help": help, "metavar": metavar, "min": min, "max": max}
    )


def to_option_key(name: str) -> str:
    """Convert a field name to its spelling in flags, config files and results."""
    return name.removesuffix("_").replace("_", "-")


@dataclass(frozen=True)
class OptionSpec:
    """An option's field, with its annotation resolved."""

    field: Field[Any]
    annotation: Any
    value_type: type
    """One of bool, int, float, str, Path and Sequence."""
    choices: tuple[str, ...]
    """The values of a Literal, or none."""

    @classmethod
    def from_field(cls, field: Field[Any], annotation: Any) -> OptionSpec:
        member = get_args(annotation)[0] if get_origin(annotation) is Union else annotation
        if get_origin(member) is Literal:
            return cls(field, annotation, str, get_args(member))
        return cls(field, annotation, get_origin(member) or member, ())

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def flag(self) -> str:
        return f"--{to_option_key(self.name)}"

    @property
    def help(self) -> str:
        return self.field.metadata["help"]

    @property
    def metavar(self) -> str:
        return self.field.metadata["metavar"] or ""

    def validate_value(self, value: Any) -> None:
        """Raise OptionError unless `value` has this option's type and is within its range."""
        if value is not self.field.default and (requirement := self._find_violation(value)):
            raise self.make_error(requirement, value)

    def make_error(self, requirement: str, value: Any) -> OptionError:
        return OptionError(f"{self.flag} must be {requirement}; got {reprlib.repr(value)}.")

    def _find_violation(self, value: Any) -> str | None:
        if self.choices:
            is_choice = isinstance(value, str) and value in self.choices
            return None if is_choice else f"one of {format_list(self.choices)}"
        accepted_type, description = _ACCEPTED_TYPES[self.value_type]
        if not isinstance(value, accepted_type):
            return description
        if self.value_type is Sequence:
            return None if all(isinstance(item, str) for item in value) else description
        if self.value_type not in (int, float):
            return None
        # NaN passes every range check, and would pass every limit of `check` too.
        if isinstance(value, bool) or (self.value_type is float and math.isnan(value)):
            return description
        minimum, maximum = self.field.metadata["min"], self.field.metadata["max"]
        if minimum is not None and value < minimum:
            return f"at least {minimum:,}"
        return f"at most {maximum:,}" if maximum is not None and value > maximum else None


@cache
def get_option_specs(options_type: type) -> tuple[OptionSpec, ...]:
    """List the fields of `options_type` that `define_option` declared.

    Any other field receives the value of the same flag in another options class of its command.
    """
    annotations = get_type_hints(options_type)
    declared = (field for field in fields(options_type) if field.metadata)
    return tuple(OptionSpec.from_field(field, annotations[field.name]) for field in declared)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of the options classes. It validates their values on construction."""

    def __post_init__(self) -> None:
        options_type: type = type(self)
        for spec in get_option_specs(options_type):
            spec.validate_value(getattr(self, spec.name))

    def to_dict(self) -> dict[str, Any]:
        """Return the values by option key, as a result's `run.options` records them."""
        return {to_option_key(field.name): getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, kw_only=True)
class SeedOptions(Options):
    seed: int = define_option(0, "Seed for all random sampling.", "N", min=0, max=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class MethodOptions(SeedOptions):
    class_: str | None = define_option(
        None,
        "Class or output to explain, or 'all'. Default: the second class of a binary model; "
        "otherwise each row's predicted class, and every class in global results.",
        "LABEL",
    )
