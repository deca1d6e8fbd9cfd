"""Text from cached outlines must match the text that matplotlib rasterizes itself."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.ndimage import center_of_mass, gaussian_filter, shift

from xplain_cli.plotting import figures
from xplain_cli.plotting.canvas import OutlineCanvas


def render_text(canvas_type, text, **properties):
    """Return the darkness of each pixel, and the text's bounds in pixels."""
    with figures.use_style():
        figure = figures.StyledFigure(figsize=(3, 3))
        artist = figure.text(0.5, 0.5, text, ha="center", color="black", **properties)
        canvas = canvas_type(figure)
        canvas.draw()
        return 1 - np.asarray(canvas.buffer_rgba())[
            ..., 0
        ] / 255, artist.get_window_extent().extents


@pytest.mark.parametrize(
    ("text", "properties"),
    [
        ("AVATAR Type: Income ≤ 1,250", {}),
        ("Größe → Цена, gypsy", {"weight": "bold", "size": 13}),
        ("x_1 = -0.25", {"family": "DejaVu Sans Mono"}),
        ("Probability of class good", {"rotation": 90}),
    ],
)
def test_outline_text_matches_agg_text(text, properties):
    actual, actual_bounds = render_text(OutlineCanvas, text, **properties)
    expected, expected_bounds = render_text(FigureCanvasAgg, text, **properties)
    np.testing.assert_allclose(actual_bounds, expected_bounds, atol=2)
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.03)
    # The baseline is rounded to a pixel, and matplotlib 3.10 draws rotated text 2 pixels aside.
    offset = np.subtract(center_of_mass(expected), center_of_mass(actual))
    np.testing.assert_allclose(offset, 0, atol=2.5)
    blurred = [gaussian_filter(pixels, 2).ravel() for pixels in (shift(actual, offset), expected)]
    assert np.corrcoef(blurred)[0, 1] > 0.95


@pytest.mark.parametrize("text", ["שלום", "مرحبا", "cafe\u0301"])
def test_text_that_needs_shaping_is_drawn_by_agg(text):
    actual, expected = (render_text(each, text)[0] for each in (OutlineCanvas, FigureCanvasAgg))
    np.testing.assert_array_equal(actual, expected)
