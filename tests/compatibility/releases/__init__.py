"""The releases that today's code is held to. record_release.py wrote each folder here."""

import functools
import json
from pathlib import Path

import recordings


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.promises = json.loads((folder / "promises.json").read_text())

    def __str__(self):
        return self.folder.name

    @functools.cached_property
    def calls(self):
        """The calls of each scenario, between the release's own client and server."""
        return recordings.load(self.folder / "calls.json.xz")


_FOLDERS = Path(__file__).parent.glob("*.*.*")
RELEASES = [Release(f) for f in sorted(_FOLDERS, key=lambda f: list(map(int, f.name.split("."))))]
assert RELEASES, "no release is recorded, so nothing would be checked"
