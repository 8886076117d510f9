"""--all, which traces the whole system, and so is tried only in the guests."""
import os
import pty
import re
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, run
from test_syscalls import DOINGS

pytestmark = pytest.mark.guest_only

SUBJECT = FIXTURES / "tool-subject"


@contextmanager
def tracing(*arguments, **options):
    with subprocess.Popen([DOWSE, *map(str, arguments), "--all"], **options) as tracer:
        try:
            yield tracer
        finally:
            tracer.terminate()
    assert tracer.returncode == 0


def test_strangers_are_seen(tmp_path):
    """A tool is live once it sleeps in its loop."""
    tools = {"syscalls": ["syscalls", "close"], "opens": ["opens"], "execs": ["execs"], "io": ["io"],
             "tasks": ["tasks"], "panics": ["panics"], "calls": ["calls", f"{SUBJECT}:work_leaf"]}
    with ExitStack() as stack:
        for name, arguments in tools.items():
            with (tmp_path / name).open("w") as file:
                tracer = stack.enter_context(tracing(*arguments, stdout=file))
            while "poll" not in Path(f"/proc/{tracer.pid}/wchan").read_text() and tracer.poll() is None:
                time.sleep(0.05)
        run(DOINGS, "burst", 50, status=0)
        run(DOINGS, "threads", 3, status=0)
        run(SUBJECT, "calls", status=0)
        run(SUBJECT, "calls", status=0)
        run(SUBJECT, "crash", status=-11)
    text = {name: (tmp_path / name).read_text() for name in tools}
    assert len(re.findall(r"tool-doings .* close\(-\d+\) = -1 EBADF", text["syscalls"])) == 50
    assert len(re.findall(r"tool-doings +3 +O_WRONLY +/dev/null", text["opens"])) == 3
    assert text["execs"].count(f"{SUBJECT}: {SUBJECT} calls\n") == 2
    assert re.search(r"(?m)^ +3 +3 +0 .* write +/dev/null", text["io"])
    assert len(re.findall(r"exit +tool-doings", text["tasks"])) == 5 and "swapper" not in text["tasks"]
    assert re.findall(r"(?m)^\w+ in \S+", text["panics"]) == ["SIGSEGV in tool-subject,"] and "`crash" in text["panics"]
    assert re.search(r"(?m)^ +6 +\S*tool-subject`work_leaf", text["calls"])


def test_the_output_does_not_feed_itself(tmp_path):
    """It goes through a pipe to a cat, and from there through a terminal to another."""
    terminal, inside = pty.openpty()
    log = tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(["cat"], stdin=terminal, stdout=file) as last:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=inside) as first:
            with tracing("syscalls", "close", "read", "write", stdout=first.stdin) as tracer:
                while log.read_text().count("reads this output") < 3:
                    time.sleep(0.05)
                run(DOINGS, "burst", 200, status=0)
                while "close(-200)" not in log.read_text():
                    time.sleep(0.05)
        os.close(inside)
    os.close(terminal)
    text = log.read_text()
    assert {int(pid) for pid in re.findall(r"pid (\d+), reads this output", text)} == {first.pid, last.pid, os.getpid()}
    later = {line.split()[0] for line in text[text.index("close(-1)"):].splitlines()[1:]}
    assert not later & {str(process.pid) for process in (tracer, first, last)}
