import json
import re
import time

import pytest
from playwright.sync_api import expect

from semtemp import Partition, Sampler
from semtemp.apps.playground.workbench import SCORED_CONTEXTS
from tests.browser.conftest import PATIENCE
from tests.browser.markup import MARKUP

STORY = "Once upon a time"


def go_to(page, tab):
    page.get_by_role("tab", name=tab).click()
    expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")


def field(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def slider(page, name):
    return page.get_by_role("slider", name=f"{name} temperature")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def first_row(page):
    return page.locator("#chart .category").first.locator(".figure")


def figures(shares):
    return [f"{share:.1%}" for share in (shares.model, shares.plain, shares.semantic)]


def seed_of(page, tab="Compare"):
    go_to(page, tab)
    expect(field(page, "Seed")).not_to_have_value("0")  # the page draws one as it loads
    return int(field(page, "Seed").input_value())


def generate(page, seed, tokens, prompt=STORY):
    seed_of(page)
    for label, value in {"Prompt": prompt, "Seed": seed, "Tokens": tokens}.items():
        field(page, label).fill(str(value))
    press(page, "Generate")


def written(page):
    """The plain and the semantic text, once both have ended."""
    expect(page.locator(".ending")).to_contain_text([re.compile("limit|ended|stopped")] * 2)
    return page.locator(".side .text").all_text_contents()


def expected(model, samplers, seed, tokens, prompt=STORY):
    texts = (model.generate(prompt, s, seed=seed, max_tokens=tokens, chat=False).text for s in samplers)
    return [prompt + as_html_reads(text) for text in texts]


def as_html_reads(text):
    return re.sub("\r\n?", "\n", text).replace("\0", "")


@pytest.fixture
def partition(partition_file):
    return Partition.load(partition_file)


@pytest.fixture
def defaults(partition):
    return Sampler(temperature=0.5), Sampler(partition, category_temperature=0.5)


def test_the_weekdays_work_while_the_model_loads(visit, gates, model, partition):
    gates["load"].allow(0)
    page = visit(ready=False)
    expect(page).to_have_title("semtemp")
    expect(page.locator("#status")).to_contain_text(f"Loading {model.name}")
    expect(first_row(page)).to_have_text(["70.0%", re.compile(r"43\.[78]%"), "84.5%"])
    slider(page, "Category").fill("0")
    slider(page, "Plain").fill("0")
    expect(first_row(page)).to_have_text(["70.0%", "0.0%", "100.0%"])
    field(page, "Prompt").fill(STORY)
    expect(page.locator("#chart")).to_contain_text("Loading")

    gates["load"].allow()
    explanation = model.explain(STORY, partition, temperature=0, chat=False)
    expect(first_row(page)).to_have_text(figures(explanation.categories[0]))


def test_sliders_redraw_without_the_model(visit, gates, model, partition):
    page = visit()
    press(page, "Her name was")
    expect(first_row(page)).to_have_text(
        figures(model.explain("Her name was", partition, chat=False).categories[0])
    )
    gates["forward"].allow(0)
    slider(page, "Token").fill("0.25")
    for _ in range(20):  # faster than the server answers; the last value must win
        slider(page, "Category").press("ArrowRight")
    temperatures = {"temperature": 0.5, "category_temperature": 1.5, "token_temperature": 0.25}
    leading = model.explain("Her name was", partition, chat=False, **temperatures).categories[0]
    expect(first_row(page)).to_have_text(figures(leading))
    expect(page.locator("#chart .member").first.locator(".figure")).to_have_text(figures(leading.tokens[0]))

    gates["forward"].allow()
    field(page, "Use the chat template").check()
    leading = model.explain("Her name was", partition, chat=True, **temperatures).categories[0]
    expect(first_row(page)).to_have_text(figures(leading))


def test_texts_stream_stop_and_show_alternatives(visit, gates, model, partition, defaults):
    page = visit()
    gates["forward"].allow(6)
    generate(page, seed=1, tokens=30)
    expect(page.locator(".side.semantic .draw").first).to_be_attached()
    expect(page.locator(".ending").first).to_contain_text("writing")
    press(page, "Stop")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    gates["forward"].allow()
    expect(page.locator(".ending")).to_contain_text(["stopped"] * 2)
    assert page.locator(".draw").count() < 20

    press(page, "Generate")
    expect(page.locator(".ending").first).to_contain_text("30 tokens")
    assert written(page) == expected(model, defaults, 1, 30)

    first = page.locator(".side.semantic .draw").first
    first.click()
    expect(page.locator("#alternatives table")).to_be_visible()
    token = model.generate(STORY, defaults[1], seed=1, max_tokens=1, chat=False).token_ids[0]
    everything = model.explain(STORY, partition, categories=12, tokens=320, chat=False).categories
    [shares] = [t for category in everything for t in category.tokens if t.token_id == token]
    expect(page.locator("#alternatives .category .figure")).to_have_text(figures(shares)[::2])
    expect(first).to_have_class(re.compile("raised" if shares.semantic > shares.model else "lowered"))
    page.keyboard.press("Tab")
    expect(page.locator("#alternatives")).to_contain_text("Token 2")


def test_stop_works_when_the_first_frames_reach_the_page_together(visit, gates):
    page, held, forward = visit(), [], gates["forward"]
    seed = seed_of(page)

    def hold_the_receipt(route):
        """The page keeps a request's frames aside until it has the server's receipt for it."""
        if STORY in route.request.post_data and forward.passed == before:
            held.append((route, route.fetch()))
        else:
            route.fallback()

    before = forward.passed
    forward.allow(1)
    page.route("**/queue/join*", hold_the_receipt)
    press(page, "Generate")
    deadline = time.monotonic() + PATIENCE
    while not (held and forward.passed > before):
        assert time.monotonic() < deadline
        page.wait_for_timeout(20)
    press(page, "New seed")  # were it queued too, it would bring those frames to the page at once
    expect(field(page, "Seed")).not_to_have_value(str(seed))
    for route, receipt in held:
        route.fulfill(response=receipt)

    expect(page.locator(".ending").first).to_contain_text("writing")
    expect(page.get_by_role("button", name="Stop")).to_be_enabled()
    expect(page.get_by_role("button", name="Generate")).to_be_disabled()


def test_two_tabs_share_the_model_and_nothing_else(visit, gates, model, partition, defaults):
    one, other = visit(), visit()
    slider(one, "Category").fill("2")
    expect(one.locator("#chart")).to_contain_text("category 2, token 1")
    assert seed_of(one) != seed_of(other)
    gates["forward"].allow(0)
    for seed, page in enumerate((one, other), 1):
        generate(page, seed, 25)
        expect(page.locator(".ending").first).to_contain_text("writing")
    gates["forward"].allow()
    assert written(one) == expected(model, [defaults[0], Sampler(partition, category_temperature=2)], 1, 25)
    assert written(other) == expected(model, defaults, 2, 25)

    one.locator(".side.semantic .draw").first.click()
    expect(one.locator("#alternatives")).to_contain_text("category 2, token 1")
    expect(other.locator("#alternatives table")).to_have_count(0)


def test_markup_stays_text(visit, model, defaults):
    page, prompt = visit(), "".join(markup.format(0) for markup in MARKUP)

    def shows(selector, text):
        expect(page.locator(selector)).to_contain_text(text)
        expect(page.locator(".view").locator("script, img")).to_have_count(0)

    field(page, "Prompt").fill(prompt)
    shows("#chart", "alert(")
    generate(page, 2, 40, prompt)
    texts = written(page)
    assert texts == expected(model, defaults, 2, 40, prompt)
    for markup in "<script>", "onerror=":
        assert markup in "".join(text.removeprefix(prompt) for text in texts)
        page.locator(".draw", has_text=markup).first.click()
        shows("#alternatives .category", markup)
    go_to(page, "Categories")
    field(page, "Word").fill(MARKUP[1].format(1))
    shows("#listing .found", "<img src=x")
    field(page, "Word").fill(prompt)
    shows("#listing .failure", "<script>")
    go_to(page, "Code")
    shows("#code", "<script>")


def test_bad_input_gets_a_message(visit):
    page = visit()
    field(page, "Prompt").fill("x" * 4001)
    expect(page.get_by_role("alert")).to_contain_text("4,001 characters, and the playground takes 4,000")
    field(page, "Prompt").fill("x" * 300)
    expect(page.get_by_role("alert")).to_contain_text("301 tokens, which leaves no room")
    press(page, "The weekday example")
    expect(page.locator("#chart")).to_contain_text("What day is it?")
    for arguments, message in {
        (-1, 5): "The seed must be a whole number",
        (1, 513): "from 1 to 512, got 513",
        (1, 5, "x" * 300): "301 tokens",
    }.items():
        generate(page, *arguments)
        expect(page.locator("#texts").get_by_role("alert")).to_contain_text(message)
    generate(page, 1, 5)
    expect(page.locator(".ending")).to_contain_text(["5 tokens"] * 2)


def test_partitions_are_built_searched_and_scored(visit, gates, model, partition):
    page = visit()
    go_to(page, "Categories")
    field(page, "Word").fill("q")
    expect(page.locator("#listing h2")).to_contain_text([f"category {partition.find('q')} "])
    gates["build"].allow(0)
    field(page, "kmeans").check()
    expect(page.locator("#listing")).to_contain_text("Preparing the kmeans partition")
    field(page, "file").check()  # the page and the model stay usable meanwhile
    generate(page, 1, 3)
    expect(page.locator(".ending")).to_contain_text(["3 tokens"] * 2)

    go_to(page, "Categories")
    field(page, "kmeans").check()
    gates["build"].allow()
    expect(page.locator("#listing")).to_contain_text("The kmeans partition")
    kmeans = model.partition("kmeans")
    expect(page.locator("#listing h2")).to_contain_text([f"category {kmeans.find('q')} "])
    press(page, "Score the partitions")
    expect(page.get_by_text("random control").first).to_be_visible()
    for score in model.score_partitions({"file": partition, "kmeans": kmeans}, contexts=SCORED_CONTEXTS)[:2]:
        expect(page.locator("#scores tr", has_text=score.name)).to_contain_text(f"{score.leak.value:.3f}")


def test_meanings_are_drawn_once_and_weighed_by_the_sliders(visit, gates, model):
    page, question = visit(), "<script>alert(1)</script> Who?"
    seed_of(page, "Ask")
    field(page, "Answers").fill("65")
    press(page, "Ask")
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 64, got 65")
    for label, value in {"Question": question, "Seed": "4", "Answers": "5"}.items():
        field(page, label).fill(value)
    gates["forward"].allow(0)
    press(page, "Ask")
    expect(page.locator("#meanings")).to_contain_text("Drawing 5 answers")

    def shows(between):
        sampler = Sampler(temperature=0.5)
        answer = model.ask(question, sampler, n=5, category_temperature=between, early_stop=False, seed=4)
        wanted = [f"{share:.1%}" for one in answer.meanings for share in (one.share, one.probability)]
        expect(page.locator("#meanings .category .figure")).to_have_text(wanted)
        assert page.locator("#answer").text_content() == as_html_reads(answer.text)

    gates["forward"].allow()
    expect(page.locator("#meanings table")).to_contain_text("onerror=")
    expect(page.locator(".view").locator("script, img")).to_have_count(0)
    expect(page.locator("#meanings table")).to_be_visible()
    gates["forward"].allow(0)
    shows(0.5)
    slider(page, "Category").fill("0")
    expect(page.locator("#meanings thead")).to_contain_text("category 0,")
    shows(0)


def test_the_settings_are_copied(visit, model):
    page = visit()
    slider(page, "Token").fill("1.25")
    go_to(page, "Code")
    expect(page.locator("#code pre").first).to_contain_text("--token-temperature 1.25")
    press(page, "Copy: vLLM request")
    expect(page.locator("#code")).to_contain_text("Copied")
    body = json.loads(page.evaluate("navigator.clipboard.readText()"))
    assert (body["model"], body["prompt"]) == (model.name, STORY)
    assert (body["seed"], body["vllm_xargs"]["token_temperature"]) == (seed_of(page), 1.25)


def test_a_narrow_dark_page_fits(visit):
    page = visit()
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 380, "height": 800})
    expect(page.locator("body")).to_have_class(re.compile("dark"))
    field(page, "Prompt").fill(STORY)
    expect(page.locator("#chart")).to_contain_text("alert(")
    box = page.locator("#chart table").bounding_box()
    assert box["width"] > 300
    assert box["x"] + box["width"] <= 380
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
