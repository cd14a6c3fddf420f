import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    parts = [part for token in tokens(page) for part in token.children or ()]
    return [link for part in parts if (link := part.attrGet("href") or part.attrGet("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))


def broken(page):
    return [link for link in links(page) if not urlsplit(link).scheme and not resolves(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert broken(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# `a.csv`: b?\n\n```\n# code\n```\n\n[1](#acsv-b) [2](a.md#code) ![3](c.png)\n\n| x |\n|--|\n| [4](d.md) |"
    )
    assert broken(page) == ["a.md#code", "c.png", "d.md"]


def test_the_readme_lists_every_page():
    assert {str(page.relative_to(ROOT)) for page in PAGES} <= {"README.md", *links(ROOT / "README.md")}


def test_the_pages_that_the_code_names_exist():
    files = [
        path for package in ("analysis", "benchmark", "methods") for path in ROOT.glob(f"{package}/**/*.py")
    ]
    code = "".join(path.read_text(encoding="utf-8") for path in files)
    named = set(re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", code))
    assert named
    assert [link for link in named if not resolves(link, PAGES[0])] == []
