"""--wakers puts each blocked wait under what ended it, and never under a thread that was only interrupted."""
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest
from bpf_events import BLOCKED, MS, WAITS, Recording, attached, await_saved, record, report_in, seams, time_in
from machine.working import go_on, started
from support import DOWSE, TIMEOUT_S, dowse, needs_bpf, run

pytestmark = needs_bpf
MAIN = r"main;[^;]+;__libc_start_main;_start;totals-waits"
KALLSYMS_NEEDS_SYSLOG = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 1


class Wait(NamedTuple):
    stack: str
    waker: str
    weight: int


def blocked_waits(path, *options):
    """The waker is from its leaf to its thread, without the frames' suffixes."""
    lines = dowse("convert", "-q", "--no-inline", *options, path).stdout.splitlines()
    found = [re.fullmatch(r"(.*);\[blocked\];--_\[w\];(.*_\[w\]) (\d+)", line) for line in lines if "[blocked]" in line]
    return [Wait(stack, waker.replace("_[w]", ""), int(weight)) for stack, waker, weight in map(re.Match.groups, found)]


def wakers_of(waits, stack, *patterns):
    """The weight of each pattern's wakers. Any other waker stands for itself."""
    weights = Counter()
    for wait in waits:
        if re.search(stack, wait.stack):
            weights[next((each for each in patterns if re.fullmatch(each, wait.waker)), wait.waker)] += wait.weight
    return [weights.pop(pattern, 0) for pattern in patterns] + list(weights.items())


def await_read(pid):
    deadline = time.monotonic() + TIMEOUT_S
    while Path(f"/proc/{pid}/syscall").read_text().split()[1:2] != ["0x0"]:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("wakers") / "out.dowse"


@pytest.fixture(scope="module")
def recording(saved):
    recording = record(saved.parent, "--off-cpu", "--wakers", WAITS, "ping", 20, "condition", 5, "timer", 20,
                       "late", 1900)
    assert recording.lost == 0
    return recording


@pytest.fixture(scope="module")
def counts(recording, saved):
    return blocked_waits(saved, "--samples")


@pytest.mark.guest
def test_each_side_of_a_pipe_wakes_the_other(counts):
    write = r"(try_to_wake_up|default_wake_function);.*pipe_write;.*;_*(libc_)?write;give_byte;"
    assert wakers_of(counts, "^pong;.*;take_byte;.*pipe_read", f"{write}ping;{MAIN}") == [20]
    assert wakers_of(counts, ";ping;take_byte;.*pipe_read", f"{write}pong;play_role;[^;]+;[^;]+;pong") == [20]


def test_one_wait_is_split_among_its_wakers(counts):
    one, two = (rf".*;futex_wake;.*pthread_cond_signal;produce;produce_{n};condition;{MAIN}" for n in ("one", "two"))
    assert wakers_of(counts, ";consume;.*futex_wait", one, two) == [5, 10]


@pytest.mark.guest
def test_a_timer_is_not_blamed_on_the_thread_that_it_interrupts(counts, recording):
    naps = report_in(recording.stdout)["naps"]
    assert wakers_of(counts, ";timer;nap;", r"[^;]+;(\w+;)?hrtimer_wakeup;\w*hrtimer\w+;\[timer\]") == [naps] != [0]
    assert not any("spin" in wait.waker.split(";") for wait in counts)


def test_a_softirq_is_not_blamed_on_the_thread_below_it(tmp_path):
    record(tmp_path, "--wall", "--wakers", WAITS, "datagrams", 10)
    counts = blocked_waits(tmp_path / "out.dowse", "--samples")
    assert wakers_of(counts, ";receive;take_byte;", r".*;sock_def_readable;.*softirqs?;\[softirq\]") == [10]


def test_all_of_a_long_wait_is_under_its_waker(recording, saved, counts):
    told = report_in(recording.stdout)
    pieces = [event for event in recording.events if event.name == "patient" and event.state == BLOCKED]
    arguments = ";be_patient;take_byte;.*pipe_read", f".*;give_byte;release_late;{MAIN}"
    [weight] = wakers_of(blocked_waits(saved), *arguments)
    assert told["delay"] < weight < told["patience"] and max(piece.weight for piece in pieces) < weight
    assert wakers_of(counts, *arguments) == [1]


def test_wakers_change_no_total(recording, saved):
    without = Counter()
    for stack, weight in recording.profile.stacks.items():
        without[stack.partition(";--_[w]")[0]] += weight
    for path in saved, saved.with_suffix(".folded"):
        lines = dowse("convert", "--no-wakers", path).stdout.splitlines()
        assert {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)} == without
    assert sum(without.values()) == sum(event.weight for event in recording.events)
    assert dowse("convert", saved).stdout == saved.with_suffix(".folded").read_text()


def test_skip_after_does_not_start_a_stack_in_its_waker(recording, saved):
    waits = blocked_waits(saved, "--samples", "--skip-after", "ping")
    assert wakers_of(waits, "^pong;.*;take_byte;.*pipe_read", f".*;ping;{MAIN}") == [20]


def answer(folder, *options):
    """This process, which is no target, ends three waits."""
    command = DOWSE, "flame", "--off-cpu", "--wakers", *options, "-o", folder / "out.dowse", WAITS, "input", 3
    with started(*command) as flame:
        for _ in range(3):
            await_read(flame.stdout.readline().split()[1])
            go_on(flame)
        assert flame.wait(TIMEOUT_S) == 0, flame.stderr.read()
    return blocked_waits(folder / "out.dowse", "--samples", "--tid")


def test_a_process_that_is_not_traced_has_no_user_frames(tmp_path):
    waker = rf".*pipe_write;.*;(entry_SYSCALL_64\w*|el0t_64_sync);\[not traced\];[^;]+-{os.getpid()}/\d+"
    assert wakers_of(answer(tmp_path), ";input;take_byte;", waker) == [3]


@pytest.mark.guest_only
def test_with_all_every_process_has_them(tmp_path):
    waker = rf".*pipe_write;.*;_*(libc_)?write;.*;Py_BytesMain;.*;_start;[^;]+-{os.getpid()}/\d+"
    assert wakers_of(answer(tmp_path, "--all"), ";input;take_byte;", waker) == [3]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ended", "cut"])
def test_a_wait_that_is_open_at_the_end_says_so(tmp_path, ending):
    with started(WAITS, "input", 1) as target:
        await_read(target.stdout.readline().split()[1])
        with attached(tmp_path, target, "--off-cpu", "--wakers") as flame:
            if ending == signal.SIGKILL:
                await_saved(tmp_path, 0)
            flame.process.send_signal(ending)
            while flame.read():
                pass
    events = Recording(tmp_path).events
    assert seams(events) == [] and time_in(events, BLOCKED) > 100 * MS
    assert wakers_of(blocked_waits(tmp_path / "out.dowse"), "", r"\[still waiting\]") == [time_in(events, BLOCKED)]


@pytest.mark.skipif(not KALLSYMS_NEEDS_SYSLOG, reason="needs kernel.perf_event_paranoid above 1")
def test_without_the_kernels_names_nobody_is_blamed():
    done = run("setpriv", "--bounding-set=-syslog", DOWSE, "offcpu", "--wakers", "true", status=1)
    assert "--wakers needs the kernel's symbols" in done.stderr and done.stdout == ""
