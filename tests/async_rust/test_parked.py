"""`dowse async -p` on tasks that are older than the trace, against the counts of programs/src/bin/parked.rs."""
import json
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from async_rust import building
from support import TIMEOUT_S, dowse, needs_bpf
from tools.attaching import attach, start

pytestmark = needs_bpf

TRACE_MS = 100
WRITING = ["parked::connection", "parked::write_reply", "parked::Wait"]
READING = ["parked::connection", "parked::read_request", "parked::Wait"]


class Subject(ExitStack):
    def __init__(self, executor, allocator, tasks, **build):
        super().__init__()
        self.command = [building.program("parked", "tokio", "smol", **build), executor, allocator, tasks]
        self.truth = {}

    def __enter__(self):
        self.process = start(self, *self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.listen()
        return self

    def listen(self):
        while (line := self.process.stdout.readline()) != "ready\n":
            name, number = line.split()
            self.truth[name] = int(number)

    def tell(self, *commands):
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            self.listen()

    def trace(self):
        """The report, and dowse's whole run."""
        done = dowse("async", "-x", "oformat=json", "-d", f"{TRACE_MS}ms", "-p", self.process.pid)
        return report_of(done.stdout), done

    def settle(self):
        """A task says that it is done just before its executor knows."""
        def look():
            files = Path(f"/proc/{self.process.pid}/task").glob("*/status")
            return [re.findall(r"State:\s*(.)|ctxt_switches:\s*(\d+)", file.read_text()) for file in files]
        while (threads := look()) != look() or any(thread[0][0] != "S" for thread in threads):
            time.sleep(.01)

    def status(self, name):
        return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])


def report_of(text):
    found, = (item["async"] for probe in json.loads(text)["dtrace"]["probes"] for item in probe.get("output", [])
              if "async" in item)
    return found


def task(report, name):
    found, = (row for row in report["tasks"] if row["name"] == f"parked::{name}")
    return found


def counts(report, name):
    return [task(report, name)[key] for key in ("spawned", "older", "finished", "cancelled", "live")]


def lasts_the_trace(report, ns):
    return TRACE_MS * 1e6 * .95 <= ns <= report["elapsed_ns"] * 1.05


def check_parked(subject, report):
    total, writing = subject.truth["connection"], subject.truth["write_reply"]
    assert counts(report, "connection") == [0, total, 0, 0, total]
    assert counts(report, "janitor") == [0, 1, 0, 0, 1]
    waits = {tuple(row["chain"]): row for row in report["waits"] if row["task"] == "parked::connection"}
    assert {chain: row["count"] for chain, row in waits.items()} == {tuple(WRITING): writing,
                                                                     tuple(READING): total - writing}
    assert lasts_the_trace(report, task(report, "connection")["waiting_ns"] / total)


@pytest.mark.parametrize("executor, allocator", [("multi", "system"), ("current", "reviving"), ("local", "bump"),
                                                 ("smol", "system"), ("smol", "reviving")])
def test_only_live_tasks_are_found_while_others_come_and_go(executor, allocator):
    with Subject(executor, allocator, 2000) as subject:
        subject.tell("churn")
        report, done = subject.trace()
        check_parked(subject, report)
        assert "older task" not in done.stderr


@pytest.mark.parametrize("executor", ["multi", "smol"])
def test_tasks_inside_a_poll_are_found_on_their_threads(executor):
    with Subject(executor, "system", 2) as subject:
        subject.tell("stick", "spin")
        report, _ = subject.trace()
        check_parked(subject, report)
        for name in ("stuck", "spinning"):
            assert counts(report, name) == [0, 1, 0, 0, 1]
            assert lasts_the_trace(report, task(report, name)["busy_ns"])
        assert {row["tid"]: row["held_by"] for row in report["workers"] if row["busy_ns"]}.items() >= {
            subject.truth["stuck"]: "parked::stuck", subject.truth["spinning"]: "parked::spinning"}.items()


def check_ends(subject):
    """Tasks come and go during the search, so one that had ended before it was adopted would be left over."""
    subject.tell("stick", "spin", "churn")
    tracer = attach(subject, subject.process, "async", "-x", "oformat=json")
    subject.tell("end")
    subject.settle()
    os.kill(tracer.pid, signal.SIGINT)
    report = report_of(tracer.communicate(timeout=TIMEOUT_S)[0])
    total = subject.truth["connection"]
    assert counts(report, "connection") == [0, total, total, 0, 0]
    assert [counts(report, name) for name in ("janitor", "stuck", "spinning")] == [[0, 1, 1, 0, 0]] * 3
    spawned, older, *ends = counts(report, "brief")
    assert ends == [spawned + older, 0, 0] and spawned > 0


def test_older_tasks_end_once():
    with Subject("multi", "system", 2000) as subject:
        check_ends(subject)


def test_real_stacks_lose_their_plumbing():
    """The other tests of --hide-runtime are in tests/convert."""
    with Subject("multi", "system", 1) as subject:
        subject.tell("stick")
        pid = subject.process.pid
        folded = dowse("flame", "--wall", "--hide-runtime", "-d", "100ms", "--format=folded", "-o-", "-p", pid).stdout
        text = dowse("offcpu", "--hide-runtime", "--focus", "stuck", "-d", "100ms", "-p", pid).stdout
    assert re.search(r"(?m)^tokio-runtime-w;parked::stuck::\S+;<std::\S+::UnixStream .*>::read", folded)
    assert re.search(r"(?m)^tokio-runtime-w;tokio::runtime::[\w:]*park\w*(_\[i\])?;std::sync::\S*Condvar::wait", folded)
    assert re.search(r"(?m)^parked;parked::main[;_]", folded)
    assert "parked::stuck" in text.strip().splitlines()[-1] and "tokio::" not in text
