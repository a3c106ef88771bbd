"""The tracing language against other verifiers, JITs, word sizes and byte orders."""
from pathlib import Path

import pytest

import language_cases as cases
import random_scripts
from support import workload

CROSS_COMPILERS = {"arm64": "aarch64-linux-gnu-gcc", "armhf": "arm-linux-gnueabihf-gcc",
                   "i386": "i686-linux-gnu-gcc", "s390x": "s390x-linux-gnu-gcc"}


@pytest.fixture
def trace(guest):
    def run(script, *flags):
        Path("script.bt").write_text(script)
        return guest.sonde("trace", "-q", *flags, Path("script.bt").absolute())
    return run


def has_callbacks(guest):
    return guest.arch in ("amd64", "arm64")


def test_statements(guest, trace):
    has_btf = guest.shell("test -e /sys/kernel/btf/vmlinux", status=None).returncode == 0
    cases.check_statements(trace, cases.STATEMENTS + cases.BTF_STATEMENTS * has_btf +
                           cases.CALLBACK_STATEMENTS * has_callbacks(guest))


def test_structs_and_arguments(guest, trace):
    compiler = CROSS_COMPILERS.get(guest.arch)
    # The kernel's uprobes do not know Thumb instructions.
    flags = ["-O2", *["-static"] * bool(compiler), *["-marm"] * (guest.arch == "armhf")]
    cases.check_layouts(trace, workload("layouts.c", *flags, compiler=compiler))


def test_random_scripts(guest, trace):
    random_scripts.check_trace(lambda *arguments: trace(*arguments).stdout, range(1000, 1020),
                               loops_over_maps=has_callbacks(guest))


def test_random_ply_expressions(guest):
    script, lines = random_scripts.ply_script(1000, 60)
    assert guest.sonde("ply", script).stdout.split() == lines


def test_dynamic_fields_and_the_common_header(guest):
    script = """t:sched:sched_process_exec /comm == "true"/ {
        printf("%s %d %d\\n", str(args.filename, 9), args.common_pid == tid, args.old_pid == tid); }"""
    result = guest.sonde("trace", "-q", "-e", script, "-c", "/.guest/bin/true")
    assert result.stdout.strip() == "/.guest/b 1 1"
