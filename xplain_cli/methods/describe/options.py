"""Options of the `describe` command, which has only the common ones."""

from dataclasses import dataclass

from xplain_cli.options import MethodOptions


@dataclass(frozen=True, kw_only=True)
class DescribeOptions(MethodOptions):
    pass
