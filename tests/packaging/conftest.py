"""The README's examples, for tests that run them as printed."""

import re

import pytest
from harness import ROOT


@pytest.fixture
def readme_example(server):
    """Gives the code block that holds some text, with only the server's address changed."""

    def find(text):
        blocks = re.findall(r"```\w*\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        (block,) = (block for block in blocks if text in block)
        return block.replace("127.0.0.1:50051", server.address)

    return find
