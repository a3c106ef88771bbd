"""The tracing language against other verifiers, JITs, word sizes and byte orders."""
import re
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


def has_btf(guest):
    return guest.shell("test -e /sys/kernel/btf/vmlinux", status=None).returncode == 0


def test_statements(guest, trace):
    cases.check_statements(trace, cases.STATEMENTS + cases.BTF_STATEMENTS * has_btf(guest) +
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
        printf("%s %d %d\\n", str(args.filename, 9), args.common_pid == tid,
               args.old_pid == tid); }"""
    result = guest.sonde("trace", "-q", "-e", script, "-c", "/.guest/bin/true")
    assert result.stdout.strip() == "/.guest/b 1 1"


def test_a_relative_locator_counts_from_its_own_end(guest):
    """No stock kernel has one, so a format file is made to say that an absolute one is relative."""
    result = guest.shell("""file=/sys/kernel/tracing/events/sched/sched_process_exec/format
        sed s/__data_loc/__rel_loc/ $file >format; grep -m1 __rel_loc format
        ln -s /.guest/bin $PWD/bin; echo $PWD/bin/true; mount --bind format $file
        sonde trace -q -c $PWD/bin/true -e 't:sched:sched_process_exec { print(args.filename); }'
        umount $file""")
    field, path, printed = result.stdout.strip().splitlines()
    assert printed == path[int(re.search(r"offset:(\d+)", field)[1]) + 4:]


def test_kernel_arguments_by_register_and_by_name(guest):
    named = ("args.count, str(args.file->f_path.dentry->d_name.name)" if has_btf(guest)
             else 'arg2, "zero"')
    result = guest.sonde("trace", "-q", "-c", "dd if=/dev/zero of=/dev/null bs=4321 count=1", "-e",
                         f"kprobe:vfs_read /pid == cpid && arg2 == 4321/ {{ print(({named})); }}"
                         "kretprobe:vfs_read /pid == cpid && retval == 4321/ { print(retval); }")
    assert result.stdout.strip().splitlines() == ["(4321, zero)", "4321"]
