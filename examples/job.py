"""A small log-processing job for `make demo` to profile: write, parse, summarise."""
import collections
import json
import random
import re
import statistics
import tempfile
from pathlib import Path

REQUESTS = 150_000
REQUEST_LINE = re.compile(r"(?P<method>[A-Z]+) /(?P<service>\w+)/(?P<item>\d+)")


def write_log(path: Path) -> None:
    chance = random.Random(1)
    with path.open("w") as log:
        for number in range(REQUESTS):
            service = chance.choice(["search", "cart", "images", "account"])
            print(json.dumps({
                "request": f"GET /{service}/{chance.randrange(5000)}",
                "session": f"{number // 7:016x}",
                "milliseconds": chance.lognormvariate(3, 0.8),
            }), file=log)


def read_latencies(path: Path) -> dict[str, list[float]]:
    latencies = collections.defaultdict(list)
    with path.open() as log:
        for entry in map(json.loads, log):
            if request := REQUEST_LINE.match(entry["request"]):
                latencies[request["service"]].append(entry["milliseconds"])
    return latencies


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "requests.json"
        write_log(path)
        for service, times in sorted(read_latencies(path).items()):
            print(f"{service:8} {len(times)} requests, median {statistics.median(times):.1f} ms, "
                  f"deviation {statistics.stdev(times):.1f} ms")


if __name__ == "__main__":
    main()
