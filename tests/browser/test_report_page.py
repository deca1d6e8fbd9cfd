"""report.html in real browsers, made from hostile names and opened with no file beside it."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers.workspace import Workspace
from tests.workflows.report import factories
from tests.workflows.report.factories import HOSTILE_CLASSES, HOSTILE_IDS, HOSTILE_NUMERIC_COLUMN

PHONE, DESKTOP, PAPER = 360, 1280, 688
VIEWS = ["overview", "columns", "rows", "row", "methods"]
AXE_PATH = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
REFUSED, ACCEPTED = HOSTILE_CLASSES
FORMULA_ID = '=1+1,"x"'

MODEL, FRAME = factories.make_markup_model()
FRAME.loc[5, "id"] = FORMULA_ID
SCORES = MODEL.predict_proba(FRAME.drop(columns="id"))[:, 1]
IS_REFUSED = SCORES < 0.7
FRAME["y"] = np.where(IS_REFUSED ^ (FRAME.index % 10 == 0), REFUSED, ACCEPTED)
FRAME["sex"] = ["<i>f&x=1", "m"] * 60


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    xplain = Workspace(tmp_path_factory.mktemp("report"))
    flags = ["--id", "id", "--refused", REFUSED, "--threshold", 0.7, "--plot-rows", 0]
    flags += ["--target", "y", "--sensitive", "sex", "--skip", "surrogate,prototypes,similar"]
    xplain("report", MODEL, FRAME, *flags, plots=True)
    shutil.copy(xplain.out / "report.html", xplain.directory)
    return xplain


@pytest.fixture
def open_page(browser, workspace):
    """Opens the page. Whatever a test then does, it must raise no error and request nothing."""
    contexts, events = [], []

    def create_page(fragment="", width=DESKTOP, url=None, **settings):
        url = url or (workspace.directory / "report.html").as_uri()
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **settings))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: events.append(error))
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or events.append(request))
        page.goto(f"{url}#{fragment}")
        return page

    create_page.events = events
    yield create_page
    for context in contexts:
        context.close()
    assert not events


def navigate_to(page, fragment):
    """Change the URL's fragment, and wait until the page has rendered it."""
    page.evaluate(
        """(fragment) => new Promise((resolve) => {
            addEventListener("hashchange", () => resolve(), { once: true });
            location.hash = fragment;
        })""",
        fragment,
    )


def expect_ids(page, ids):
    expect(page.locator("#table tbody th")).to_have_text(list(ids)[:50])


def measure_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def test_overview_needs_no_script_and_its_first_screen_has_the_cards(open_page):
    page = open_page(java_script_enabled=False)
    for card_id in ("model", "performance", "drivers", "weakness", "trust-summary"):
        expect(page.locator(f"#{card_id} h3")).to_be_in_viewport()
    assert "at least 70%" in page.inner_text("#threshold")
    assert "decides 90% of the rows correctly" in page.inner_text("#performance")


def test_markup_is_escaped_without_csp(open_page):
    page = open_page("rows", bypass_csp=True)
    expect_ids(page, FRAME.id)
    for text in (factories.HOSTILE_CATEGORICAL_COLUMN, *factories.HOSTILE_CATEGORIES):
        assert text in page.text_content("#table")
    navigate_to(page, f"row?id={quote(HOSTILE_IDS[3])}")
    assert HOSTILE_IDS[3] in page.inner_text("#row-heading")
    for name in FRAME.columns[:3]:
        navigate_to(page, f"columns?column={quote(name)}")
        assert page.text_content("#column-heading") == name
        assert page.locator("#column-charts canvas").count() >= 3
    assert page.evaluate("typeof window.marked") == "undefined"


def test_csp_blocks_other_scripts(open_page):
    page = open_page()
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'),"
            " {textContent: 'window.marked = 1'}))"
        )
    assert page.evaluate("typeof window.marked") == "undefined"
    open_page.events.clear()


def test_search_selects_the_exact_id(open_page):
    page = open_page("rows")
    for row_id in (*HOSTILE_IDS, "Cust-11"):
        page.fill("#search", row_id)
        expect_ids(page, [row_id])
    page.fill("#search", "st-11")
    expect_ids(page, ["Cust-11", *(f"Cust-11{n}" for n in range(5))])
    expect(page.locator("#count")).to_contain_text("No id is exactly")


def test_filters_and_order_survive_back_and_reload(open_page, workspace, serve_directory):
    page = open_page("rows", url=f"{serve_directory(workspace.directory)}/report.html")
    decision = page.get_by_role("combobox", name="Decision")
    decision.select_option(f"={REFUSED}")
    expect_ids(page, FRAME.id[IS_REFUSED])
    page.select_option("#add-filter", "column:constructor")
    page.click("#add-filter-button")
    page.get_by_label("From").fill("0.2")
    page.keyboard.press("Enter")
    expect(page.locator("#sort-distance")).to_have_attribute("href", re.compile(r"=0\.2"))
    page.click("#sort-distance")
    selected = FRAME.assign(distance=abs(SCORES - 0.7))[IS_REFUSED & (FRAME["constructor"] >= 0.2)]
    expected_ids = selected.sort_values("distance").id
    expect_ids(page, expected_ids)
    page.goto("about:blank")
    for restore_page in (page.go_back, page.reload):
        restore_page()
        expect_ids(page, expected_ids)
        expect(decision).to_have_value(f"={REFUSED}")
        expect(page.get_by_label("From")).to_have_value("0.2")


def test_a_group_and_the_errors_open_their_rows(open_page):
    page = open_page()
    page.get_by_role("link", name="<i>f&x=1").click()
    expect_ids(page, FRAME.id[::2])
    page.go_back()
    page.get_by_role("link", name="gets wrong").click()
    expect_ids(page, FRAME.id[::10])


def test_export_has_every_selected_row_and_no_formula(open_page):
    page = open_page("rows")
    with page.expect_download() as download:
        page.click("#export")
    content = download.value.path().read_text(encoding="utf-8-sig")
    records = list(csv.DictReader(content.splitlines()))
    assert [record["Id"] for record in records] == list(
        FRAME.id.replace(FORMULA_ID, f"'{FORMULA_ID}")
    )
    assert content.splitlines()[1].startswith('"007",')
    values = [float(record[HOSTILE_NUMERIC_COLUMN]) for record in records]
    assert values == list(FRAME[HOSTILE_NUMERIC_COLUMN])


def test_a_row_has_bars_and_reasons_in_one_order(open_page, workspace):
    page = open_page()
    for row in factories.read_result(workspace, "reasons")["rows"][:8]:
        navigate_to(page, f"row?id={quote(row['id'])}")
        texts = page.locator("#supporting li").all_text_contents()
        bars = page.locator("#contributions a:has(.orange)").all_text_contents()
        for reason, text, bar in zip(row["reasons"], texts, bars, strict=True):
            assert text.startswith(reason["text"]) and bar.startswith(f"{reason['feature']} = ")
    navigate_to(page, f"row?id={quote(FRAME.id[SCORES.argmax()])}")
    assert "Accepted" in page.inner_text("#row-heading")
    assert page.locator("#supporting li").count() and page.inner_text("#anchor .rule")
    assert f"would be {REFUSED}" in page.text_content("#changes")


def test_a_chart_shows_values_on_hover(open_page):
    page = open_page("columns?column=constructor")
    page.hover("#effect-chart canvas")
    tooltip = "Chart.getChart(document.querySelector('#effect-chart canvas')).tooltip"
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.evaluate(f"{tooltip}.title[0]").startswith("constructor = ")
    assert page.evaluate(f"{tooltip}.body[0].lines[0]").endswith("%")


def test_keyboard_sorts_opens_a_row_and_enlarges_a_figure(open_page):
    page = open_page("rows")
    page.press("#sort-prediction", "Enter")
    expect_ids(page, FRAME.id[np.argsort(SCORES)])
    expect(page.locator("#sort-prediction")).to_be_focused()
    page.locator("#table tbody a").first.press("Enter")
    expect(page.locator("#row-heading")).to_be_focused()
    navigate_to(page, "lime")
    button = page.locator("#lime .gallery button")
    button.press("Enter")
    image = page.locator("dialog img")
    expect(image).to_be_in_viewport(ratio=0.9)
    assert image.bounding_box()["width"] > 1.3 * button.bounding_box()["width"]
    page.keyboard.press("Escape")
    expect(button).to_be_focused()


def test_phone_has_large_targets_and_no_overflow(open_page):
    page = open_page("methods", PHONE)
    for view in VIEWS:
        navigate_to(page, view)
        small_targets = page.evaluate(
            """[...document.querySelectorAll("a, button, input, select, summary")]
            .filter((element) => element.checkVisibility())
            .filter((element) => Math.min(element.offsetWidth, element.offsetHeight) < 44)
            .map((element) => element.outerHTML)"""
        )
        assert (view, small_targets, max(measure_overflow(page), 0)) == (view, [], 0)


def test_print_has_no_controls_and_no_overflow(open_page):
    page = open_page("methods", PAPER)
    page.emulate_media(media="print")
    for view in ("overview", "columns", "row?id=7"):
        navigate_to(page, view)
        assert not page.locator("nav, input, select, button").filter(visible=True).count()
        assert (view, max(measure_overflow(page), 0)) == (view, 0)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_axe_finds_no_accessibility_violation(open_page):
    assert AXE_PATH.is_file(), "This test needs axe-core: run `npm install` in the project's root."
    page = open_page("methods", bypass_csp=True)
    page.evaluate(AXE_PATH.read_text(encoding="utf-8"))
    for view in ("overview", "columns", "rows?search=st-1&min:column:constructor=0", *VIEWS[3:]):
        navigate_to(page, view)
        violations = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        assert [(view, item["id"], item["nodes"][0]["html"]) for item in violations] == []


def test_a_table_of_50000_rows_is_sorted_and_rendered_by_page(open_page, xplain):
    model, frame = factories.make_lending_model()[0], factories.make_numeric_frame(50_000)
    xplain("report", model, frame, "--sample", 50_000, *factories.skip_all_except("shap"))
    page = open_page(
        "rows?sort=-column:a&max:column:b=0", url=(xplain.out / "report.html").as_uri()
    )
    expected = frame[frame.b <= 0].sort_values("a", ascending=False, kind="stable").index
    expect_ids(page, map(str, expected))
    page.click("#next-page")
    expect_ids(page, map(str, expected[50:]))
    page.click("#clear")
    page.fill("#search", "2")
    expect_ids(page, ["2"])
    assert "count from 0" in page.inner_text("#id-note")


def test_firefox_renders_each_view(workspace):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "This test needs Firefox on PATH. On Debian: apt-get install firefox-esr"
    command = ["node", Path(__file__).with_name("query-firefox.js"), program]
    command += [(workspace.directory / "report.html").as_uri()]
    command += [f"rows?is:decision={quote(REFUSED)}", "#table tbody th"]
    command += ["row?id=7", "#contributions .bars a", "columns", "#column-charts canvas"]
    output = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    ids, bars, charts = output["texts"]
    assert ids == list(FRAME.id[IS_REFUSED])[:50] and not output["errors"]
    assert len(bars) == 3 and len(charts) >= 3
