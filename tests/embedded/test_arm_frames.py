"""Frames read off 32-bit ARM code, and from .ARM.exidx, against the compiler's .debug_frame."""
import re
from collections import Counter

import pytest

from support import ROOT, SONDE, need, run

SOURCES = [ROOT / "src" / name for name in ("tracefmt/evaluate.c", "unwind/cfi.c", "base/text.c")]


def addresses_in(path):
    """Of every instruction, and every return address."""
    listing = run(need("arm-linux-gnueabihf-objdump"), "-d", "-j", ".text", path).stdout
    for address, code, name in re.findall(r"^ *(\w+):\t([\w ]+)\t([a-z]\S*)", listing, re.M):
        if not name.startswith("nop"):  # padding, which nothing runs
            yield address
        if name in ("bl", "blx"):
            yield f"{int(address, 16) + len(code.replace(' ', '')) // 2:x}r"


def rows(path, addresses):
    text = run(SONDE.parent / "tests/drivers/arm_rows", path, input="\n".join(addresses)).stdout
    return [line.split()[1:] for line in text.splitlines()]


def frame(row):
    """The CFA and the place of the return address. The tables keep popped registers for longer."""
    return row.split(",")[0], re.findall(r"r14@(-\d+)", row)


@pytest.mark.parametrize("mode", ["thumb", "arm"])
def test_every_instruction(mode):
    run(need("arm-linux-gnueabihf-gcc"), f"-m{mode}", "-O2", "-g", "-funwind-tables", "-shared",
        "-nostartfiles", "-fPIC", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/src", *SOURCES,
        "-o", "whole.so")
    run("arm-linux-gnueabihf-strip", "-o", "stripped.so", "whole.so")
    addresses = list(addresses_in("whole.so"))
    whole, stripped = rows("whole.so", addresses), rows("stripped.so", addresses)
    verdicts = Counter()
    for address, (_, described, _, exidx), (_, _, read, _) in zip(addresses, whole, stripped):
        if described != "-":
            verdicts["none" if read == "-" else frame(read) == frame(described)] += 1
        if described != "-" and address.endswith("r"):
            assert frame(exidx) == frame(described), address
            assert read in ("-", re.sub(r",r[0-3]@-\d+", "", described)), address
    # gcc describes a frame that two instructions free as if the second did it all.
    assert verdicts[True] > 2000 and verdicts[False] <= 5
    assert verdicts["none"] < verdicts[True] / 100
