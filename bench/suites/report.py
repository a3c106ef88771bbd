"""report and script beside perf 6.12, on recordings that perf makes. They are kept between runs."""
import re
import shutil
import struct
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import Callable

import harness
from harness import ROOT, SONDE, Command, agree, measure, perf_6_12, show, show_speedup

WORKLOADS = ROOT / "bench/workloads"
FLAT = ["report", "--stdio", "--no-children", "-g", "none"]
DEFAULT = ["report", "--stdio"]
DATA_OFFSET_AT = 40  # in a recording's header, with the size and the feature bits after it
# The rest is where perf is wrong or says less; docs/differences.md lists the cases.
LEAST_AGREEMENT = 0.995


def record(name: str, options: Command, workload: Command, perf: str = "") -> Path:
    path = Path(f"{name}.data")
    if not path.exists():
        harness.run([perf or perf_6_12(), "record", "-e", "cpu-clock", "-m", "32M", *options,
                     "-o", "unfinished.data", "--", *workload])
        Path("unfinished.data").rename(path)
    return path


def record_compiles(name: str = "compiles", perf: str = "") -> Path:
    sources = sorted((ROOT / "src").glob("[bmp]*/*.c"))
    return record(name, ["-g", "-F", "25000"],
                  [WORKLOADS / "compiles.sh", "13", ROOT / "src", *sources], perf)


def record_cxx() -> Path:
    if not Path("containers").exists():
        harness.run(["g++", "-O2", "-g", WORKLOADS / "containers.cc", "-o", "containers"])
    return record("cxx", ["--call-graph", "dwarf", "-F", "9999"], ["./containers", "5"])


def record_python() -> Path:
    return record("python", ["--call-graph", "dwarf", "-F", "9999"],
                  ["/usr/bin/python3", WORKLOADS / "nested.py", "5"])


def table_shares(output: Path) -> Counter[str]:
    """Each named line's first percentage, in hundredths."""
    shares: Counter[str] = Counter()
    line_form = re.compile(r" +(\d+)\.(\d\d)%  (?: +[\d.]+%  )?(\S.*\[[.k]\] [^0\[].*)")
    with output.open(errors="replace") as text:
        for found in filter(None, map(line_form.match, text)):
            shares[" ".join(found[3].split())] += int(found[1] + found[2])
    return shares


def script_lines(output: Path) -> Counter[str]:
    with output.open(errors="replace") as text:
        return Counter(str(hash(line)) for line in text)


def record_places(output: Path) -> Counter[str]:
    place = re.compile(r"[\d ]+ (0x\w+ \[0x\w+\]: PERF_RECORD_\w+)")
    with output.open(errors="replace") as text:
        return Counter(found[1] for found in map(place.match, text) if found)


def without_libc_start(facts: Callable[[Path], Counter[str]]) -> Callable[[Path], Counter[str]]:
    """perf names that one frame by another alias and calls it inlined, in every stack."""
    def filtered(output: Path) -> Counter[str]:
        kept = output.with_suffix(".kept")
        with kept.open("w") as sink:
            subprocess.run(["grep", "-av", " __libc_start_main@", output], stdout=sink, check=True)
        return facts(kept.rename(output))
    return filtered


def compare(work: str, arguments: Command, path: Path, facts: Callable[[Path], Counter[str]],
            target: float, peer_runs: int = 3) -> harness.Cost:
    commands: list[Command] = [[tool, *arguments, "-i", path] for tool in (perf_6_12(), SONDE)]
    return compare_commands(work, commands, facts, target, peer_runs)


def compare_commands(work: str, commands: list[Command], facts: Callable[[Path], Counter[str]],
                     target: float, peer_runs: int = 3) -> harness.Cost:
    """The commands are perf's, then sonde's."""
    output, found, first_costs = Path("output.txt"), [], []
    for command in commands:
        first_costs.append(harness.measure_once(command, output))
        found.append(facts(output))
    output.unlink()
    agreement = (found[0] & found[1]).total() / max(found[0].total(), found[1].total(), 1)
    agree(agreement >= LEAST_AGREEMENT, f"{work}: only {agreement:.2%} is the same")
    if peer_runs:
        peer, ours = measure(*commands, runs=peer_runs)
    else:
        peer, ours = first_costs[0], measure(commands[1], runs=3)[0]
    show_speedup(f"{work} ({agreement:.2%} alike; {peer.memory:.0f} and {ours.memory:.0f} MB)",
                 peer.wall, ours.wall, target)
    return ours


def repeated(path: Path, times: int) -> Path:
    """The same stacks, in a file with that many times the samples."""
    longer = path.with_suffix(f".{times}x")
    data = bytearray(path.read_bytes())
    start, size = struct.unpack_from("=QQ", data, DATA_OFFSET_AT)
    struct.pack_into("=Q", data, DATA_OFFSET_AT + 8, size * times)
    for feature in range(int.from_bytes(data[72:104], "little").bit_count()):
        at = start + size + 16 * feature
        struct.pack_into("=Q", data, at, struct.unpack_from("=Q", data, at)[0] + size * (times - 1))
    with longer.open("wb") as file:
        file.writelines([data[:start], *[memoryview(data)[start:start + size]] * times,
                         data[start + size:]])
    return longer


def show_scaling(path: Path) -> None:
    longer = repeated(path, 10)
    for name, arguments in [("flat report", FLAT), ("default report", DEFAULT),
                            ("script", ["script"])]:
        once, tenfold = measure([SONDE, *arguments, "-i", path], [SONDE, *arguments, "-i", longer],
                                runs=3)
        show(f"{name}, time for 10x the samples", "", f"{once.wall:.2f} to {tenfold.wall:.2f} s",
             f"{tenfold.wall / once.wall:.1f}x", "at most 10x", tenfold.wall <= 10 * once.wall)
        show(f"{name}, memory for 10x the samples", "",
             f"{once.memory:.0f} to {tenfold.memory:.0f} MB",
             f"{tenfold.memory / once.memory:.2f}x", "flat", tenfold.memory <= 1.2 * once.memory)

    start = time.perf_counter()
    with subprocess.Popen([SONDE, "script", "-i", longer], stdout=subprocess.PIPE) as child:
        agree(child.stdout is not None and bool(child.stdout.readline()), "script printed nothing")
        wait = time.perf_counter() - start
        child.kill()
    show("script, first line of the 10x file", "", f"{wait * 1000:.0f} ms", "", "at once",
         wait < 0.2)
    longer.unlink()


def show_second_peer(path: Path) -> None:
    """samply only unwinds here: it leaves naming to its viewer."""
    samply = shutil.which("samply")
    if not samply:
        show("unwinding beside samply", "not on PATH", "", "skipped", "", True)
        return
    peer, ours = measure([samply, "import", path, "--save-only", "-o", "samply.json"],
                         [SONDE, "export", "-f", "folded", "--no-inline", "-i", path], runs=3)
    show_speedup(f"{path.stem}: samply unwinds, sonde unwinds and names", peer.wall, ours.wall, 1)


def show_timeline(path: Path) -> None:
    """perf has no timeline, so its peers are its two ways of writing out every sample's stack."""
    timeline: Command = [SONDE, "export", "-f", "chrome", "-i", path]
    script, ours = measure([perf_6_12(), "script", "-i", path], timeline, runs=3)
    show_speedup(f"{path.stem}: export -f chrome beside perf script ({ours.memory:.0f} MB)",
                 script.wall, ours.wall, 5)
    as_json = harness.measure_once([perf_6_12(), "data", "convert", "--force", "--to-json",
                                    "/dev/null", "-i", path])
    show_speedup("the same beside perf data convert --to-json", as_json.wall, ours.wall, 3)


def run() -> None:
    harness.need("demo")
    compiles, cxx, python = record_compiles(), record_cxx(), record_python()
    stats = harness.run([SONDE, "report", "--stats", "-i", compiles]).stdout
    size = f"{int(re.findall(r'SAMPLE events: +([0-9]+)', stats)[0]) / 1e6:.2f}M"
    tables, lines = without_libc_start(table_shares), without_libc_start(script_lines)

    compare(f"flat report, {size} samples of compiles", FLAT, compiles, tables, 8, peer_runs=5)
    ours = compare("default report of the same", DEFAULT, compiles, tables, 15, peer_runs=0)
    show("its memory", "", f"{ours.memory:.0f} MB", "", "under 500 MB", ours.memory < 500)
    compare("default report, 50,000 DWARF samples of C++", DEFAULT, cxx, tables, 10)
    compare("the same for CPython", DEFAULT, python, tables, 10)
    compare(f"script, {size} samples of compiles", ["script"], compiles, lines, 8)
    compare("script, 50,000 DWARF samples of C++", ["script"], cxx, lines, 8)
    compare(f"report -D, {size} samples", ["report", "-D"], compiles, record_places, 10,
            peer_runs=0)
    for path in (cxx, python):
        show_second_peer(path)
    show_timeline(compiles)
    show_scaling(compiles)
