"""usage: bench/run.py [SUITE]...    Runs bench/suites/SUITE.py, or every suite."""
import importlib
import os
import sys

import harness


def main() -> int:
    known = sorted(path.stem for path in (harness.ROOT / "bench/suites").glob("[a-z]*.py"))
    chosen = sys.argv[1:] or known
    if not set(chosen) <= set(known):
        sys.exit(f"{__doc__}\nSuites: {' '.join(known)}")
    harness.WORK.mkdir(parents=True, exist_ok=True)
    os.chdir(harness.WORK)
    status = 0
    for name in chosen:
        print(f"\n### {name}\n\n| work | peer | sonde | result | target |\n|---|--:|--:|--:|---|",
              flush=True)
        try:
            importlib.import_module(f"suites.{name}").run()
        except harness.Disagreement as disagreement:
            print(f"{name}: the outputs differ: {disagreement}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
