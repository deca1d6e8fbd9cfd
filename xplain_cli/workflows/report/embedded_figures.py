"""The methods' PNG figures, as the page embeds them."""

import io
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass

from xplain_cli.workflows.report.compute import StepOutcome

_MAX_HALF_PAGE_WIDTH = 1200
"""In pixels. The text of a wider figure would be illegible at half the page width."""
_REDRAWN_FIGURE = re.compile(r"(shap|shap-dependence|effects(-\d+)?)\.png")
"""The page draws these itself, so it does not embed them."""
_MAX_TOTAL_BYTES = 1_500_000


@dataclass(frozen=True)
class EmbeddedFigure:
    """A PNG file, encoded for a data URL."""

    name: str
    base64: str
    is_wide: bool


def embed_figures(outcomes: Sequence[StepOutcome]) -> dict[str, list[EmbeddedFigure]]:
    """Encode each method's figures. If they exceed `_MAX_TOTAL_BYTES`, shrink the largest."""
    pngs = {
        (outcome.run.method, name): b"".join(chunks)
        for outcome in outcomes
        for name, chunks in outcome.figures
        if not _REDRAWN_FIGURE.fullmatch(name)
    }
    for key in sorted(pngs, key=lambda key: -len(pngs[key])):
        if sum(map(len, pngs.values())) > _MAX_TOTAL_BYTES:
            pngs[key] = _convert_to_palette(pngs[key])
    figures: dict[str, list[EmbeddedFigure]] = {outcome.run.method: [] for outcome in outcomes}
    for (method, name), png in pngs.items():
        is_wide = int.from_bytes(png[16:20]) > _MAX_HALF_PAGE_WIDTH
        figures[method].append(EmbeddedFigure(name, b64encode(png).decode(), is_wide))
    return figures


def _convert_to_palette(png: bytes) -> bytes:
    """Reduce `png` to 256 colors, which takes about a third of the space."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.open(io.BytesIO(png)).quantize(method=Image.Quantize.FASTOCTREE).save(buffer, "png")
    return buffer.getvalue()
