"""`dowse tasks`, against a program's own account of its threads."""
import sys
from pathlib import Path

import pytest
from support import FIXTURES, dowse, needs_bpf


@needs_bpf
@pytest.mark.guest
@pytest.mark.one_cpu
def test_tasks():
    result = dowse("tasks", "--", FIXTURES / "tool-subject", "tasks")
    (tid,), before_exit, after_exit = (list(map(int, line.split())) for line in result.stderr.splitlines())
    events, totals = ([line.split() for line in part.splitlines()[1:]] for part in result.stdout.split("\n\n")[:2])
    assert sorted((row[3], int(row[2]) == tid) for row in events) == [("exit", False), ("exit", True), ("start", True)]
    assert sorted(row[5] for row in totals) == ["tool-subject", "worker"]
    cpu_us, sleeps, preemptions = next(map(int, row[:3]) for row in totals if int(row[4]) == tid)
    assert 0.95 * before_exit[0] <= cpu_us <= 1.05 * after_exit[0]
    assert 0 < before_exit[1] <= sleeps <= after_exit[1] and before_exit[2] <= preemptions <= after_exit[2]


@needs_bpf
def test_tasks_follows_an_exec_by_a_second_thread():
    program = "import os, threading; threading.Thread(target=os.execvp, args=('true', ['true'])).start()"
    totals = dowse("tasks", "--", sys.executable, "-c", program).stdout.split("\n\n")[1]
    assert "true" in totals.split()


@pytest.mark.guest_only
def test_threads_that_share_an_id_have_a_row_each():
    limit = Path("/proc/sys/kernel/pid_max")
    usual = limit.read_text()
    limit.write_text("400")
    try:
        events, totals = dowse("tasks", "--", FIXTURES / "tool-doings", "threads", 500).stdout.split("\n\n")
    finally:
        limit.write_text(usual)
    tids = [line.split()[4] for line in totals.splitlines()[1:]]
    assert len(tids) == events.count(" exit ") == 501 > len(set(tids))
