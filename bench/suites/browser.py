"""The terminal UI beside Debian's perf, whose build has one, on the report suite's compiles."""
import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import statistics
import struct
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from harness import SONDE, Command, agree, show, show_speedup
from suites.report import record_compiles

ROWS, COLUMNS = 50, 160
PATIENCE = 300  # seconds
RUNS = 3
REDRAW = "\x0c"
DOWN, PAGE_DOWN, HOME, END = "\x1bOB", "\x1b[6~", "\x1bOH", "\x1bOF"
# Both tools show a table once there is a line like this.
FIRST_LINE = rb"\d+\.\d\d%.*\[[.k]\] "
LAST_ROW = rb"quit"

MOVES = {"down": DOWN, "page down": PAGE_DOWN, "end": END, "home": HOME, "expand": "+",
         "callers": "<", "expand all": "E", "page down, all expanded": PAGE_DOWN,
         "collapse all": "C", "zoom to a command": "t", "zoom out": "t", "zoom to the kernel": "k",
         "relative": "F", "absolute": "F", "zoom out of the kernel": "k", "search": "/alloc\r",
         "end the search": "/\r", "order by self": "o", "order by children": "o"}
SORTS = {"self alone": "c", "children again": "c", "sort by function": f"s{DOWN}\r",
         "sort by thread and function": f"s{DOWN * 2}\r", "zoom to a thread": "t",
         "sort by the default keys": "ts\r"}


@contextlib.contextmanager
def terminal(command: Command) -> Iterator[int]:
    pid, screen = pty.fork()
    if not pid:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        os.execvpe(command[0], list(map(str, command)),
                   {**os.environ, "TERM": "xterm", "LANG": "C.UTF-8"})
    try:
        yield screen
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(screen)


def read_until(screen: int, pattern: bytes) -> bytes:
    text = b""
    while not re.search(pattern, text[-100000:], re.S):
        if not select.select([screen], [], [], PATIENCE)[0]:
            sys.exit(f"no {pattern!r} came on the screen")
        more = os.read(screen, 1 << 16)
        text += more
        if b"Press any key" in more:  # perf's warning of lost samples
            os.write(screen, b" ")
    return text


def first_screen(command: Command) -> tuple[float, bytes]:
    """The time, and the first percentage."""
    start = time.perf_counter()
    with terminal(command) as screen:
        text = read_until(screen, FIRST_LINE)
        seconds = time.perf_counter() - start
    return seconds, re.findall(rb"\d+\.\d\d%", text[text.rindex(b"Self"):])[0]


def time_keys(path: Path) -> dict[str, float]:
    """Each time runs to the end of a whole new screen, which a key alone may not need."""
    times = {}
    with terminal([SONDE, "report", "-i", path]) as screen:
        read_until(screen, LAST_ROW)
        for name, keys in (MOVES | SORTS).items():
            start = time.perf_counter()
            os.write(screen, (keys + REDRAW).encode())
            read_until(screen, rb"\x1b\[2J.*" + LAST_ROW)
            times[name] = time.perf_counter() - start
    return times


def show_slowest(work: str, times: dict[str, float], target: float) -> None:
    name = max(times, key=lambda key: times[key])
    show(f"{work} ({name})", "", f"{times[name] * 1000:.0f} ms", "",
         f"under {target * 1000:.0f} ms", times[name] < target)


def run() -> None:
    path = record_compiles("compiles-6.1", "perf")  # which cannot read the files of 6.12
    peer, peer_share = first_screen(["perf", "report", "--tui", "-i", path])
    ours = [first_screen([SONDE, "report", "-i", path]) for _ in range(RUNS)]
    # perf drops the chains that have junk among their markers.
    agree(abs(float(ours[0][1][:-1]) - float(peer_share[:-1])) < 0.05,
          f"the first lines have {peer_share!r} and {ours[0][1]!r}")
    show_speedup("first screen of the compiles, beside perf 6.1", peer,
                 statistics.median(seconds for seconds, _ in ours), 10)

    runs = [time_keys(path) for _ in range(RUNS)]
    times = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    show_slowest("slowest key that moves, expands, zooms or searches",
                 {name: times[name] for name in MOVES}, 0.1)
    show_slowest("slowest key that sorts anew", {name: times[name] for name in SORTS}, 0.5)
