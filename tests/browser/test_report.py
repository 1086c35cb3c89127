"""A sweep's report, as a browser shows it."""

import re

from playwright.sync_api import expect

from tests.browser.driving import assert_accessible

GRID = """
[temperature]
temperature = [0.5, 1]
[two]
partition = "random"
category_temperature = 0.5
token_temperature = [0.5, 1]
[three]
partition = "surface"
category_temperature = [0.5, 1]
"""


def test_the_report_opens_with_its_verdict_and_defines_its_words(browser, cli, model, tmp_path):
    (tmp_path / "grid.toml").write_text(GRID)
    flags = "--model", model.name, "--grid", tmp_path / "grid.toml", "--output", tmp_path, "--max-tokens", 6
    verdict = cli("sweep", "<script>alert(1)</script>", *flags, "--quick").stdout.splitlines()[0]
    page = browser.new_page(viewport={"width": 320, "height": 720})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("p").first).to_have_text(verdict)
    assert re.match(r"Use .*, because |There are too few samples to tell", verdict)
    expect(page.locator("tr.advised:visible")).to_have_count(int(verdict.startswith("Use")))
    assert {"family", "floor", "trial", "lead", "control"} <= set(page.locator("dt").all_text_contents())
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert not re.search(r"\bT[12]\b", page.inner_text("body"))
    expect(page.locator("script")).to_have_count(0)
    for theme in "light", "dark":
        page.emulate_media(color_scheme=theme)
        assert_accessible(page)
    page.close()
