"""The pages of the manual that download a model work as printed, in an empty folder."""

import pytest
from page_reader import Reader


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/models.md"])
def test_a_page_works_from_start_to_end(tmp_path, monkeypatch, start_server, page):
    assert Reader(tmp_path, monkeypatch, start_server).follow(page) > 0
