"""Options of `report` on images or text."""

from collections.abc import Sequence
from dataclasses import dataclass

from xplain_cli.io.images.options import ImageFillOptions
from xplain_cli.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class UnstructuredReportOptions(ImageFillOptions, MethodOptions):
    """These fields share their flags with `report` on tables."""

    skip: Sequence[str] = ()
    include_background_rows: bool = False
    """A permission that is never needed, because only selected rows are shown."""
