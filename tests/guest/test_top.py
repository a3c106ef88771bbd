"""top of the whole machine."""
import re

from support import workload
from tmux import table_rows

GETPPID = "syscalls:sys_enter_getppid"


def test_the_whole_machine_is_the_default(guest):
    text = guest.shell("""
        yes >/dev/null &
        sonde top -F 199 -d 0.2 -s comm >tables &
        until grep -q yes tables; do sleep 0.1; done
        kill $!; wait $!; cat tables
    """).stdout
    assert re.search(r"\d\.\d\d%  yes", text)


def test_some_cpus(guest):
    program = workload("getppid.c", "-O2", "-static")
    flags = ["top", "-d", "60", "-e", GETPPID, "-n", "-s", "cpu,comm"]
    command = ["taskset", "2", program, "300"]
    assert table_rows(guest.sonde(*flags, "-a", *command).stdout) == ["100.00% 300 001 getppid"]
    assert "No samples" in guest.sonde(*flags, "-C", "0", *command).stdout
