"""libsonde, as another program sees it."""
import re
import struct
from pathlib import Path

from support import ROOT, SONDE, run

FORMAT = """name: knock
ID: 9
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:int count;\toffset:8;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] door;\toffset:12;\tsize:4;\tsigned:1;

print fmt: "%s %+d", __get_str(door), REC->count
"""


def test_it_exports_what_its_headers_declare():
    headers = "".join(path.read_text() for path in (ROOT / "include/sonde").iterdir())
    declared = set(re.findall(r"^SONDE_API[^(]*?(\w+)\(", headers, re.M))
    listing = run("nm", "-D", "--defined-only", SONDE.with_name("libsonde.so")).stdout
    assert {line.split()[-1] for line in listing.splitlines()} == declared


def test_the_example_prints_a_record():
    Path("format").write_text(FORMAT)
    Path("record").write_bytes(struct.pack("=H6xiI6s", 9, 3, 6 << 16 | 16, b"front"))
    example = SONDE.with_name("print_event")
    assert run(example, "format", "record").stdout == "knock: front +3\n"
    Path("record").write_bytes(bytes(10))
    assert "10 bytes" in run(example, "format", "record", status=1).stderr
