"""CPUs that are possible but not there, and CPUs that come and go."""
import os
import re
import signal
import time
from contextlib import contextmanager
from mmap import PAGESIZE

import pytest
from robust.staging import entries, read, status, wait_until
from support import CAP_SYS_ADMIN, DOWSE, TIMEOUT_S, has_capability, needs_bpf, run
from working import (CPUS, WORKER, finish, go_on, missed_firings, sampling, setting, started, times_in, tracing,
                     waiting_worker)

pytestmark = needs_bpf
needs_mounts = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, for a namespace")
COUNT_CALLS = "syscall::getppid:entry /progenyof($target)/ { @ = count(); }"
COUNT_STACKS = "syscall::getppid:entry /progenyof($target)/ { @[ustack()] = count(); }"
FIRST_CPU, SECOND_CPU = CPUS / "cpu0/online", CPUS / "cpu1/online"


def claiming(folder, **lists):
    """Goes before a command, which then reads these lists of CPUs in place of the kernel's."""
    for name, text in lists.items():
        (folder / name).write_text(text + "\n")
    mounts = "".join(f"mount --bind {folder / name} {CPUS / name} && " for name in lists)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


def bpf_memory(pid):
    """In bytes, as the kernel gives it for each map. A ring's size is its number of entries."""
    ring = 27
    total = 0
    for path in entries(f"/proc/{pid}/fdinfo"):
        fields = {name: int(value) for name, value in re.findall(r"^(\w+):\s+(\d+)$", read(path), re.MULTILINE)}
        if "map_type" in fields:
            total += fields["max_entries" if fields["map_type"] == ring else "memlock"]
    return total


@needs_mounts
@pytest.mark.parametrize("script", [COUNT_CALLS, COUNT_STACKS], ids=["count", "stacks"])
def test_possible_cpus_take_no_memory(tmp_path, script):
    sizes = []
    for under in [], claiming(tmp_path, possible="0-4095"):
        with waiting_worker("wait", "calls") as worker, tracing(script, "-p", worker.pid, under=under) as tracer:
            sizes.append(bpf_memory(tracer.pid))
            finish(worker)
            assert tracer.communicate()[0].split()[-1] == "1000"
    assert 0 < sizes[1] < sizes[0] + (1 << 20)


@needs_mounts
def test_sparse_cpus_take_no_more_memory_than_dense_ones_and_unlisted_ones_count(tmp_path):
    """The worker runs on every real CPU at once, so those that are not listed share scratch frames with the rest."""
    cpus = sorted(os.sched_getaffinity(0))[:4]
    script = """syscall::getppid:entry /progenyof($target) && execname != "sh"/ {
        this->cpu = lltostr(cpu); @[this->cpu] = count(); }"""
    jobs = "".join(f"{WORKER} cpu={cpu} {'calls ' * 50} >/dev/null & " for cpu in cpus) + "wait"
    sizes = []
    for online in "0-1", "0,200":
        under = claiming(tmp_path, possible="0-255", online=online)
        with waiting_worker("wait") as worker, tracing(script, "-p", worker.pid, under=under) as tracer:
            sizes.append(bpf_memory(tracer.pid))
    assert sizes[0] == sizes[1]
    (tmp_path / "jobs").write_text(jobs)
    done = run(*under, DOWSE, "-qn", script, "-c", f"sh {tmp_path / 'jobs'}", status=0)
    counts = dict(map(int, line.split()) for line in done.stdout.splitlines() if line)
    assert counts == {cpu: 50000 for cpu in cpus} and done.stderr == ""


@pytest.mark.guest_only
def test_a_count_takes_little_of_the_machine_s_memory():
    """One guest has 240 possible CPUs."""
    def free_bytes():
        """MemFree lacks the free pages on each CPU's own list, which come and go by tens of megabytes."""
        return sum(map(int, re.findall(r"(?:pages free|count:) +(\d+)", read("/proc/zoneinfo")))) * PAGESIZE

    with waiting_worker("wait", "calls") as worker:
        before = free_bytes()
        with tracing(COUNT_STACKS, "-p", worker.pid) as tracer:
            taken = before - free_bytes()
            finish(worker)
            assert tracer.communicate()[0].split()[-1] == "1000"
    assert taken < 64 << 20


@contextmanager
def second_cpu(is_online):
    """Taking a CPU away also takes it out of the affinity of this process, on some kernels for good."""
    cpus = os.sched_getaffinity(0)
    try:
        with setting(SECOND_CPU, int(is_online)):
            yield
    finally:
        os.sched_setaffinity(0, cpus)


def bring_second_cpu(was_online):
    if was_online:
        SECOND_CPU.write_text("0")
    SECOND_CPU.write_text("1")


# The worker forks before the CPU comes, so the events that its child has inherited are on the first CPU alone.
ON_A_NEW_CPU = "wait", "fork", "wait", "cpu=1", "nap", "work", "child", "more"
# A CPU's clock is off by up to one firing for each turn that the worker gets, so dowse keeps to the other CPU.
leaves_the_second_cpu_to_the_worker = pytest.mark.one_cpu


def work_on_a_new_cpu(worker, tracer, was_online):
    go_on(worker)
    assert worker.stdout.readline() == "ready\n"
    bring_second_cpu(was_online)
    wait_until(lambda: all(status(task.name, "State") == "S" for task in entries(f"/proc/{tracer.pid}/task")),
               "dowse has dealt with the announcement")
    return finish(worker)


@pytest.mark.guest_only
@leaves_the_second_cpu_to_the_worker
@pytest.mark.parametrize("sampler, scope, was_online", [
    ("bpf", [], False), ("perf", [], False), ("bpf", ["--all"], True), ("perf", ["--all"], False)],
    ids=["bpf", "perf", "bpf-all-again", "perf-all"])
def test_a_new_cpu_is_sampled(tmp_path, sampler, scope, was_online):
    with second_cpu(was_online), waiting_worker(*ON_A_NEW_CPU) as worker:
        with sampling(tmp_path, "--sampler", sampler, "-F", 97, *scope, "-p", worker.pid) as flame:
            times = work_on_a_new_cpu(worker, flame.process, was_online)
            profile = flame.profile()
    for step in "work", "more":
        assert times[step].fits(profile.weight(step), 97), profile.messages


@pytest.mark.guest_only
@leaves_the_second_cpu_to_the_worker
@pytest.mark.parametrize("was_online", [False, True], ids=["new", "again"])
def test_probes_fire_on_a_new_cpu(was_online):
    script = """
        profile-97 /progenyof($target) && cpu == 1/ { @timer = count(); }
        cpc:::cpu_clock-all-10309278 /progenyof($target) && cpu == 1/ { @counter = count(); }
        vminfo:::as_fault /progenyof($target) && cpu == 1/ { @faults = count(); }
        syscall::getppid:entry /progenyof($target) && cpu == 1/ { @calls[ustack()] = count(); }
        END { printa("%@d ", @timer); printa("%@d ", @counter); printa("%@d ", @faults); printa("%k %@d", @calls); }"""
    with second_cpu(was_online), waiting_worker(*ON_A_NEW_CPU[:-1], "calls") as worker:
        with tracing(script, "-p", worker.pid) as tracer:
            times = work_on_a_new_cpu(worker, tracer, was_online)
            output, messages = tracer.communicate()
    timer, counter, faults, *stack, calls = output.split()
    assert min(int(timer), int(counter)) >= 0.95 * 97 * times["work"].steady and int(faults) > 0
    assert calls == "1000" and "`caller" in stack[1] and "`_start" in stack[-1] and "drop" not in messages


@pytest.mark.guest_only
def test_a_timer_misses_no_firings_on_an_absent_cpu():
    script = "profile-97 { fired++; } tick-100ms /++ticks == 20/ { exit(0); }"
    with second_cpu(True), tracing(script) as tracer:
        SECOND_CPU.write_text("0")
        assert tracer.wait(TIMEOUT_S) == 0 and missed_firings(tracer.stderr.read()) < 97


@pytest.mark.guest_only
@pytest.mark.skipif(not FIRST_CPU.exists(), reason="needs a kernel that can take CPU 0 offline")
def test_a_tick_moves_when_its_cpu_goes():
    with second_cpu(True), tracing("tick-10ms /cpu == 1/ { exit(0); }") as tracer:
        assert tracer.poll() is None
        with setting(FIRST_CPU, 0):
            assert tracer.wait(TIMEOUT_S) == 0


@pytest.mark.guest_only
@leaves_the_second_cpu_to_the_worker
def test_a_cpu_that_comes_unannounced_is_found():
    """The network namespace of a rootless container hears nothing from the kernel."""
    with started("unshare", "-U", "-n", WORKER, "wait") as container, second_cpu(True):
        assert container.stdout.readline() == "ready\n"
        script = "profile-97 /pid == $target && cpu == 1/ { @ = count(); }"
        with waiting_worker("wait", "cpu=1", "nap", "nap", "nap", "work") as worker:
            with tracing(script, "-p", worker.pid, under=["nsenter", f"-n/proc/{container.pid}/ns/net"]) as tracer:
                bring_second_cpu(was_online=True)
                times = finish(worker)
                output, messages = tracer.communicate()
    assert int(output) >= 0.95 * 97 * times["work"].steady and missed_firings(messages) > 0


@pytest.mark.guest_only
def test_the_time_before_a_new_cpu_is_noticed_counts_as_lost(tmp_path):
    """dowse is stopped while the CPU comes, and all through the work on it."""
    with second_cpu(False), waiting_worker("wait", "cpu=1", "more", "work", "wait", "nap", "work") as worker:
        with sampling(tmp_path, "--sampler", "bpf", "-F", 97, "-p", worker.pid) as flame:
            flame.process.send_signal(signal.SIGSTOP)
            stopped_at = time.monotonic()
            bring_second_cpu(False)
            go_on(worker)
            unseen = sum(times_in(worker.stdout.readline())[step].steady for step in ("more", "work"))
            flame.process.send_signal(signal.SIGCONT)
            finish(worker)
            longest = time.monotonic() - stopped_at
            profile = flame.profile()
    assert profile.weight("more") == 0 and profile.weight("work") > 0
    assert 97 * (unseen - 0.25) <= profile.lost <= 97 * longest
