"""Under a low kernel.perf_event_max_sample_rate, what is sampled and what is reported lost add up to the time spent."""
import os
import signal
from pathlib import Path

import pytest
from support import dowse
from working import WORKER, Time, go_on, missed_firings, sampling, setting, times_in, waiting_worker

pytestmark = [pytest.mark.guest_only, pytest.mark.one_cpu]
# An emulated timer can be late by much of a tick. At this rate its next firing is due before its interrupt is over.
FLAME_RATE = 50000
PROBE_RATE = 5000


@pytest.fixture(autouse=True)
def low_limit():
    with setting("/proc/sys/kernel/perf_event_max_sample_rate", 1):
        yield


def cpu_seconds(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


@pytest.mark.parametrize("sampler, step", [("bpf", "work"), ("perf", "work"), ("bpf", "bursts")],
                         ids=["bpf", "perf", "sleeps-while-throttled"])
def test_flame(tmp_path, sampler, step):
    with waiting_worker("wait", step, "wait") as worker:
        # perf's clock and the scheduler's change threads at two points of a switch, and a guest can stall in between.
        if sampler == "perf":
            os.sched_setscheduler(worker.pid, os.SCHED_FIFO, os.sched_param(1))
        arguments = "--sampler", sampler, "-F", FLAME_RATE, "-p", worker.pid
        with sampling(tmp_path, *arguments) as flame:
            before = cpu_seconds(worker)
            go_on(worker)
            steady = times_in(worker.stdout.readline())[step].steady
            flame.process.send_signal(signal.SIGINT)
            profile = flame.profile()
        time = Time(steady, cpu_seconds(worker) - before)
    assert profile.total < FLAME_RATE * time.steady / 2
    assert time.fits(profile.total + profile.lost, FLAME_RATE)


@pytest.mark.parametrize("probe", ["profile-5000", "tick-5000", "cpc:::cpu_clock-all-200000"])
def test_probes(probe):
    script = probe + """{ fired++; }
        BEGIN { start = timestamp; }
        END { printf("%d %d", fired, timestamp - start); }"""
    done = dowse("-x", "cpu=0", "-qn", script, "-c", f"{WORKER} cpu=0 work")
    fired, elapsed_ns = map(int, done.stdout.split()[-2:])
    time = Time(times_in(done.stdout)["work"].steady, elapsed_ns / 1e9)
    assert fired < PROBE_RATE * time.steady / 2
    assert time.fits(fired + missed_firings(done.stderr), PROBE_RATE)


def test_a_hardware_counter():
    """Its missed firings are an estimate. But it is throttled after one or two in each tick, of about twenty."""
    if "cycles" not in dowse("-l", "-P", "cpc").stdout:
        pytest.skip("needs a PMU")
    done = dowse("-x", "cpu=0", "-qn", "cpc:::cycles-all-200000 { fired++; } END { trace(fired); }",
                 "-c", f"{WORKER} cpu=0 work")
    fired = int(done.stdout.split()[-1])
    assert 0 < fired < missed_firings(done.stderr)
