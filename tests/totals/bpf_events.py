"""Recording with the BPF sampler, and reading the events back."""
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from machine.working import Profile, sampling, started
from support import DOWSE, FIXTURES, IN_GUEST, TIMEOUT_S, run

SCENES = FIXTURES / "totals-scenes"
WORK = FIXTURES / "totals-work"
WAITS = FIXTURES / "totals-waits"
RUNNING, RUNNABLE, BLOCKED, UNKNOWN = range(4)
MS = 1_000_000
# Under emulation a sample takes too long for a high rate.
RATE = 199 if IN_GUEST else 997


class Event(NamedTuple):
    time: int
    duration: int
    weight: int
    number: int
    pid: int
    tid: int
    cpu: int
    state: int
    cut: int
    is_unsampled: int
    name: str

    @property
    def end(self):
        return self.time + self.duration


class Recording:
    def __init__(self, folder, stdout=""):
        self.stdout = stdout
        *lines, last = run(FIXTURES / "totals-events", folder / "out.dowse", status=0).stdout.splitlines()
        self.elapsed_ns, self.cpu_ns, self.lost = map(int, last.split())
        rows = (line.split(" ", 10) for line in lines)
        self.events = sorted(Event(*map(int, numbers), name) for *numbers, name in rows)
        self.threads = defaultdict(list)
        for event in self.events:
            self.threads[event.tid].append(event)


def record(folder, *arguments, under=(), **options):
    """The recording has the folded stacks too, as `profile`."""
    done = run(*under, DOWSE, "flame", "--sampler", "bpf", "-o", folder / "out.folded", "-o", folder / "out.dowse",
               *arguments, status=0, **options)
    recording = Recording(folder, done.stdout)
    recording.profile = Profile(folder / "out.folded", done.stderr)
    return recording


def attached(folder, process, *arguments):
    return sampling(folder, "--sampler", "bpf", "-F", RATE, "-o", folder / "out.dowse", *arguments, "-p", process.pid)


def await_saved(folder, since):
    """The events in the file of a dowse that is still recording, once one of them starts after that time."""
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        events = Recording(folder).events if (folder / "out.dowse").exists() else []
        if events and events[-1].time > since:
            return events
        time.sleep(0.2)
    raise TimeoutError


@contextmanager
def ready(*command):
    with started(*command) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def time_in(events, *states):
    return sum(event.weight for event in events if event.state in states)


def seams(events):
    """The gaps and overlaps between a thread's events."""
    return [(before, after) for before, after in zip(events, events[1:]) if before.end != after.time]


class Role(NamedTuple):
    """What a thread of the scene `lives` says of itself."""
    name: str
    pid: int
    tid: int
    cpu: int
    created: int
    start: int
    end: int
    cpu_ns: int


def roles_in(output):
    return [Role(name, *map(int, numbers)) for name, *numbers in map(str.split, output.splitlines())]


def report_in(output):
    return {name: int(ns) for name, ns in map(str.split, output.splitlines())}
