"""`dowse tasks`, against a program's own account of its threads."""
import sys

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
    again = f"echo 30000 >/proc/sys/kernel/ns_last_pid; {FIXTURES}/tool-doings threads 4;"
    totals = dowse("tasks", "--", "sh", "-c", again * 3 + ":").stdout.split("\n\n")[1]
    tids = [line.split()[4] for line in totals.splitlines() if line.endswith("tool-doings")]
    assert len(tids) == 15 > len(set(tids))


@needs_bpf
def test_a_sample_during_an_exit_gives_no_second_row(tmp_path):
    script = tmp_path / "tasks.d"
    text = dowse("tasks", "--show").stdout
    assert "profile-97" in text
    script.write_text(text.replace("profile-97", "profile-4999"))
    report = dowse("-s", script, "-c", f"{FIXTURES / 'tool-doings'} threads 10000").stdout
    assert len(report.split("\n\n")[1].splitlines()[1:]) == 10000 + 1
