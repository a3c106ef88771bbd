"""Looking up probes in Debian's vmlinux, against perf 6.12: on first use, and with the index."""
import re
import shutil
from pathlib import Path

import harness
from harness import ROOT, SONDE, WORK, Command

LOOKUPS = {
    "a function and a member": "vfs_read file->f_flags",
    "a line of a function": "vfs_read:12 count",
    "a line of a file": "fs/read_write.c:460",
    "a function with thousands of inlined copies": "get_current",
}


def places(command: Command, starts: dict[str, int]) -> set[int]:
    text = harness.run(command).stdout
    return {starts[name] + int(offset)
            for name, offset in re.findall(r"^p:\S+ (\S+)\+(\d+)", text, re.M) if name in starts}


def unique_symbols(vmlinux: Path) -> dict[str, int]:
    starts: dict[str, list[int]] = {}
    for address, name in re.findall(r"^(\w+) [tTwW] (\S+)$", harness.run(["nm", vmlinux]).stdout,
                                    re.M):
        starts.setdefault(name, []).append(int(address, 16))
    return {name: found[0] for name, found in starts.items() if len(found) == 1}


def run() -> None:
    vmlinux = Path(harness.run([ROOT / "tools/fetch-vmlinux"]).stdout.strip())
    cache, starts = WORK / "probe-cache", unique_symbols(vmlinux)
    for work, spec in LOOKUPS.items():
        flags: Command = ["probe", "-k", vmlinux, "--max-probes=20000", "-D", spec]
        peer: Command = [harness.perf_6_12(), *flags]
        ours: Command = ["env", f"XDG_CACHE_HOME={cache}", SONDE, *flags]
        # perf also counts start-up code, which is freed, and misses duplicated entries.
        theirs, mine = places(peer, starts), places(ours, starts)
        harness.agree(len(theirs & mine) > max(0.95 * len(theirs), 0.9 * len(mine)),
                      f"the sites of {spec}")
        first_uses = []
        for _ in range(5):
            shutil.rmtree(cache, ignore_errors=True)
            first_uses.append(harness.measure_once(ours).wall)
        peer_cost, cached = harness.measure(peer, ours, runs=3)
        harness.show_speedup(f"probe, {work}: first use", peer_cost.wall, sorted(first_uses)[2], 2)
        harness.show_speedup(f"probe, {work}: index cached", peer_cost.wall, cached.wall, 20)
