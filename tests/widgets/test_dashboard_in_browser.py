"""The dashboard in real JupyterLab with no network. One test, since a kernel is slow to start."""

from playwright.sync_api import expect

from misstep.widgets.tabs import TITLES
from tests import small_weeks

expect.set_options(timeout=60_000)


def test_from_a_click_on_a_category_to_a_saved_label(lab, page, tmp_path):
    bench = small_weeks.two_days(tmp_path)
    lab.run(page, f"import misstep\nmisstep.open({str(bench.store.path)!r}).dashboard()")
    board, listed = page.locator(".ms-db"), page.locator(".ms-db-count")
    expect(listed).to_have_text("40 runs")
    expect(board.locator("ms-chart").first).to_contain_text("v2")  # drawn, with the release marked

    for tab, title in reversed(TITLES.items()):
        board.get_by_role("tab", name=title).click()
        expect(board.locator("[role=tab][aria-selected=true]")).to_have_attribute("data-value", tab)
        expect(board.locator("ms-chart:not(:has(svg))")).to_have_count(0)

    board.locator(".ms-cards tr", has_text="Timeout").click()
    expect(listed).to_have_text("14 runs")
    board.locator("ms-chart").first.locator("path[data-action]").last.click()  # the second day
    expect(listed).to_have_text("12 runs")

    board.locator(".ms-db-run", has_text="run'1<11>").click()
    waterfall = page.locator(".ms-waterfall")
    expect(waterfall).to_contain_text("root cause")
    waterfall.locator(".ms-label-open").click()
    waterfall.locator("textarea").fill("超时了")
    waterfall.locator(".ms-choice", has_text="environment").click()
    waterfall.locator(".ms-label-save").click()
    expect(waterfall.locator(".ms-label-saved")).to_be_visible()
    assert bench.rows("select trace_id, layer, note from labels") == [("run'1<11>", "environment", "超时了")]
    expect(listed).to_have_text("11 runs")
    expect(board.locator(".ms-key")).to_contain_text("environment")

    board.get_by_label("SQL filter").fill("tenant = 'acme'")
    page.keyboard.press("Enter")
    expect(board.locator(".ms-tile").first).to_contain_text("7 of 20")
    assert page.evaluate("window.ran") is None
    assert page.errors == []
