"""What only a real vocabulary shows."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import fill, go_to


@pytest.fixture
def model(smollm):
    return smollm


@pytest.fixture
def partition_file():
    return None


def test_anything_typed_shows_its_tokens_and_their_categories(visit, model):
    page, partition = visit(), model.partition()
    headings, found = page.locator("#listing h2"), page.locator("#listing .found")
    go_to(page, "Categories")
    for text, tokens in {
        "Monday": ["␣Monday"],
        "New York": ["␣New", "␣York"],
        "monday": ["␣Monday"],
        "42": ["4", "2"],
        "我是": ["\\x"],
    }.items():
        fill(page, Word=text)
        expect(page.locator("#listing .pieces")).to_contain_text(f"“{text}” is")
        assert all(any(token in shown for shown in found.all_text_contents()) for token in tokens)
        expect(page.locator("#listing")).not_to_contain_text("\N{REPLACEMENT CHARACTER}")
        if tokens == ["␣Monday"]:
            days = page.locator("#listing .group", has_text="␣Monday").first.locator(".token")
            assert all(re.search("day|^␣?[A-Z]..s?$", day) for day in days.all_text_contents())
            assert {"␣Friday", "␣Sunday"} <= set(days.all_text_contents())
    name = partition.name_of(partition.find("Monday"))
    for text, shown in {"Category 45": partition.name_of(45), name.upper(): name}.items():
        fill(page, Word=text)
        expect(headings.first).to_contain_text(shown)


def test_parts_of_characters_are_shown_as_bytes(visit):
    page = visit()
    fill(page, Prompt="你好\N{FULLWIDTH COMMA}我是")
    expect(page.locator("#chart .lead")).to_contain_text("我是")
    expect(page.locator("#chart table")).to_contain_text("\\xe")
    expect(page.locator("#chart")).not_to_contain_text("\N{REPLACEMENT CHARACTER}")
