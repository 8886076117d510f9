"""Few descriptors, and more threads than descriptors."""
import re

import pytest
from support import DOWSE, IN_GUEST, needs_bpf, run
from working import WORKER, Profile, finish, go_on, sampling, times_in, tracing, waiting_worker, with_limit

pytestmark = needs_bpf
LIMIT = with_limit(128)
CROWD = "idle=200"
LARGE_CROWD = CROWD if IN_GUEST else "idle=10000"
# An emulated timer can be late by milliseconds.
RATE = 97 if IN_GUEST else 997
# A CPU's clock is off by up to one firing for each turn that the worker gets, which at the low rate is too much.
OWN_CPU = ["cpu=1"] if IN_GUEST else []


@pytest.mark.guest
@pytest.mark.one_cpu
def test_a_crowd_of_threads_is_sampled_with_its_children_and_no_other_process(tmp_path):
    with waiting_worker(LARGE_CROWD, *OWN_CPU, "wait", "thread", "work", "child", "more") as worker:
        with waiting_worker("wait", "child", "bursts") as stranger:
            with sampling(tmp_path, "--sampler", "bpf", "-F", RATE, "-p", worker.pid, under=LIMIT) as flame:
                finish(stranger)
                times = finish(worker)
                profile = flame.profile()
    for step in "work", "more":
        assert times[step].fits(profile.weight(step), RATE)
    assert not any("bursts" in stack for stack in profile.stacks) and profile.lost == 0


def test_the_waits_of_a_crowd_are_timed(tmp_path):
    with waiting_worker(CROWD, "wait", "child", "nap") as worker:
        with sampling(tmp_path, "--off-cpu", "-p", worker.pid, under=LIMIT) as flame:
            times = finish(worker)
            profile = flame.profile()
    assert profile.weight("nap") == pytest.approx(1e9 * times["nap"].whole, rel=0.05)
    assert {stack.split(";")[0] for stack in profile.stacks} == {WORKER.name}


@pytest.mark.parametrize("probe", ["syscall::getppid:entry /pid == $target/", "pid$target:libc*:syscall:entry"])
def test_ustack_in_a_crowd(probe):
    with waiting_worker(LARGE_CROWD, "wait", "thread", "calls") as worker:
        with tracing(probe + "{ @[ustack()] = count(); }", "-p", worker.pid, under=LIMIT) as tracer:
            finish(worker)
            output, messages = tracer.communicate()
    assert output.split()[-1] == "1000" and "`caller" in output and "`start_thread" in output
    assert "[truncated]" not in output and messages == ""


def test_the_stacks_of_a_crowd_s_child_are_named_after_its_exit():
    script = "syscall::getppid:entry /progenyof($target)/ { @[ustack()] = count(); }"
    with waiting_worker(CROWD, "wait", "child", "calls", "wait") as worker:
        with tracing(script, "-p", worker.pid, under=LIMIT) as tracer:
            go_on(worker)
            finish(worker)
            output, messages = tracer.communicate()
    assert output.split()[-1] == "1000" and "`caller" in output and "`_start" in output and messages == ""


def test_perf_names_the_remedy_for_a_crowd(tmp_path):
    with waiting_worker(CROWD, "wait") as worker:
        done = run(*LIMIT, DOWSE, "flame", "--sampler", "perf", "-o", tmp_path / "out.svg", "-p", worker.pid, status=1)
    assert "Too many open files" in done.stderr and "`ulimit -n`" in done.stderr


@pytest.mark.parametrize("limit", [16, 24, 44])
def test_some_sampler_gives_whole_stacks_with_few_descriptors(tmp_path, limit):
    done = run(*with_limit(limit), DOWSE, "flame", "-o", tmp_path / "out.folded", "--", WORKER, "work", status=0)
    profile = Profile(tmp_path / "out.folded", done.stderr)
    assert times_in(done.stdout)["work"].fits(profile.weight("work"), 997)
    assert "stacks stop at" not in done.stderr


@pytest.mark.parametrize("arguments", [
    ["-qn", "pid$target::caller:entry { @[probefunc] = count(); } tick-1s {}", "-c", f"{WORKER} calls"],
    ["calls", "caller", "--", WORKER, "calls"],
    ["flame", "--sampler", "bpf", "--off-cpu", "-o", "-", "--", WORKER, "blink"],
], ids=["d", "tool", "flame"])
def test_whatever_runs_out_of_descriptors_names_the_remedy(arguments):
    for limit in range(5, 1024):
        done = run(*with_limit(limit), DOWSE, *arguments)
        if done.returncode == 0:
            break
        assert done.returncode == 1 and "`ulimit -n`" in done.stderr, (limit, done.stderr)
    assert limit > 5 and done.returncode == 0
    assert re.search(r"caller +1\n|1 +\S*`caller\n|;_start;.*;blink;", done.stdout)
