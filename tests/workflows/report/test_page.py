"""The page's HTML. Its behavior in a browser is tested in tests/browser."""

from base64 import b64decode
from concurrent.futures import wait
from contextlib import closing
from types import SimpleNamespace

import xplain_cli
from tests.workflows.report import factories
from tests.workflows.report.factories import (
    ParsedPage,
    index_runs,
    make_lending_model,
    make_markup_model,
    read_page,
    read_page_data,
    skip_all_except,
)
from xplain_cli.api import figure_renderer
from xplain_cli.api.figure_renderer import FigureRenderer
from xplain_cli.plotting import figures


def test_page_embeds_global_figures_and_has_no_external_urls(xplain):
    report = xplain(
        "report", *make_lending_model(), *skip_all_except("shap", "importance"), plots=True
    )
    tags = ParsedPage(read_page(xplain)).tags
    embedded = [
        b64decode(attributes["src"].partition(",")[2]) for tag, attributes in tags if tag == "img"
    ]
    names = ["shap-beeswarm", "importance"]
    assert embedded == [(xplain.out / f"{name}.png").read_bytes() for name in names]
    assert "shap-waterfall-0.png" in index_runs(report)["shap"]["files"]
    listed = {name for run in [*report["methods"], report["run"]] for name in run["files"]}
    assert listed | {"report.json"} == {path.name for path in xplain.out.glob("[!.]*")}
    addresses = [
        attributes[key] for _, attributes in tags for key in ("src", "href") if key in attributes
    ]
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_names_ids_and_categories_are_escaped(xplain):
    xplain("report", *make_markup_model(), "--id", "id", "--refused", factories.HOSTILE_CLASSES[0])
    parsed = ParsedPage(read_page(xplain))
    names = [tag for tag, _ in parsed.tags]
    assert names.count("script") == 2 and not {"img", "b", "i"} & set(names)
    assert not [key for _, attributes in parsed.tags for key in attributes if key.startswith("on")]
    for text in (
        factories.HOSTILE_NUMERIC_COLUMN,
        factories.HOSTILE_CATEGORICAL_COLUMN,
        *factories.HOSTILE_CLASSES,
    ):
        assert text in parsed.text
    assert read_page_data(xplain)["ids"][:5] == factories.HOSTILE_IDS


def test_warnings_and_notes_about_the_data_are_shown_once(xplain):
    model, frame = make_markup_model()
    model[0].transformers_[0][1].handle_unknown = "ignore"
    frame.loc[:59, factories.HOSTILE_CATEGORICAL_COLUMN] = "unseen"
    flags = ["--id", "id", *skip_all_except("shap", "effects")]
    report = xplain("report", model, frame.assign(id="same"), *flags)
    assert report["warnings"] and report["notes"]
    for message in report["warnings"] + report["notes"]:
        methods_view = read_page(xplain).partition('<section data-view="methods"')[2]
        assert ParsedPage(methods_view).text.count(message) == 1


def test_page_data_is_the_same_after_results_go_to_the_figure_worker(xplain, monkeypatch):
    arguments = [*make_lending_model(), "--refused=no"]
    arguments += skip_all_except("shap", "reasons", "counterfactual", "anchors")
    xplain("report", *arguments)
    expected, submitted = read_page_data(xplain), []
    worker = SimpleNamespace(run_chunk=submitted.append, close=lambda: None)
    monkeypatch.setattr(figure_renderer, "WorkerProcess", lambda _: worker)
    monkeypatch.setattr("xplain_cli.api.report._should_use_figure_worker", lambda *_: True)
    xplain("report", *arguments)
    assert submitted and read_page_data(xplain) == expected


def test_figure_worker_renders_the_same_files_and_its_failure_is_harmless(monkeypatch):
    def render_files(renderer):
        renderer.submit_result(result)
        wait(renderer._futures.values())
        return list(renderer.render_figures(result))

    result = xplain_cli.compute_reasons(*make_lending_model(), refused="no", plot_rows=1)
    expected = render_files(FigureRenderer(use_worker=False))
    with closing(FigureRenderer(use_worker=True)) as renderer:
        monkeypatch.setattr(figures, "render_png", lambda _: b"local")
        assert render_files(renderer) == expected
        renderer._worker.close()
        assert render_files(renderer) == [(name, [b"local"]) for name, _ in expected]
