"""CPython with deep C stacks: each level calls back from a built-in. usage: nested.py SECONDS"""
import json
import re
import sys
import time

RECORDS = [{"id": number, "tags": [str(number * 7919), "x" * (number % 40)]}
           for number in range(150)]


def work() -> int:
    text = json.dumps(RECORDS)
    return len(json.loads(text)) + len(sorted(re.findall(r"\d+", text), key=int))


def descend(depth: int) -> int:
    if not depth:
        return work()
    if depth % 2:
        return sum(map(descend, [depth - 1]))
    return max([depth - 1], key=descend)


while time.process_time() < float(sys.argv[1]):
    for levels in range(0, 40, 3):
        descend(levels)
