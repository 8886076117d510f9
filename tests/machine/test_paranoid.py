"""Debian's kernel at perf_event_paranoid 3 gives no perf events to a process that has only CAP_BPF and CAP_PERFMON."""
import json

import pytest
from support import DOWSE, FIXTURES, run
from working import WORKER, Profile, setting

pytestmark = pytest.mark.guest_only
PARANOID = "/proc/sys/kernel/perf_event_paranoid"
CAPABLE = [FIXTURES / "machine-capable", DOWSE]
REMEDY = "sysctl kernel.perf_event_paranoid=2"
SCRIPTS = ["profile-97 {}", "cpc:::cpu_clock-all-10000000 {}", "syscall::getppid:entry /pid == $pid/ { ustack(); }"]


@pytest.fixture
def level_3():
    with setting(PARANOID, 3):
        yield


def findings(*command):
    return {finding["check"]: finding for finding in json.loads(run(*command, "doctor", "--json").stdout)["findings"]}


@pytest.mark.one_cpu
def test_flame_takes_the_next_sampler(level_3, tmp_path):
    done = run(*CAPABLE, "flame", "-o", tmp_path / "out.folded", "--", WORKER, "work", status=0)
    assert "sampling with ptrace" in done.stderr and Profile(tmp_path / "out.folded", done.stderr).weight("work") > 0
    for sampler in "bpf", "perf":
        done = run(*CAPABLE, "flame", "--sampler", sampler, "-o", "-", "--", WORKER, status=1)
        assert "only to CAP_SYS_ADMIN" in done.stderr and REMEDY in done.stderr


def test_doctor_gives_the_true_cause(level_3):
    found = findings(*CAPABLE)
    paranoid = found["perf_event_paranoid"]
    assert paranoid["status"] == "problem" and "exempt" not in paranoid["seen"]
    assert "only to CAP_SYS_ADMIN" in paranoid["why"] and REMEDY in paranoid["fix"]
    assert "will use it" in found["sampler.ptrace"]["seen"] and found["provider.syscall"]["status"] == "ok"
    for check in "kernel.timer", "provider.profile":
        assert REMEDY in found[check]["fix"]


@pytest.mark.parametrize("script", SCRIPTS, ids=["profile", "cpc", "ustack"])
def test_d_names_a_remedy_that_works(level_3, script):
    command = [*CAPABLE, "-qn", script + " BEGIN { exit(0); }"]
    messages = run(*command, status=1).stderr
    assert "only to CAP_SYS_ADMIN" in messages and REMEDY in messages
    with setting(PARANOID, 2):
        run(*command, status=0)


def test_a_kernel_that_takes_3_for_2_is_not_refused(tmp_path):
    """As mainline does. Debian's stands in for it, with a file that shows 3 mounted over the sysctl."""
    (tmp_path / "level").write_text("3\n")
    mainline = ["unshare", "--mount", "sh", "-c", f'mount --bind {tmp_path}/level {PARANOID} && exec "$@"', "sh"]
    with setting(PARANOID, 2):
        done = run(*mainline, *CAPABLE, "flame", "-o", tmp_path / "out.folded", "--", WORKER, "work", status=0)
    assert "sampling with BPF" in done.stderr
