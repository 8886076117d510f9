"""Running the worker under dowse, and holding dowse's counts against the worker's own clocks."""
import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support import DOWSE, FIXTURES, TIMEOUT_S

WORKER = FIXTURES / "machine-worker"
CPUS = Path("/sys/devices/system/cpu")


@contextmanager
def started(*command, **options):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen(list(map(str, command)), text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def waiting_worker(*steps):
    """The steps include a `wait`, which the worker has reached."""
    with started(WORKER, *steps) as worker:
        assert worker.stdout.readline() == "ready\n"
        yield worker


def go_on(worker):
    worker.stdin.write("\n")
    worker.stdin.flush()


class Time(NamedTuple):
    """In seconds. A timer fires all through the steady time, and may or may not through the rest."""
    steady: float
    whole: float

    def fits(self, count, rate):
        return 0.95 * rate * self.steady <= count <= 1.05 * rate * self.whole


def times_in(output):
    return {step: Time(float(steady), float(whole))
            for step, steady, whole in re.findall(r"^(\w+) (\d+\.\d+) (\d+\.\d+)$", output, re.MULTILINE)}


def finish(worker):
    go_on(worker)
    output = worker.stdout.read()
    assert worker.wait(TIMEOUT_S) == 0
    return times_in(output)


def with_limit(limit):
    """Goes before a command. Both the soft and the hard limit on descriptors are set."""
    return ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh"]


class Profile:
    def __init__(self, path, messages):
        self.messages = messages
        closing = re.search(r"(\d+) lost, (\d+) cut", messages)
        assert closing, messages
        self.lost, self.cut = map(int, closing.groups())
        self.stacks = {stack: int(weight) for stack, weight in
                       (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())}
        self.total = sum(weight for stack, weight in self.stacks.items() if not stack.endswith(";[unsampled]"))
        self.with_unsampled = sum(self.stacks.values())

    def weight(self, function):
        """Of the whole stacks that pass through it."""
        return sum(weight for stack, weight in self.stacks.items()
                   if function in stack.split(";") and "[truncated]" not in stack)


class Flame:
    """A `dowse flame` that has started sampling, as its progress line on a terminal shows."""

    def __init__(self, process, terminal, path):
        self.process, self.terminal, self.path, self.shown = process, terminal, path, b""
        while not re.search(rb"\d s, \d+ samples", self.shown):
            assert self.read(), self.shown

    def read(self):
        try:
            more = os.read(self.terminal, 4096)
        except OSError:  # How a terminal says that its other end is closed.
            more = b""
        self.shown += more
        return more

    def profile(self):
        while self.read():
            pass
        assert self.process.wait(TIMEOUT_S) == 0, self.shown
        return Profile(self.path, self.shown.decode(errors="replace"))


@contextmanager
def sampling(folder, *arguments, under=()):
    path = folder / "out.folded"
    terminal, other_end = pty.openpty()
    try:
        with started(*under, DOWSE, "flame", "-o", path, *arguments, stderr=other_end,
                     env={**os.environ, "TERM": "xterm"}) as process:
            os.close(other_end)
            yield Flame(process, terminal, path)
    finally:
        os.close(terminal)


@contextmanager
def tracing(script, *arguments, under=()):
    with started(*under, DOWSE, "-qn", 'BEGIN { printf("begun\\n"); }' + script, *arguments) as process:
        assert process.stdout.readline() == "begun\n", process.stderr.read()
        yield process


def missed_firings(messages):
    return sum(map(int, re.findall(r"(\d+) missed firing", messages)))


@contextmanager
def setting(path, value):
    before = Path(path).read_text()
    Path(path).write_text(str(value))
    try:
        yield
    finally:
        Path(path).write_text(before)
