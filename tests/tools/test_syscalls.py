"""`dowse syscalls`, against a program of known behaviour and against strace."""
import os
import re
import select
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run
from tools.attaching import attach, start

pytestmark = needs_bpf

DOINGS = FIXTURES / "tool-doings"


def calls(text):
    """Each line's time, and the call with its addresses as ADDRESS."""
    rows = (line.split(maxsplit=4) for line in text.split("\n")[1:-1])
    return [(us, re.sub(r"0x[0-9a-f]{9,}", "ADDRESS", call)) for _, _, _, us, call in rows]


def summary(text):
    """From each call to how many were made, failed and are unfinished."""
    return {row[6]: tuple(map(int, row[:3])) for row in map(str.split, text.splitlines()[1:])}


def long_path(letter, length):
    return (("/" + letter * 99) * length)[:length]


@pytest.mark.guest
def test_calls_are_decoded(tmp_path):
    result = dowse("syscalls", "--", DOINGS, "varied", cwd=tmp_path, status=7)
    times = {call: us for us, call in calls(result.stdout)}
    lines = [call for _, call in calls(result.stdout)]
    odd = r'"a\n\033[2J\"\\é"'
    expected = [
        f'execve("{DOINGS}", ADDRESS, ADDRESS) = 0',
        'mkdirat(AT_FDCWD, "cold", 0750) = 0',
        f'symlinkat({odd}, AT_FDCWD, "link") = 0',
        f'readlinkat(AT_FDCWD, "link", ADDRESS, 64) = 10 {odd}',
        f'renameat2(AT_FDCWD, "{long_path("a", 4095)}", AT_FDCWD, "{long_path("b", 4095)}", 0) = -1 ENOENT',
        f'chdir("{long_path("c", 8486)}<cut>) = -1 ENAMETOOLONG',
        "chdir(0x8) = -1 EFAULT",
        "lseek(99, -5000000000, 2) = -1 EBADF",
        'connect(99, "plug", 7) = -1 EBADF',
        "bind(99, 127.0.0.1:80, 16) = -1 EBADF",
        "syscall_unknown(0x1, 0x2, 0x3, 0x4, 0x5, 0x6, 500) = -1 ENOSYS",
        "rt_sigreturn() = ?",
        "nanosleep(ADDRESS, 0) = 0",
        "getsid(...) = -1 EPERM",
        f'execveat(AT_FDCWD, "{DOINGS}", ADDRESS, 0, 0) = 0',
        "exit_group(7) = ?",
    ]
    assert [line for line in lines if line in expected] == expected
    assert (lines[0], lines[-1]) == (expected[0], expected[-1])
    assert 20000 <= float(times["nanosleep(ADDRESS, 0) = 0"]) <= int(result.stderr) / 1000


@pytest.mark.parametrize("job, status", [("varied", 7), ("execs", 0)])
def test_counts_are_those_of_strace(tmp_path, job, status):
    def trace(name, *command):
        (tmp_path / name).mkdir()
        run(*command, "-o", "log", "--", DOINGS, job, cwd=tmp_path / name, status=status)
        return (tmp_path / name / "log").read_text().replace("syscall_0x1f4", "syscall_unknown")

    made, failed = Counter(), Counter()
    log = trace("strace", "strace", "--follow-forks")
    made.update(re.findall(r"(?m)^\d+ +(\w+)\(", log))
    failed.update(re.findall(r"(?m)^\d+ +(?:<\.\.\. )?(\w+).* = (?:-1|\?) E[A-Z]", log))
    lines = [call for _, call in calls(trace("lines", DOWSE, "syscalls"))]
    assert Counter(line.split("(")[0] for line in lines) == made
    assert summary(trace("summary", DOWSE, "syscalls", "-c")) == {name: (made[name], failed[name], 0) for name in made}


def test_calls_are_chosen_by_name_and_by_failure(tmp_path):
    chosen = ["ch?ir,getppid", "chdir", "execveat", "--", DOINGS, "varied"]

    def names(*flags):
        text = dowse("syscalls", *flags, *chosen, cwd=tmp_path, status=7).stdout
        return summary(text) if "-c" in flags else [call.split("(")[0] for _, call in calls(text)]

    assert names() == ["getppid", "chdir", "chdir", "execveat"]
    assert names("--failed") == ["chdir", "chdir"]
    assert names("-c") == {"getppid": (1, 0, 0), "chdir": (2, 2, 0), "execveat": (1, 0, 0)}
    assert names("-c", "--failed") == {"chdir": (2, 2, 0)}


def wait_until_blocked(pid):
    """In the open of a FIFO."""
    deadline = time.monotonic() + TIMEOUT_S
    while Path(f"/proc/{pid}/wchan").read_text() not in ("wait_for_partner", "fifo_open"):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_call_that_is_blocked_at_the_end(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    line = 'openat(AT_FDCWD, "fifo", 0, 0) = ? (still blocked; began '
    with ExitStack() as stack:
        target = start(stack, "sh", "-c", f"read line; exec {DOINGS} block", stdin=subprocess.PIPE, cwd=tmp_path)
        tracer = start(stack, DOWSE, "syscalls", "-p", target.pid, stdout=subprocess.PIPE)
        heading = tracer.stdout.readline()
        target.stdin.close()
        wait_until_blocked(target.pid)
        tracer.terminate()
        blocked = [call for _, call in calls(heading + tracer.stdout.read()) if "blocked" in call]
        assert len(blocked) == 1 and re.fullmatch(re.escape(line) + r"\d+ us into the trace\)", blocked[0])
        assert calls(dowse("syscalls", "-p", target.pid, "-d", "1ms").stdout) == [("-", line + "before the trace)")]
        rows = dowse("syscalls", "-c", "-p", target.pid, "-d", "1ms").stdout.splitlines()[1:]
        assert [row.split(None, 6) for row in rows] == [[*"101---", "openat (since before the trace)"]]


def test_a_summary_has_a_call_once_if_it_began_while_tracing(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with ExitStack() as stack:
        target = start(stack, "sh", "-c", f"read line; exec {DOINGS} block", stdin=subprocess.PIPE, cwd=tmp_path)
        tracer = attach(stack, target, "syscalls", "-c", "openat")
        target.stdin.close()
        wait_until_blocked(target.pid)
        tracer.terminate()
        assert [row.split()[2::4] for row in tracer.stdout.read().splitlines()[1:]] == [["1", "openat"]]


def test_a_burst_outlasts_a_reader_that_has_stopped(tmp_path):
    """The pipe is read only once the program has said, through another, that it has made all its calls."""
    count = 300000
    done, held = os.pipe()
    command = [DOWSE, "syscalls", "close", "--", "sh", "-c", f"{DOINGS} burst {count}; echo >/dev/fd/{held}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=[held], text=True) as tracer:
        assert select.select([done], [], [], TIMEOUT_S)[0]
        numbers = re.findall(r"close\(-(\d+)\) = -1 EBADF", tracer.stdout.read())
    os.close(done)
    os.close(held)
    assert list(map(int, numbers[:count])) == list(range(1, count + 1))


def test_a_command_that_cannot_start(tmp_path):
    (tmp_path / "script").write_text("#!/no/such/shell\n")
    (tmp_path / "script").chmod(0o755)
    assert "its interpreter /no/such/shell" in dowse("syscalls", "--", tmp_path / "script", status=1).stderr


def test_a_command_has_no_functions_before_its_exec():
    result = dowse("-x", "evaltime=preexec", "-n", "pid$target:libc:malloc:entry", "-c", DOINGS, status=1)
    assert "the command is not loaded yet" in result.stderr
