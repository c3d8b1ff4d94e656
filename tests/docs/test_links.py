"""Every link in the manual, and every page that another file names, leads somewhere."""

import re

_LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
_NAMED_PAGE = re.compile(r"\b(docs/[\w/-]+\.(?:md|json|png))(?:#([\w-]+))?")
_FOLDERS = ("benchmarks", "deploy", "helm", "monitor", "rules")
_TEXT_FILES = {".py", ".yaml", ".json", ".html", ".txt", ".tpl", ".toml", ".Dockerfile"}


def _anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def _resolves(target, anchor):
    return target.exists() and (not anchor or anchor in _anchors(target))


def test_every_link_leads_to_a_page_and_its_heading(root):
    links = [
        (page, path, anchor)
        for page in [*root.glob("*.md"), *root.glob("docs/*.md")]
        for path, anchor in _LINK.findall(page.read_text())
    ]
    assert len(links) > 200
    assert [
        f"{page.name}: {path}#{anchor}"
        for page, path, anchor in links
        if not _resolves(page.parent / path if path else page, anchor)
    ] == []


def test_every_page_that_the_source_names_exists(root):
    mentions = [
        (file, path, anchor)
        for folder in _FOLDERS
        for file in (root / folder).rglob("*")
        if file.suffix in _TEXT_FILES
        for path, anchor in _NAMED_PAGE.findall(file.read_text())
    ]
    assert len(mentions) > 10
    assert [
        f"{file.relative_to(root)}: {path}#{anchor}"
        for file, path, anchor in mentions
        if not _resolves(root / path, anchor)
    ] == []


def test_the_index_lists_every_page(root):
    listed = {path for path, _ in _LINK.findall((root / "docs" / "README.md").read_text())}
    assert {page.name for page in root.glob("docs/*.md")} - listed == {"README.md"}
