"""The guest fixture itself."""
import os
from pathlib import Path


def test_runs_the_kernel_that_was_asked_for(guest):
    assert guest.run("uname", "-r").stdout.startswith(guest.kernel.split("-")[0] + ".")
    assert guest.sonde("--version").stdout.startswith("sonde")


def test_keeps_status_output_and_errors_apart(guest):
    result = guest.shell("echo out; echo err >&2; exit 3", status=3)
    assert (result.stdout, result.stderr) == ("out\n", "err\n")


def test_files_travel_both_ways(guest):
    contents = os.urandom(3 << 20)
    Path("sent").write_bytes(contents)
    guest.run("cp", Path("sent"), "returned")
    assert guest.fetch("returned").read_bytes() == contents
