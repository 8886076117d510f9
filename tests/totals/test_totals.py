"""A profile's total is the CPU time that the kernel charged, whatever the sampler and however short the threads."""
import itertools
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from bpf_events import Recording, report_in
from support import CAN_TRACE, FIXTURES, IN_GUEST, TIMEOUT_S, needs_bpf, run

AS_NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
# Under emulation a program's start and exit are slow, and getrusage() cannot report the exit.
MILLISECONDS, SHELL_ROUNDS, RATE = (4000, 150, 199) if IN_GUEST else (600, 2000, 997)

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to change user")
needs_perf = pytest.mark.skipif(PARANOID > 2 and not CAN_TRACE, reason="needs perf_event_paranoid of 2 or less")
needs_kernel_samples = pytest.mark.skipif(PARANOID > 1 and not CAN_TRACE, reason="needs CAP_PERFMON")
needs_perf_for_nobody = pytest.mark.skipif(PARANOID > 2, reason="needs perf_event_paranoid of 2 or less")
BPF = pytest.param("bpf", marks=needs_bpf)
PERF = pytest.param("perf", marks=[needs_perf, pytest.mark.one_cpu])
PTRACE = pytest.param("ptrace", marks=pytest.mark.one_cpu)
each_sampler = pytest.mark.parametrize("sampler", [BPF, PERF, PTRACE])
each_way = pytest.mark.parametrize("attach", [False, True], ids=["command", "pid"])


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(autouse=True)
def work_in_public(public, monkeypatch):
    shutil.copy(FIXTURES / "totals-work", public / "work")
    monkeypatch.chdir(public)


@pytest.fixture
def busy():
    """Keeps the test on two CPUs, each with a rival that never sleeps."""
    before = os.sched_getaffinity(0)
    cpus = sorted(before)[:2]
    with ExitStack() as rivals:
        for cpu in cpus:
            os.sched_setaffinity(rivals.enter_context(started("sh", "-c", "while :; do :; done")).pid, {cpu})
        os.sched_setaffinity(0, cpus)
        yield
        os.sched_setaffinity(0, before)


class Profile:
    """A run of the workload under dowse flame. All times are in seconds."""

    def __init__(self, sampler, shape, *flags, attach=False, amount=None, rate=RATE, **options):
        work = ["./work", shape, amount or (SHELL_ROUNDS if shape == "shell" else MILLISECONDS)]
        flame = ["./dowse", "flame", "--sampler", sampler, "-F", rate, "-o", "out.folded", *flags]
        if attach:
            report, self.messages = self.attach(flame, work, options)
        else:
            done = run(*flame, *work, status=0, **options)
            report, self.messages = done.stdout, done.stderr
        self.truth = {name: int(ns) / 1e9 for name, ns in map(str.split, report.splitlines())}
        self.rate = rate
        self.lines = [(stack, int(count)) for stack, count in
                      (line.rsplit(" ", 1) for line in Path("out.folded").read_text().splitlines())]

    @staticmethod
    def attach(flame, work, options):
        with started(*work, "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as target:
            assert target.stdout.readline() == "ready\n"
            with started(*flame, "-p", target.pid, stderr=subprocess.PIPE, **options) as dowse:
                assert "sampling with" in dowse.stderr.readline()
                report = target.communicate("\n", TIMEOUT_S)[0]
                messages = dowse.communicate(timeout=TIMEOUT_S)[1]
                assert dowse.returncode == 0, messages
        return report, messages

    def time(self, pattern=""):
        return sum(count for stack, count in self.lines if re.search(pattern, stack)) / self.rate

    def check_total(self, name="total"):
        closing = re.search(r"([\d,]+) samples? over [\d.]+ s; ([\d.]+) s of CPU, (\d+)% sampled; \d+ lost, \d+ cut\n",
                            self.messages)
        assert closing, self.messages
        assert self.time() == pytest.approx(self.truth[name], rel=0.05)
        assert float(closing[2]) == pytest.approx(self.truth[name], rel=0.05)
        sampled = self.time(r"(?<!\[unsampled\])$")
        assert int(closing[1].replace(",", "")) == round(sampled * self.rate)
        assert int(closing[3]) == pytest.approx(100 * sampled / self.truth[name], abs=5)


def settings():
    """Any two of the three choices meet in all four ways."""
    for sampler, shape in itertools.product([BPF, PERF, PTRACE], ["long", "short", "storm", "shell"]):
        name = sampler.values[0]
        for is_busy, attach, as_nobody in (0, 0, 0), (1, 1, 0), (0, 1, 1), (1, 0, 1):
            as_nobody &= name != "bpf"
            marks = [*sampler.marks]
            if as_nobody:
                marks += [needs_root, needs_perf_for_nobody] if name == "perf" else [needs_root]
            # BPF sees a task's last moments, which getrusage() leaves out, and which emulation makes long.
            if not (is_busy or attach) and (name != "bpf" or shape == "long"):
                marks.append(pytest.mark.guest)
            words = [name, "busy" if is_busy else "idle", "pid" if attach else "command", *["nobody"] * as_nobody]
            yield pytest.param(shape, name, is_busy, attach, AS_NOBODY if as_nobody else {}, marks=marks,
                               id="-".join([*words, shape]))


@pytest.mark.parametrize("shape, sampler, is_busy, attach, user", list(settings()))
def test_the_total_is_what_the_kernel_charged(request, shape, sampler, is_busy, attach, user):
    if is_busy:
        request.getfixturevalue("busy")
    Profile(sampler, shape, attach=attach, **user).check_total()


@pytest.mark.parametrize("sampler", [pytest.param("perf", marks=needs_kernel_samples), PTRACE])
def test_rounding_leaves_no_sliver(sampler):
    profile = Profile(sampler, "long", rate=199)
    assert profile.time(";steady") > 0
    assert profile.time("unsampled") == 0
    assert "[unsampled]" not in profile.messages


@needs_perf
@pytest.mark.parametrize("shape, thread, function", [("short", "brief", "brief"), ("storm", "child", "in_child")])
def test_perf_knows_the_names_of_threads_that_it_never_samples(shape, thread, function):
    profile = Profile("perf", shape)
    assert profile.time(f"^{thread};") >= 0.95 * profile.truth[function]
    assert profile.time(rf"^{thread};\[unsampled\]$") > 0


@pytest.mark.guest
@pytest.mark.one_cpu
@needs_kernel_samples
def test_perf_keeps_the_samples_of_a_thread_that_starts_short_ones():
    """On one CPU every switch is between parent and child, which is when the kernel swaps their clocks."""
    profile = Profile("perf", "spawner", preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}))
    profile.check_total()
    assert profile.time("^work;.*;main;") >= 0.95 * profile.truth["steady"]


@each_sampler
@pytest.mark.parametrize("shape", ["ignored", "orphans"])
def test_children_that_nobody_waits_for_count_once(sampler, shape):
    profile = Profile(sampler, shape)
    profile.check_total()
    assert profile.time("^child;.*;in_child") > 0


def test_ptrace_counts_an_orphan_s_children_and_leaves_no_zombie():
    script = """echo "$(./work storm 600 & echo $! >pid)"; read pid <pid
                while kill -0 $pid 2>/dev/null; do sleep 0.1; done"""
    done = run("./dowse", "flame", "--sampler", "ptrace", "-o", "out.dowse", "sh", "-c", script, status=0)
    assert Recording(Path()).cpu_ns == pytest.approx(report_in(done.stdout)["total"], rel=0.05)


def test_ptrace_leaves_out_the_children_that_dowse_has_inherited():
    script = """(until [ -e go ]; do sleep 0.01; done; ./work long 100 >report &) &
                exec ./dowse flame --sampler ptrace -o out.folded sh -c '
                    : >go; until [ -s report ]; do sleep 0.01; done; ./work prefork 50'"""
    run("sh", "-c", script, status=0)
    threads = {line.split(";")[0] for line in Path("out.folded").read_text().splitlines()}
    assert "child" in threads and "steady" not in threads


@pytest.mark.guest
@each_sampler
def test_a_running_process_comes_with_its_descendants(sampler):
    profile = Profile(sampler, "prefork", attach=True)
    profile.check_total()
    assert profile.time("^child;") == pytest.approx(profile.truth["in_child"], rel=0.05)
    assert profile.time("^child;.*;in_child") > 0


@each_sampler
def test_descendants_are_sampled_in_full(sampler):
    """Not for guests: an emulated CPU that stands still is charged, and takes no samples."""
    profile = Profile(sampler, "prefork", attach=True)
    assert profile.time("^child;.*;in_child") == pytest.approx(profile.truth["in_child"], rel=0.05)


@each_sampler
@each_way
def test_children_can_be_left_out(sampler, attach):
    profile = Profile(sampler, "prefork", "--no-children", attach=attach, amount=2 * MILLISECONDS)
    profile.check_total("own")
    assert profile.time("^child;") == 0


@each_sampler
def test_threads_are_not_children(sampler):
    Profile(sampler, "long", "--no-children").check_total()


@each_sampler
def test_time_from_before_the_start_is_left_out(sampler):
    """The parent takes over the time of a zombie and of a running child while it is being profiled."""
    Profile(sampler, "latecomers", attach=True).check_total()


@each_sampler
def test_dowse_is_no_descendant_of_its_own_shell(sampler):
    script = f"./work long 100000 & ./dowse flame --sampler {sampler} -p $$ -d 1 -o out.folded; kill $!"
    run("sh", "-c", script, status=0)
    threads = {line.split(";")[0] for line in Path("out.folded").read_text().splitlines()}
    assert "steady" in threads and threads <= {"steady", "work", "sh"}


@pytest.mark.parametrize("sampler", [PERF, PTRACE])
def test_unsampled_time_lies_where_it_was_used(sampler):
    """The short threads are told of in the first settlement, and not at the end of the run."""
    run("./dowse", "flame", "--sampler", sampler, "--flamechart", "-F", RATE, "-o", "out.folded", "sh", "-c",
        "./work short 200; sleep 1; exec ./work prefork 200", status=0)
    lines = [line.rsplit(" ", 1) for line in Path("out.folded").read_text().splitlines()]
    first_late = next(i for i, (stack, _) in enumerate(lines) if ";in_child" in stack)
    before = Counter()
    for stack, count in lines[:first_late]:
        before["unsampled" in stack] += int(count) / RATE
    assert before[True] > 0 and before[True] + before[False] >= 0.19


@needs_perf
def test_lost_samples_are_unsampled_time_too():
    """The workload stops dowse, so the rings overflow, and the records of threads and switches go too."""
    script = 'kill -STOP $PPID; ./work "$@"; kill -CONT $PPID'
    Path("real").mkdir()
    Path("work").rename("real/work")
    Path("work").write_text(f"#!/bin/sh\ncd real; {script}\n")
    Path("work").chmod(0o755)
    profile = Profile("perf", "long")
    profile.check_total()
    assert profile.time("unsampled") > profile.truth["total"] / 2
    assert int(re.search(r"(\d+) lost", profile.messages)[1]) / RATE <= 1.05 * profile.time("unsampled")


@pytest.mark.parametrize("sampler", [PERF, PTRACE])
def test_a_profile_of_unsampled_time_says_what_to_do_even_when_quiet(sampler):
    profile = Profile(sampler, "short", "-q", rate=10)
    assert re.search(r"of the CPU time is \[unsampled\].*within 100 ms.*use --root", profile.messages)


def test_no_children_needs_a_process():
    assert "--no-children is for a command or -p" in run("./dowse", "flame", "--all", "--no-children", status=2).stderr


@pytest.mark.parametrize("sampler", [PERF, PTRACE])
def test_events_have_their_cpu_and_their_ids(public, sampler):
    cpu = max(os.sched_getaffinity(0))
    done = run("./dowse", "flame", "--sampler", sampler, "-o", "out.dowse", "sh", "-c", "echo $$; exec ./work long 200",
               preexec_fn=lambda: os.sched_setaffinity(0, {cpu}), status=0)
    pid = int(done.stdout.split()[0])
    events = [event for event in Recording(public).events if event.name == "steady" and not event.is_unsampled]
    assert {(event.pid, event.cpu) for event in events} == {(pid, cpu)}
    assert len({event.tid for event in events} - {pid}) == 2
