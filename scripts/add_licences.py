"""Copies into an unpacked wheel the licences of the Debian packages whose code it holds.

Usage: add_licences.py FOLDER PACKAGE...

The packages are those compiled into the programs. Those of the shared libraries are in the list
that auditwheel leaves in the wheel.
"""

import json
import re
import shutil
import sys
from pathlib import Path

COMMON = Path("/usr/share/common-licenses")


def main(wheel: Path, compiled_in: list[str]) -> None:
    (info,) = wheel.glob("*.dist-info")
    _, *shared = json.loads((info / "sboms/auditwheel.cdx.json").read_bytes())["components"]
    if len(shared) != len(list(wheel.glob("*.libs/*"))):
        sys.exit("the wheel holds a library that is from no Debian package")

    folder = info / "licenses" / "libraries"
    folder.mkdir()
    for package in {*compiled_in, *(library["name"] for library in shared)}:
        notice = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
        (folder / f"{package}.copyright").write_text(notice, encoding="utf-8")
        # Debian's notices refer to the well-known licences, and leave out their text.
        for licence in COMMON.iterdir():
            if re.search(rf"{re.escape(str(licence))}(?![-.]?\w)", notice):
                shutil.copyfile(licence, folder / licence.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
