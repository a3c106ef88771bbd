"""For `perf script -s`: counts system call events by their number, and prints JSON."""
import json
from collections import defaultdict

calls: defaultdict[int, int] = defaultdict(int)
# perf passes eight values that all events have, and then the event's own fields.
ID_POSITION = 8


def raw_syscalls__sys_enter(*values: int) -> None:
    calls[values[ID_POSITION]] += 1


raw_syscalls__sys_exit = raw_syscalls__sys_enter


def trace_end() -> None:
    print(json.dumps(calls))
