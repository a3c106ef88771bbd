"""annotate and diff beside perf 6.12, on the report suite's recordings."""
import re
from collections import Counter
from pathlib import Path

from harness import SONDE, Command, perf_6_12
from suites import report

TARGET = 10
HOT_IN_CC1 = "ggc_internal_alloc(unsigned long, void (*)(void*), unsigned long, unsigned long)"


def instruction_samples(output: Path) -> Counter[str]:
    """Each sampled instruction's count. perf has no instructions for the kernel either."""
    counts: Counter[str] = Counter()
    line_form = re.compile(r" +(\d+) : +([0-9a-f]+): +\S")
    with output.open(errors="replace") as text:
        for found in filter(None, map(line_form.match, text)):
            counts[found[2]] += int(found[1])
    return counts


def function_periods(output: Path) -> Counter[str]:
    """Each named function's two periods, without the suffixes that sonde merges."""
    periods: Counter[str] = Counter()
    line_form = re.compile(r" +(?:[\d.]+% +)?(\d+) +(?:\S+% +)?(\d+)?  +\S+ +"
                           r"\[[.k]\] ([^0\[][^ .@]*)")
    with output.open(errors="replace") as text:
        for found in filter(None, map(line_form.match, text)):
            name = found[3].rstrip()
            periods[f"old {name}"] += int(found[1])
            periods[f"new {name}"] += int(found[2] or 0)
    return periods


def compare_diffs(work: str, old: Path, new: Path) -> None:
    report.compare_commands(work, [[perf_6_12(), "diff", "-p", old, new],
                                   [SONDE, "diff", "-p", "--no-verdict", old, new]],
                            function_periods, TARGET, peer_runs=1)


def compare_listings(work: str, arguments: Command, perfs: Command, ours: Command) -> None:
    shared: Command = ["annotate", "--stdio", "-n", *arguments]
    report.compare_commands(work, [[perf_6_12(), *shared, *perfs], [SONDE, *shared, *ours]],
                            instruction_samples, TARGET)


def run() -> None:
    """perf shows source only through objdump, and none from separate debug files."""
    compiles, cxx, python = report.record_compiles(), report.record_cxx(), report.record_python()
    compare_listings("annotate a C++ program, with source", ["-i", cxx, "-d", "containers"],
                     ["--objdump", "objdump"], [])
    compare_listings("annotate cc1 in 1M samples, no source",
                     ["-i", compiles, "-d", "cc1", "-s", HOT_IN_CC1], [], ["--no-source"])
    compare_diffs("diff, 1M samples each", compiles, compiles)
    compare_diffs("diff, 50,000 copied stacks each", python, cxx)
