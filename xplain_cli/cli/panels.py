"""The help panels of the options that several commands share."""

from dataclasses import fields

from xplain_cli.data.options import DataOptions
from xplain_cli.io.images.options import ImageOptions
from xplain_cli.io.results.options import OutputOptions
from xplain_cli.models.options import ModelOptions
from xplain_cli.options import MethodOptions

COMMON_PANEL = "Shared options"

PANELS = {
    field: panel
    for options_type, panel in (
        (ImageOptions, "Images"),
        (MethodOptions, COMMON_PANEL),
        (OutputOptions, COMMON_PANEL),
        (DataOptions, f"{COMMON_PANEL}: the data"),
        (ModelOptions, f"{COMMON_PANEL}: the model"),
    )
    for field in fields(options_type)
    if options_type is MethodOptions or field not in fields(MethodOptions)
}
"""The panel of each shared option's field. These options are valid at the top of a config file."""
