"""With BPF, each function has its share of the CPU time, however short the thread that runs it."""
import os
from contextlib import ExitStack

import pytest
from bpf_events import SCENES, WORK, ready, record, report_in
from machine.working import go_on, sampling, started
from support import needs_bpf

pytestmark = needs_bpf
# At this rate chance moves a share by less than a point, and a total by less than 1%.
RATE = 9973


@pytest.fixture(params=[0, 2], ids=["idle", "busy"])
def rivals(request):
    """Keeps the test on two CPUs, of which so many have a rival that never sleeps."""
    before = os.sched_getaffinity(0)
    cpus = sorted(before)[:2]
    with ExitStack() as stack:
        for cpu in cpus[:request.param]:
            os.sched_setaffinity(stack.enter_context(started("sh", "-c", "while :; do :; done")).pid, {cpu})
        os.sched_setaffinity(0, cpus)
        yield
        os.sched_setaffinity(0, before)


@pytest.mark.parametrize("shape", ["short", "spawner", "storm", "prefork"])
def test_the_split_is_that_of_the_threads_own_clocks(tmp_path, rivals, shape):
    recording = record(tmp_path, "-F", RATE, WORK, shape, 400)
    truth, profile = report_in(recording.stdout), recording.profile
    assert profile.with_unsampled / RATE == pytest.approx(truth["total"] / 1e9, rel=0.05)
    for function in "steady", "brief", "in_child":
        # Threads have these names too.
        weight = sum(weight for stack, weight in profile.stacks.items() if function in stack.split(";")[1:])
        assert weight / profile.total == pytest.approx(truth[function] / truth["total"], abs=0.05)


def test_time_that_is_charged_to_dowse_is_not_the_target_s(tmp_path):
    """On one CPU each new mapping wakes dowse in the target's place, and the kernel starts dowse's clock at once."""
    recording = record(tmp_path, "-F", RATE, WORK, "shell", 1000,
                       preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}))
    truth = report_in(recording.stdout)
    assert recording.profile.with_unsampled / RATE == pytest.approx(truth["total"] / 1e9, rel=0.05)


def test_time_that_switches_hide_from_the_clocks_is_in_the_total(tmp_path):
    """The target shares a CPU with the test, and does little but wake and sleep."""
    before = os.sched_getaffinity(0)
    with ready(SCENES, "echo") as target, sampling(tmp_path, "--sampler", "bpf", "-F", RATE, "-p", target.pid) as flame:
        go_on(target)
        try:
            for pid in 0, target.pid:
                os.sched_setaffinity(pid, {min(before)})
            for _ in range(150000):
                os.write(target.stdin.fileno(), b".")
                os.read(target.stdout.fileno(), 1)
        finally:
            os.sched_setaffinity(0, before)
        cpu_ns = int(target.communicate()[0])
        assert flame.profile().with_unsampled / RATE == pytest.approx(cpu_ns / 1e9, rel=0.05)


def test_samples_in_exec_and_exit_are_not_cut(tmp_path):
    stacks = record(tmp_path, "-F", RATE, WORK, "shell", 300).profile.stacks
    for function in "do_exit_[k]", "load_elf_binary_[k]":
        inside = [stack for stack in stacks if function in stack.split(";")]
        assert inside and [stack for stack in inside if "[truncated]" in stack] == []
