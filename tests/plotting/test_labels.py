"""User-supplied text in figures."""

import shutil
import warnings

import matplotlib
import pytest
from fontTools.ttLib import TTFont
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tests.helpers.process import make_linear_case
from xplain_cli.plotting import figures, fonts

LONG_NAME = "average_monthly_balance_of_all_current_and_savings_accounts_over_the_last_year_"


@pytest.fixture
def font_files(monkeypatch):
    """The installed font files: none beside matplotlib's own, until a test appends one."""
    manager, files = font_manager.fontManager, []
    bundled_fonts = [font for font in manager.ttflist if matplotlib.get_data_path() in font.fname]
    monkeypatch.setattr(manager, "ttflist", bundled_fonts)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    caches = (fonts._find_family, fonts._list_families, fonts._load_code_points)
    for cache in caches:
        cache.cache_clear()
    yield files
    for cache in caches:
        cache.cache_clear()


def make_font(characters, path):
    """A font of a new family that draws each of these characters as a different letter."""
    shutil.copy(font_manager.findfont("cmss10"), path)
    font = TTFont(path)
    for table in font["cmap"].tables:
        if table.isUnicode():
            table.cmap = {ord(c): table.cmap[ord("A") + n] for n, c in enumerate(characters)}
    for record in font["name"].names:
        record.string = "Made Up"
    font.save(path)
    return str(path)


def render_labels(plot):
    """Return the rendered y labels. A missing glyph or a clipped label is an error."""
    with figures.use_style(), warnings.catch_warnings(action="error", category=UserWarning):
        figure = figures.create_figure("Title", "Unit", height=4)
        axes = figure.subplots()
        plot(axes)
        figures.finalize_figure(figure)
        assert figures.render_png(figure).startswith(b"\x89PNG")
        renderer = FigureCanvasAgg(figure).get_renderer()
        labels = axes.get_yticklabels()
        for label in labels:
            assert figure.bbox.contains(*label.get_window_extent(renderer).min)
        assert axes.get_position().width > 0.3
        return [label.get_text() for label in labels]


def render_bar_labels(*labels):
    return render_labels(lambda axes: figures.plot_bars(axes, labels, range(len(labels))))


def test_an_installed_font_that_covers_chinese_is_used(font_files, tmp_path):
    font_files.append(make_font("年龄收入", tmp_path / "made-up.ttf"))
    assert render_bar_labels("年龄", "收入 2024") == ["年龄", "收入 2024"]
    assert render_labels(lambda axes: axes.barh(["年龄", "收入"], [1, 2])) == ["年龄", "收入"]


def test_chinese_is_transliterated_without_a_font(font_files):
    assert render_bar_labels("年龄", "收入 2024") == ["NianLing", "ShouRu 2024"]
    assert render_labels(lambda axes: axes.barh(["年龄", "收入"], [1, 2])) == ["NianLing", "ShouRu"]


def test_transliterated_label_stays_inside_the_figure(font_files):
    (label,) = render_labels(lambda axes: axes.barh(["过去两年所有活期账户的月平均余额"], [1]))
    assert label.startswith("GuoQuLiangNian")
    assert len(label) <= 44


def test_corrupt_font_file_is_skipped(font_files, tmp_path):
    (tmp_path / "damaged.ttf").write_bytes(b"not a font")
    font_files.append(str(tmp_path / "damaged.ttf"))
    assert render_bar_labels("年龄") == ["NianLing"]


def test_homophones_stay_distinct(font_files):
    with fonts.record_transliterations():
        assert fonts.to_renderable("权利") != fonts.to_renderable("权力")


def test_result_warns_about_transliteration(xplain, font_files):
    result = xplain("shap", *make_linear_case(["年龄", "收入"]), "--plot-rows", 0, plots=True)
    (warning,) = result["warnings"]
    assert "'年龄'" in warning
    assert "'NianLing'" in warning
    assert result["features"] == ["年龄", "收入"]


def test_dollars_markup_and_russian_are_drawn_literally():
    labels = ["cost_$_per_$", "$10k-$20k", r"$\frac$", "[red]x", "<b>", "Возраст"]
    assert render_bar_labels(*labels) == labels


def test_80_characters_are_wrapped_without_truncation():
    labels = [LONG_NAME + "a", LONG_NAME + "b", LONG_NAME.upper() + "C", "W" * 80]
    assert [label.replace("\n", "") for label in render_bar_labels(*labels)] == labels


def test_longer_names_are_truncated_and_stay_distinct(font_files):
    labels = [f"{LONG_NAME}{middle}{LONG_NAME}" for middle in "ab"] + ["余额" * 40]
    assert len(set(render_bar_labels(*labels))) == 3


@given(st.lists(st.text(max_size=150), unique=True, max_size=4), st.integers(10, 40))
def test_any_labels_stay_distinct_and_few_lines_high(texts, width):
    labels = figures.truncate_labels(texts, width)
    assert len(set(labels)) == len(texts)
    assert all(label.count("\n") < 8 for label in labels)
