"""The tools over more threads than there are ids."""
import re

from support import FIXTURES, dowse, needs_bpf, without_stalls

pytestmark = needs_bpf

COUNT = 100000


def report(*tool):
    result = dowse(*tool, "--", FIXTURES / "tool-doings", "threads", COUNT)
    assert without_stalls(result.stderr) == ""
    return result.stdout


def test_io():
    assert re.search(rf"(?m)^ +{COUNT} +{COUNT} +0 .* write +/dev/null$", report("io"))


def test_tasks():
    events, totals = report("tasks").split("\n\n")
    assert events.count(" start ") == COUNT and events.count(" exit ") == COUNT + 1
    assert len(totals.splitlines()[1:]) == COUNT + 1


def test_syscalls():
    text = report("syscalls", "openat", "exit")
    assert text.count(" exit(0) = ?") == text.count('"/dev/null"') == COUNT and "blocked" not in text
