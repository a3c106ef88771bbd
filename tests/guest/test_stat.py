"""Counting on whole CPUs, and finding tracefs."""
import pytest

from support import workload

GETPPID = "syscalls:sys_enter_getppid"


def count_on_cpu_1(guest, *flags):
    result = guest.sonde("stat", "-x,", *flags, "-e", GETPPID, "taskset", "2",
                         workload("getppid.c"), "500")
    return [line.split(",") for line in result.stderr.splitlines()]


def test_counts_on_all_cpus_or_some(guest):
    assert count_on_cpu_1(guest, "-a")[0][0] == "500"
    assert count_on_cpu_1(guest, "-C", "0")[0][0] == "0"
    assert [row[:2] for row in count_on_cpu_1(guest, "-aA")] == [["CPU0", "0"], ["CPU1", "500"]]
    assert count_on_cpu_1(guest, "-a", "--per-core")[1][1:3] == ["1", "500"]
    assert sum(int(row[2]) for row in count_on_cpu_1(guest, "-a", "--per-socket")) == 500


def test_counts_in_a_cgroup(guest):
    guest.send(program := workload("getppid.c"))
    result = guest.shell(f"""
        grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup
        root=$(awk '$3 == "cgroup2" {{ print $2; exit }}' /proc/mounts)
        echo +pids >$root/cgroup.subtree_control  # the first write brings in perf's controller
        group=$root/counted
        mkdir $group
        sonde stat -x, -a -e {GETPPID} -G counted -- sh -c \
            "{program} 30; echo \\$\\$ >$group/cgroup.procs; exec {program} 12"
        rmdir $group""")
    assert result.stderr.split(",")[:4] == ["12", "", GETPPID, "counted"]


@pytest.mark.parametrize("remount, place", [
    ("", "/sys/kernel/tracing"),
    ("mkdir 'odd place'; mount -t tracefs none 'odd place'", "odd\\040place"),
    ("mount -t debugfs none /sys/kernel/debug", "/sys/kernel/debug/tracing")],
    ids=["nowhere", "elsewhere", "debugfs"])
def test_tracefs_is_found_or_mounted(guest, remount, place):
    result = guest.run("unshare", "-m", "sh", "-ec", f"""
        umount -l /sys/kernel/tracing /sys/kernel/debug
        {remount}
        sonde list sched:sched_switch
        grep tracefs /proc/mounts""")
    listed, mounted = result.stdout.splitlines()
    assert "sched:sched_switch" in listed and place in mounted
