"""Runs clang-tidy in parallel, skipping each file that was clean before in any checkout.

The files of one target are checked as one, since most of the time goes to the headers that they
share. That also finds names which would clash when the build compiles those files together.
"""

import argparse
import collections
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-19"
# Clang blames callers of std::stable_sort for a deprecated function inside libstdc++ 12.
LIBRARY_NOISE = "-Wno-deprecated-declarations"
ROOT = Path.cwd()
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
HEADER_MACRO = re.compile(r'-D\w+="([^"]+\.h)"')
PRECOMPILED_HEADER = re.compile(r" -include \S+cmake_pch\.hxx| -fpch-preprocess| -Winvalid-pch")
GCC_ONLY_FLAGS = ("-mno-avx256-split-", "-fsched")


@dataclass(frozen=True)
class Unit:
    """A source file and how a build compiles it."""

    source: Path
    flags: tuple[str, ...]
    # What units that can be checked together have in common.
    group: str

    @functools.cached_property
    def files(self) -> frozenset[Path]:
        """The source and every header of ours that it can reach, whatever the macros say."""
        folders = [Path(path) for flag in self.flags if (path := flag.removeprefix("-I"))[0] == "/"]
        through_macros = HEADER_MACRO.findall(" ".join(self.flags))
        found: set[Path] = set()
        pending = [self.source]
        while pending:
            if (file := pending.pop()) not in found:
                found.add(file)
                for name in INCLUDE.findall(read(file)) + through_macros:
                    candidates = (folder / name for folder in [file.parent, *folders])
                    pending += [path.resolve() for path in candidates if path.is_file()][:1]
        return frozenset(found)

    def key(self) -> str:
        """A digest of all that decides the result, wherever the checkout is."""
        inputs = [*sorted(self.files), *configs(self.source)]
        parts = [tool_versions(), *self.flags, *(f"{file}\n{read(file)}" for file in inputs)]
        return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


@functools.cache
def read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def configs(source: Path) -> list[Path]:
    candidates = (
        folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)
    )
    return [path for path in candidates if path.is_file()]


@functools.cache
def tool_versions() -> str:
    """Stands for the system's headers too, which change with a release of the distribution."""
    commands = ([CLANG_TIDY, "--version"], ["g++", "--version"])
    return "".join(subprocess.check_output(c, text=True).partition("\n")[0] for c in commands)


def load_units(builds: list[Path]) -> list[Unit]:
    """Every compilation of a source file of ours. A kernel has one for each instruction set."""
    units = []
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"])
            if source.is_relative_to(build.resolve()):
                continue
            # Clang cannot read GCC's precompiled header.
            compiler, *flags = shlex.split(PRECOMPILED_HEADER.sub("", entry["command"]))
            output = flags[flags.index("-o") + 1]
            del flags[flags.index("-o") :]
            if triple := Path(compiler).name.rpartition("-")[0]:
                flags.append(f"--target={triple}")
            flags = [flag for flag in flags if not flag.startswith(GCC_ONLY_FLAGS)]
            # The build compiles each kernel alone.
            is_kernel = any(flag.startswith("-DTW_ISA") for flag in flags)
            target = output if is_kernel else output.partition(".dir/")[0]
            units.append(Unit(source, tuple(flags), " ".join([target, *flags])))
    return units


def choose(units: list[Unit], files: list[Path]) -> list[Unit]:
    """One unit for each source file, and one for each header that none of those reaches."""
    first = {unit.source: unit for unit in reversed(units)}
    chosen = [first[file] for file in files if file in first]
    for header in (file for file in files if file not in first):
        if not any(header in unit.files for unit in chosen):
            users = [unit for unit in units if header in unit.files]
            chosen += sorted(users, key=lambda unit: len(unit.files))[:1]
            if not users:
                print(f"{header.relative_to(ROOT)}: in no build, so only its format is checked")
    return chosen


def check(stamps: dict[Unit, Path]) -> bool:
    start = time.monotonic()
    *others, last = stamps
    command = [CLANG_TIDY, "--quiet", str(last.source), "--", *last.flags, LIBRARY_NOISE]
    command += [word for unit in others for word in ("-include", str(unit.source))]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    name = f"{last.source.relative_to(ROOT)}{f' and {len(others)} more' if others else ''}"
    print(f"{name} ({time.monotonic() - start:.0f} s)", flush=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    for stamp in stamps.values():
        stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="folder of clean results")
    parser.add_argument("--build", type=Path, action="append", required=True, help="build folder")
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    units = choose(load_units(args.build), [file.resolve() for file in args.files])
    stamps = {unit: args.cache / unit.key() for unit in units}
    pending = [unit for unit, stamp in stamps.items() if not stamp.exists()]
    print(f"{len(pending)} of {len(units)} files to check; the others are unchanged", flush=True)
    groups: dict[str, dict[Unit, Path]] = collections.defaultdict(dict)
    for unit in pending:
        groups[unit.group][unit] = stamps[unit]
    largest_first = sorted(groups.values(), key=len, reverse=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "1"))) as pool:
        return 0 if all(list(pool.map(check, largest_first))) else 1


if __name__ == "__main__":
    sys.exit(main())
