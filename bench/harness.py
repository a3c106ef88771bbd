"""Times commands side by side, and prints each result beside its target."""
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Union

ROOT = Path(__file__).resolve().parent.parent
SONDE = ROOT / "build/sonde"
WORK = ROOT / "build/bench"

Command = Sequence[Union[str, Path]]


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, user and system
    memory: float  # peak resident MB


class Disagreement(Exception):
    """The two tools did not give the same answer, so their times cannot be compared."""


def agree(condition: bool, what: str) -> None:
    if not condition:
        raise Disagreement(what)


def need(group: str) -> None:
    """Installs a group of tools/packages."""
    subprocess.run([ROOT / "tools/need", group], check=True)


@functools.cache
def perf_6_12() -> Path:
    return Path(subprocess.check_output([ROOT / "tools/build-perf"], text=True).strip())


def run(command: Command) -> "subprocess.CompletedProcess[str]":
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result


def measure_once(command: Command, output: Path = Path(os.devnull)) -> Cost:
    # Peak memory comes from time(1): a child of this process would inherit Python's.
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as errors, \
            output.open("wb") as sink:
        start = time.perf_counter()
        child = subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", peak.name, *command],
                                 stdin=subprocess.DEVNULL, stdout=sink, stderr=errors)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        if child.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def measure(*commands: Command, runs: int = 5) -> list[Cost]:
    """The median cost of each command. Runs alternate, so that drift touches all alike."""
    rounds = [[measure_once(command) for command in commands] for _ in range(runs)]
    return [Cost(statistics.median(cost.wall for cost in costs),
                 statistics.median(cost.cpu for cost in costs),
                 statistics.median(cost.memory for cost in costs)) for costs in zip(*rounds)]


def show(work: str, peer: str, ours: str, result: str, target: str, met: bool) -> None:
    """Prints one row of the Markdown table."""
    print(f"| {work} | {peer} | {ours} | {result} | {target}{'' if met else ': MISSED'} |",
          flush=True)


def show_speedup(work: str, peer: float, ours: float, target: float, unit: str = "s") -> None:
    show(work, f"{peer:.4g} {unit}", f"{ours:.4g} {unit}", f"{peer / ours:.1f}x", f"{target:g}x",
         peer / ours >= target)
