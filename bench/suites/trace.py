"""sonde trace beside bpftrace: start-up, the cost of an event, and the rate of printf."""
import ctypes
import os
import platform
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness import ROOT, SONDE, WORK, Command, agree, measure, run as run_command, show, \
    show_speedup

EVENTS = 1_000_000
GAPS = (0, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 10000, 20000)  # ns between events
PROBE = "tracepoint:syscalls:sys_enter_getppid"
TRACERS: tuple[Command, Command] = (["bpftrace"], [SONDE, "trace"])
SYS_BPF = {"x86_64": 321, "aarch64": 280, "riscv64": 280}
BPF_ENABLE_STATS = 32


def build(name: str, *flags: str) -> Path:
    WORK.mkdir(parents=True, exist_ok=True)
    program = WORK / "".join((name, *flags))
    run_command(["gcc", "-O2", *flags, ROOT / f"tests/workloads/{name}.c", "-o", program])
    return program


def with_same_output(*arguments: str) -> list[Command]:
    commands: list[Command] = [[*tracer, *arguments] for tracer in TRACERS]
    peer, ours = (run_command(command).stdout for command in commands)
    agree(peer == ours, f"the output of {arguments}")
    return commands


def milliseconds_to_run(command: Command) -> float:
    """Leaves out the wrapper of measure(), which takes about as long as sonde does."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    start = time.perf_counter()
    os.waitpid(os.posix_spawnp(command[0], tuple(command), os.environ, file_actions=quiet), 0)
    return (time.perf_counter() - start) * 1e3


def start_up(getppid: Path) -> None:
    commands = with_same_output("-e", "BEGIN { exit(); }")
    times = [[milliseconds_to_run(command) for command in commands] for _ in range(11)]
    peer_time, our_time = (statistics.median(pair[tool] for pair in times) for tool in range(2))
    show_speedup("trace: `BEGIN { exit(); }`, start to exit", peer_time, our_time, 50, "ms")
    peer, ours = measure(*commands, runs=1)
    show("trace: `BEGIN { exit(); }`, peak memory", f"{peer.memory:.0f} MB",
         f"{ours.memory:.1f} MB", f"{peer.memory / ours.memory:.0f}x", "under 10 MB",
         ours.memory < 10)
    script = "tracepoint:syscalls:sys_enter_openat /pid == cpid/ { @[args->flags] = count(); }"
    peer, ours = measure(*with_same_output("-e", script, "-c", f"{getppid} 0"))
    show_speedup("trace: a tracepoint one-liner with `args`, CPU time", peer.cpu * 1e3,
                 ours.cpu * 1e3, 15, "ms")


def enable_statistics() -> int:
    """The kernel times BPF programs for as long as the descriptor is open."""
    libc = ctypes.CDLL(None, use_errno=True)
    fd = int(libc.syscall(SYS_BPF[platform.machine()], BPF_ENABLE_STATS, bytes(4), 4))
    if fd < 0:
        raise OSError(ctypes.get_errno(), "BPF_ENABLE_STATS")
    return fd


def event_cost(tracer: Command, action: str, command: Command,
               config: str = "") -> tuple[float, str]:
    """Nanoseconds in the handler for each event, and what the tracer printed."""
    with subprocess.Popen([*command, str(EVENTS), "wait"], stdin=subprocess.PIPE) as workload:
        script = f"""{config} {PROBE} /pid == {workload.pid}/ {{ {action} }}
            interval:ms:50 /!@ready/ {{ @ready = 1; printf("ready\\n"); }}"""
        with subprocess.Popen([*tracer, "-q", "-e", script], text=True, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            process.stdout.readline()
            workload.communicate(b"\n")
            info = "".join(map(Path.read_text, Path(f"/proc/{process.pid}/fdinfo").iterdir()))
            process.send_signal(signal.SIGINT)
            output = process.stdout.read()
    programs = re.findall(r"run_time_ns:\s+(\d+)\nrun_cnt:\s+(\d+)", info)
    count, total = max((int(count), int(total)) for total, count in programs)
    return total / count, output


def event_costs(getppid: Path) -> None:
    statistics_fd = enable_statistics()
    for action, target in (("@[comm] = count();", 1), ("@ = hist(args->__syscall_nr);", 1),
                           ("@ = count();", 2)):
        rounds = [[event_cost(tracer, action, [getppid]) for tracer in TRACERS]
                  for _ in range(3)]
        agree(all(peer[1] == ours[1] for peer, ours in rounds), f"the output of {action}")
        peer, ours = (statistics.median(cost for cost, _ in column) for column in zip(*rounds))
        show_speedup(f"trace: BPF time per event, `{action}`", peer, ours, target, "ns")
    os.close(statistics_fd)


def stack_costs() -> None:
    """The program keeps frame pointers, so that every method has the same frames to walk."""
    statistics_fd = enable_statistics()
    chains = build("chains", "-fno-omit-frame-pointer")
    action = "@[ustack] = count();"
    bpftrace, sonde = TRACERS
    for scene, frames in (("inlined", 7), ("medium", 37)):
        rounds = [[event_cost(tracer, action, [chains, scene], config) for tracer, config in (
            (bpftrace, ""), (sonde, "config = { unwind = fp }"), (sonde, ""))] for _ in range(3)]
        agree(all(f"]: {EVENTS}" in output for costs in rounds for _, output in costs),
              f"the count of {action}")
        peer, pointers, whole = (statistics.median(cost for cost, _ in column)
                                 for column in zip(*rounds))
        work = f"trace: BPF time per event, `{action}`, {frames} frames"
        show_speedup(f"{work}, `unwind = fp`", peer, pointers, 0.8, "ns")
        show_speedup(f"{work}, unwound beside bpftrace's frame pointers", peer, whole, 1, "ns")
    os.close(statistics_fd)


def loss_free_rate(tracer: Command, paced: Path) -> float:
    """Events a second, at the fastest pace that has every line printed."""
    output = WORK / "printf.txt"
    script = f'{PROBE} /pid == cpid/ {{ printf("%d %s %d\\n", pid, comm, cpu); }}'
    for gap in GAPS:
        result = run_command([*tracer, "-q", "-o", output, "-e", script, "-c",
                              f"{paced} {EVENTS} {gap}"])
        if output.read_bytes().count(b" paced ") == EVENTS:
            return float(result.stdout)
    return 0


def run() -> None:
    getppid, paced = build("getppid"), build("paced")
    start_up(getppid)
    event_costs(getppid)
    stack_costs()
    peer, ours = (loss_free_rate(tracer, paced) for tracer in TRACERS)
    show("trace: `printf` of 1M events, loss-free rate", f"{peer / 1e3:.0f}k/s",
         f"{ours / 1e3:.0f}k/s", f"{ours / peer:.1f}x" if peer else "bpftrace always loses", "2x",
         ours >= 2 * peer and ours > 0)
