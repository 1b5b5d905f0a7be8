"""Checks the compiled kernels. Usage: check_machine_code.py COMPILER NM OBJDUMP LIBRARY SET..."""

import re
import subprocess
import sys
import unittest

COMPILER, NM, OBJDUMP, LIBRARY, *SETS = sys.argv[1:]

MULTIPLY = re.compile(r"vfmadd|vdpbf16|vpmadd|(\{vex\} )?vpdp|fmla|sdot|smmla|smlal|smull")
PREFETCH = re.compile(r"prefetch|prfm")
BRANCH = re.compile(r"(?:j\w+|b\.\w+|b|[ct]bn?z)\s(?:.*\s)?(?:0x)?([0-9a-f]+) <")
# A loop over the depth has no result to write, so any vector that it stores is a spill.
VECTOR_STORE = re.compile(r"v\w+\s+.*%[xyz]mm\d+,[^%]*\(.*\)$|st(?:r|p|ur|1)\s+\{?[qv]\d")

# Tiles that have no register to spare, and the share of a loop that their spills may take: block
# formats keep float totals beside their integer sums, narrow panels are widened in registers, and
# AVX-512 without VNNI needs temporaries beside its 24 accumulators.
CROWDED = re.compile(
    r"(Block|ScaledInt8)Format|FloatFormat<.*DType\)[23]>|avx512::.*(Quad|Pair)Format"
)
CROWDED_SHARE = 0.05
if COMPILER == "Clang":  # It spills a little more than GCC, for which the tiles are sized.
    CROWDED = re.compile(f"{CROWDED.pattern}|avx_vnni::.*PairFormat")
    CROWDED_SHARE = 0.08


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def functions():
    """Each function's name, and its instructions by address."""
    listing = output(OBJDUMP, "--disassemble", "--demangle", "--no-show-raw-insn", LIBRARY)
    for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n)*)", listing, re.MULTILINE):
        lines = re.findall(r"^\s*([0-9a-f]+): *\t(.*)$", body, re.MULTILINE)
        yield name, {int(address, 16): text.strip() for address, text in lines}


def straight_loops(code):
    """The stretches without a branch that end a loop. Clang starts some loops with a branch."""
    run = []
    for address, text in code.items():
        run.append(address)
        if branch := BRANCH.match(text):
            target = int(branch[1], 16)
            if target <= address:
                yield [code[inside] for inside in run if inside >= target]
            run = []


def depth_loops(code):
    """The unrolled loops over the depth, which alone both multiply and prefetch."""
    for loop in straight_loops(code):
        if any(map(MULTIPLY.match, loop)) and any(map(PREFETCH.match, loop)):
            yield loop


def spills(name, loop):
    allowed = CROWDED_SHARE * len(loop) if CROWDED.search(name) else 0
    return sum(1 for text in loop if VECTOR_STORE.match(text)) > allowed


class MachineCode(unittest.TestCase):
    maxDiff = None

    def test_accumulators_stay_in_registers(self):
        tiles = [(name, code) for name, code in functions() if "::MultiplyTiles<" in name]
        for isa in set(SETS) - {"portable"}:
            with self.subTest(isa):
                loops = [
                    (name.partition(">(")[0], loop)
                    for name, code in tiles
                    if f"tilewire::{isa}::MultiplyTiles<" in name
                    for loop in depth_loops(code)
                ]
                self.assertGreater(len(loops), 10, "the loops were not recognized")
                spilling = {name for name, loop in loops if spills(name, loop)}
                self.assertEqual(sorted(spilling), [])

    def test_no_code_can_be_linked_in_place_of_another_sets(self):
        # The linker keeps one copy of an inline function, which may need any set's instructions.
        members = re.split(r"^(\S+\.o):$", output(NM, "--demangle", LIBRARY), flags=re.MULTILINE)
        owned = re.compile(rf"tilewire::({'|'.join(SETS)})::")
        exported = [
            symbol
            for member, symbols in zip(members[1::2], members[2::2], strict=True)
            if member != "kernels.cc.o"
            for symbol in re.findall(r"^[0-9a-f]+ [TW] (.*)$", symbols, re.MULTILINE)
        ]
        for isa in SETS:
            self.assertIn(f"tilewire::{isa}::Table()", exported)
        self.assertEqual(sorted({symbol for symbol in exported if not owned.search(symbol)}), [])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
