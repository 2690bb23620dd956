"""Fails if a page links to a file or a heading that is not there, or if no link leads from the README to a page."""

import re
import sys
from pathlib import Path

from manual import BLOCK, PAGES, ROOT


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


faults = []
in_readme = set()
for page in PAGES:
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            faults.append(f"{page.relative_to(ROOT)} links to {link}, which is not there")
        if page == PAGES[0]:
            in_readme.add(target)
faults += [f"README.md does not link to {page.relative_to(ROOT)}" for page in PAGES[1:] if page not in in_readme]
sys.exit("\n".join(faults) or None)
