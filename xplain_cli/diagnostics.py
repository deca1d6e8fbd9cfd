"""What a run reports beside its numbers: warnings, notes and resolved ambiguities."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Resolution:
    """How an input with more than one plausible interpretation was interpreted."""

    subject: str
    """What was ambiguous, such as `column_order` or `threshold`."""
    value: str
    """The interpretation that was selected."""
    evidence: str
    """What selected it: an option, or a fact about the model or the data."""


@dataclass
class Diagnostics:
    """Collects diagnostics for a result. `HasDiagnostics` describes the fields."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)

    @classmethod
    def from_sources(cls, *sources: HasDiagnostics) -> Diagnostics:
        """Concatenate the diagnostics of `sources` into new lists."""
        return cls(
            [warning for source in sources for warning in source.warnings],
            [note for source in sources for note in source.notes],
            [resolution for source in sources for resolution in source.resolutions],
        )


class HasDiagnostics(Protocol):
    """Any object whose diagnostics can be added to a result."""

    @property
    def warnings(self) -> list[str]:
        """Conditions that need attention. They are printed even under --quiet."""

    @property
    def notes(self) -> list[str]:
        """Normal conditions. They are printed with the summary, so --quiet omits them."""

    @property
    def resolutions(self) -> list[Resolution]: ...
