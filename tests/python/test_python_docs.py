"""The Python examples in the manual run as printed, but for the server's address."""

import re

import pytest
from harness import ROOT


@pytest.mark.parametrize(
    "page", ["docs/python.md", "docs/quantization.md", "client/python/README.md"]
)
def test_examples(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert examples
    namespace = {}
    for number, example in enumerate(examples, 1):
        source = example.replace("127.0.0.1:50051", server.address)
        exec(compile(source, f"{page}, example {number}", "exec"), namespace)
