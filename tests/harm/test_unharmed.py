"""A program finds under every tool and sampler what it finds alone."""
import os
import platform
import re
import select
import signal
import subprocess
from functools import cache
from pathlib import Path

import pytest
from robust.staging import children, entries, status, wait_until
from stacks.profiles import Profile, assert_whole
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run

pytestmark = needs_bpf
WITNESS, PLUGIN, SPAWNER = (FIXTURES / name for name in ("harm-witness", "libharm-plugin.so", "harm-spawner"))
LEAF = FIXTURES / "harm-leaf"
LATE = "pid$target::counted:entry { @[ustack()] = count(); }"
WAYS = {
    "bpf": ("flame", "--sampler=bpf"),
    "perf": ("flame", "--sampler=perf"),
    "wall": ("flame", "--wall"),
    "probe": ("flame", "--probe=syscall::write:entry"),
    "calls": ("calls",),
    "calls -Z": ("calls", "--time", "-Z", "counted"),
    "latency": ("latency", "--children", "work_for"),
    "allocs": ("allocs",),
    "leaks": ("allocs", "--leaks", "--children"),
    "io": ("io",),
    "locks": ("locks",),
    "offcpu": ("offcpu",),
    "tasks": ("tasks",),
    "panics": ("panics",),
    "panics --children": ("panics", "--children"),
}
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only on x86-64 can a tracer mend a call")


def evidence(result):
    return re.findall(r"witness: (.*)", result.stdout)


@cache
def untraced():
    lines = evidence(run(WITNESS, PLUGIN, status=7))
    assert {"seen 0 sleeps in 100000 calls", "write gives 1048576 ", "epoll_wait gives 0 ", "20 of signal 10",
            "another thread's epoll_wait gives 1 ", "32 megabytes came whole and in order",
            "48 large calls were whole"} <= set(lines)
    return lines


def under(way, tmp_path, *command, **options):
    return dowse(*way, "-o", "out.folded", "--", *command, cwd=tmp_path, **options)


@pytest.mark.parametrize("way", [pytest.param(way, marks=[pytest.mark.guest] * (way == "calls -Z")) for way in WAYS])
def test_calls_signals_status_and_switches_are_as_untraced(way, tmp_path):
    result = under(WAYS[way], tmp_path, WITNESS, PLUGIN, status=7)
    assert evidence(result) == untraced()
    assert "missing" not in result.stderr


@pytest.mark.parametrize("options", [(), ("-Z",), ("-x", "followchildren")])
def test_the_same_under_d(options):
    script = LATE if options else LATE.replace("counted", "work_for")
    assert evidence(dowse(*options, "-qn", script, "-c", f"{WITNESS} {PLUGIN}")) == untraced()


@needs_x86
@pytest.mark.parametrize("frequency", [997, 20000])
def test_ptrace_shows_only_in_the_stops_of_its_samples(frequency, tmp_path):
    result = under(("flame", "--sampler=ptrace", "-F", frequency), tmp_path, WITNESS, PLUGIN, status=7)
    lines = evidence(result)
    assert [line for line in lines if not line.startswith("seen")] == \
        [line for line in untraced() if not line.startswith("seen")]
    assert int(re.search(r"seen (\d+) sleeps", "\n".join(lines))[1]) < 100000 / 20
    # A mended call has the stack of the call that it finishes.
    assert_whole(Profile(tmp_path / "out.folded", result))


@pytest.mark.parametrize("flags", [[], ["-static"], ["-static", "-s"]])
def test_a_thread_that_is_cancelled_in_a_long_write_is_unwound(flags, tmp_path):
    run("gcc", "-O2", "-fexceptions", *flags, Path(__file__).with_name("canceller.c"), "-o", tmp_path / "canceller",
        status=0)
    assert under(("flame", "--sampler=ptrace", "-F", 5000), tmp_path, "./canceller").stdout == "40 of 40\n"


def test_ptrace_does_not_hold_up_an_exec_that_kills_its_tracees(tmp_path):
    assert under(("flame", "--sampler=ptrace", "-F", 20000), tmp_path, SPAWNER, "crowded-exec=150").stdout == "done\n"


@pytest.mark.parametrize("way", ["allocs", "panics", "leaks", "calls -Z"])
def test_leak_sanitizer_can_do_its_own_tracing(way, tmp_path):
    run("gcc", "-fsanitize=address", "-xc", "-", "-o", tmp_path / "empty", input="int main(void) {}", status=0)
    assert "Sanitizer" not in dowse(*WAYS[way], "--", tmp_path / "empty", status=0).stderr


class TestJobControl:
    @pytest.fixture
    def job(self, request):
        """A tool and its program, which has a library yet to load."""
        command = [DOWSE, *request.param, "--", SPAWNER, "wait", f"load={PLUGIN}", f"spawn={SPAWNER}", "wait"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True, process_group=0) as process:
            try:
                assert process.stdout.readline() == "ready\n"
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    @pytest.mark.parametrize("job", [("allocs", "--children")], indirect=True)
    def test_the_program_runs_on_while_dowse_is_stopped_and_what_was_missed_is_said(self, job):
        job.send_signal(signal.SIGSTOP)
        wait_until(lambda: all(status(task.name, "State") == "T" for task in entries(f"/proc/{job.pid}/task")),
                   "dowse has stopped")
        print(file=job.stdin, flush=True)
        assert [job.stdout.readline() for _ in range(2)] == ["done\n", "ready\n"]
        job.send_signal(signal.SIGCONT)
        _, messages = job.communicate("\n", TIMEOUT_S)
        assert job.returncode == 0
        assert "while dowse was stopped" in messages

    @pytest.mark.parametrize("job", [("allocs", "--children")], indirect=True)
    def test_the_program_runs_on_after_kill_9(self, job):
        job.kill()
        assert job.communicate("\n\n", TIMEOUT_S)[0].split() == ["done", "ready", "done"]


def test_a_program_that_is_always_forking_runs_on_whenever_dowse_is_stopped():
    loop = f"while :; do {LEAF} | {LEAF}; echo; done"
    with subprocess.Popen([DOWSE, "calls", "--children", "counted", "--", "bash", "-c", loop], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, bufsize=0, start_new_session=True) as process:
        def wait_for_rounds(count):
            while select.select([process.stdout], [], [], 0)[0]:
                assert process.stdout.read(1 << 16)
            for _ in range(count):
                assert select.select([process.stdout], [], [], TIMEOUT_S)[0] and process.stdout.read(1)
        try:
            for number in [signal.SIGCONT, signal.SIGSTOP] * 6:
                process.send_signal(number)
                wait_for_rounds(10)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("way", [("allocs",), ("flame", "--sampler=ptrace", "-o", "/dev/null")])
def test_ctrl_z_stops_every_thread_of_the_job(way):
    program = ("import threading\nthreading.Thread(target=lambda: sum(iter(int, 1)), daemon=False).start()")
    command = [DOWSE, *way, "--", "/usr/bin/python3", "-c", program]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0) as process:
        def states():
            return [status(task.name, "State") for pid in {process.pid} | children(process.pid)
                    for task in entries(f"/proc/{pid}/task")]
        try:
            wait_until(lambda: any(len(entries(f"/proc/{pid}/task")) == 2 for pid in children(process.pid)),
                       "the worker runs")
            os.killpg(process.pid, signal.SIGTSTP)
            wait_until(lambda: set(states()) <= {"T", "t"}, "the whole job has stopped")
            os.killpg(process.pid, signal.SIGCONT)
            wait_until(lambda: "R" in states() and "T" not in states(), "it runs again")
        finally:
            os.killpg(process.pid, signal.SIGKILL)
