"""The manual's examples work as printed. Those that download a model run in tests/models."""

import pytest
from page_reader import Reader

# Each with the heading from which on it needs a download.
PAGES_THAT_START_A_SERVER = {
    "README.md": "## Serve a model",
    "docs/tutorial.md": "## 4. Serve a real model",
    "docs/install.md": None,
    "docs/serving.md": None,
    "docs/open-inference.md": None,
}
PAGES_THAT_EXPECT_A_SERVER = [
    "client/python/README.md",
    "docs/command.md",
    "docs/monitoring.md",
    "docs/onnx.md",
    "docs/programs.md",
    "docs/python.md",
    "docs/quantization.md",
    "docs/views.md",
]


@pytest.fixture
def reader(tmp_path, monkeypatch, start_server):
    return Reader(tmp_path, monkeypatch, start_server)


@pytest.mark.parametrize("page", PAGES_THAT_START_A_SERVER)
def test_a_page_works_in_an_empty_folder(reader, page):
    assert reader.follow(page, until=PAGES_THAT_START_A_SERVER[page]) > 0


@pytest.mark.parametrize("page", PAGES_THAT_EXPECT_A_SERVER)
def test_a_page_works_with_a_running_server(reader, server, page):
    reader.use(server)
    assert reader.follow(page) > 0


@pytest.mark.parametrize(
    "blocks",
    ["```python\nprint(1)\n```\n```output\n2\n```\n", "```sh\nfalse | cat\ntrue\n```\n"],
)
def test_a_wrong_example_fails(reader, tmp_path, blocks):
    (page := tmp_path / "page.md").write_text(blocks)
    with pytest.raises(AssertionError):
        reader.follow(page)
