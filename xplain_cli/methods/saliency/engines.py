"""The implementation that --engine selects."""

from xplain_cli.methods.saliency.attribution import Attributor


def get_attributor_class(engine: str) -> type[Attributor]:
    """Return the class for `engine`, importing Captum only if it is selected."""
    if engine == "auto":
        return Attributor
    from xplain_cli.io.models.extras import check_extra_installed

    check_extra_installed("--engine captum", "torch", "captum")
    from xplain_cli.methods.saliency.captum_backend import CaptumAttributor

    return CaptumAttributor
