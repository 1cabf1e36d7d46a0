"""The manual's links lead somewhere, and its page of rules is whole."""

import re
from pathlib import Path

import pytest

from plancast.rewrites.rules import RULES

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    assert [each for each in links if not leads_somewhere(page, each)] == []


def test_each_rule_has_an_example():
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/rules.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(rule.__name__ for rule in RULES)
