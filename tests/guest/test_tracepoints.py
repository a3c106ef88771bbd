"""Tracepoints on whole machines, beside the kernel's own text."""
from collections import Counter

# A dynamic string, constants from BTF, and three of the kernel's own printers. Each costs seconds.
EVENTS = ["sched:sched_process_exec", "timer:hrtimer_start", "syscalls:sys_enter_openat",
          "tested:open", "tested:opened"]


def test_kernel_style_is_the_text_of_the_trace_file(guest):
    """The kernel writes the same events to an instance's buffer while sonde records them."""
    result = guest.shell(f"""
        tracing=/sys/kernel/tracing; instance=$tracing/instances/tested
        echo 'p:tested/open do_sys_openat2 path=+0($arg2):ustring' >>$tracing/kprobe_events
        echo 'r:tested/opened do_sys_openat2 fd=$retval:s32' >>$tracing/kprobe_events
        mkdir $instance
        echo 0 >$instance/options/context-info
        sonde record -e {','.join(EVENTS)} -- sh -c "
            echo \\$\\$ >$instance/set_event_pid; echo 1 >$instance/options/event-fork
            echo {' '.join(EVENTS)} >$instance/set_event
            sleep .01; cat /none; echo >$instance/set_event"
        cat $instance/trace >kernel.txt
        rmdir $instance
        echo -:tested/open >>$tracing/kprobe_events; echo -:tested/opened >>$tracing/kprobe_events
        sonde script --kernel-style -F trace""")

    def comparable(line):  # the kernel hashes pointers
        return " ".join(word for word in line.split() if not word.startswith(("ptr=", "hrtimer=")))

    ours = Counter(map(comparable, result.stdout.splitlines()))
    # Which task a tick belongs to is a matter of opinion.
    lines = [line for line in guest.fetch("kernel.txt").read_text().splitlines()
             if line[0] != "#" and ("hrtimer=" not in line or "hrtimer_wakeup" in line)]
    assert {event.split(":")[1] for event in EVENTS if "syscalls" not in event} <= \
        {line.split(":")[0] for line in lines}
    texts = [line if line.startswith("sys_") else line.split(": ", 1)[1] for line in lines]
    assert list(Counter(map(comparable, texts)) - ours) == []


def test_exclude_perf_leaves_out_the_recorder(guest):
    pid = guest.shell("echo $$; exec sonde record -a -e raw_syscalls:sys_enter --exclude-perf "
                      "-- sleep .1").stdout.strip()
    lines = [line.split() for line in guest.sonde("script", "-F", "comm,tid").stdout.splitlines()]
    assert "sleep" in (comm for comm, _ in lines) and pid not in (tid for _, tid in lines)
