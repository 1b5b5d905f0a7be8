"""Copies into an unpacked wheel the licences of the Debian packages whose code it holds.

Usage: add_licences.py FOLDER PACKAGE...

The packages are those compiled into the programs. dpkg knows those of the shared libraries.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

COMMON = Path("/usr/share/common-licenses")


def package_of(library: Path) -> str:
    original = re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name)  # auditwheel has added a hash.
    owners = subprocess.check_output(["dpkg-query", "--search", f"*/{original}"], text=True)
    return owners.partition(":")[0]


def main(wheel: Path, compiled_in: list[str]) -> None:
    (info,) = wheel.glob("*.dist-info")
    folder = info / "licenses" / "libraries"
    folder.mkdir()
    for package in {*compiled_in, *map(package_of, wheel.glob("*.libs/*"))}:
        notice = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
        (folder / f"{package}.copyright").write_text(notice, encoding="utf-8")
        # Debian's notices refer to the well-known licences, and leave out their text.
        for licence in COMMON.iterdir():
            if re.search(rf"{re.escape(str(licence))}(?![-.]?\w)", notice):
                shutil.copyfile(licence, folder / licence.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
