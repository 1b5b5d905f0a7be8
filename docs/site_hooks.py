"""Lets the pages link to the repository's other files in the same way on the site as in a clone."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
# These join the pages of docs/, and the README becomes the front page.
ROOT_FILES = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "proto/tilewire/v1/*.proto",
)


def on_files(files: Files, config: Any) -> Files:
    for pattern in ROOT_FILES:
        for path in ROOT.glob(pattern):
            name = path.relative_to(ROOT).as_posix()
            files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Drops the step into or out of docs/ from each link, since the site has no such folder."""
    if "/" in page.file.src_uri:
        return markdown
    return re.sub(r"\]\((?:docs|\.\.)/", "](", markdown)
