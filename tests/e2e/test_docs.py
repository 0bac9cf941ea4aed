"""The manual's links lead somewhere, and its examples use keys and types that exist."""

import re
import tomllib

import pytest
from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
CODE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.skipif(not (ROOT / "pipeline").exists(), reason="no source tree")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_examples(penstock, page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for language, code in CODE.findall(page.read_text(encoding="utf-8")):
        if language == "toml":
            assert tomllib.loads(code)
            result = penstock.call("validate", penstock.write(code))
            # Most are fragments, which lack a source or a pipeline.
            assert not re.search("unknown (key|[a-z]+ type)", result.log)
            assert page.name != "README.md" or result.ok()
    assert page.parent == ROOT or f"(docs/{page.name})" in prose(ROOT / "README.md")
