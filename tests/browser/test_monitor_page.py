"""monitor.html in headless Chromium, without a network."""

import pytest
from playwright.sync_api import expect

import xplain_cli
from tests.workflows.monitor.factories import monitor_days, sample_frame

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("width", [320, 1280])
def test_page_shows_alerts_and_trends_within_the_viewport(browser, tmp_path, width):
    day = sample_frame(300, seed=1)
    result = monitor_days([day, day.assign(job=day.job.replace("fixed", MARKUP))], shap_rows=50)
    xplain_cli.save_result(result, tmp_path, plots=False)
    events, address = [], (tmp_path / "monitor.html").as_uri()
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.goto(address)
        expect(page.locator("#alerts .failure")).to_contain_text(MARKUP)
        expect(page.locator("#episodes .episode")).to_contain_text("job: from period 1")
        expect(page.locator("#trends .band").first).to_have_css("fill", "rgb(220, 237, 247)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert events == []
