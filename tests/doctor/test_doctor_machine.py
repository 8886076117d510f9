"""`dowse doctor` on this machine, with each obstacle really put in its way. dowse's refusals must use its words."""
import contextlib
import platform
from pathlib import Path

import pytest

from examining import Report, as_nobody, doctor, needs_root
from support import DOWSE, FIXTURES, GUEST_LINUX, IN_GUEST, dowse, needs_bpf, run

pytestmark = needs_bpf
TRACE = [DOWSE, "-qn", "BEGIN { trace(execname); exit(0); }"]
BUSY = ["sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done"]


def assert_refused_alike(finding, done):
    assert finding["status"] == "problem" and done.returncode == 1
    assert finding["seen"] in done.stderr and finding["fix"] in done.stderr


def chosen_sampler(report):
    return [finding["check"] for finding in report.json["findings"] if "will use it" in finding["seen"]]


@contextlib.contextmanager
def sysctl(name, value):
    path = Path("/proc/sys", name.replace(".", "/"))
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


@pytest.mark.guest
def test_what_is_said_to_work_works():
    report = doctor()
    assert report.status == 0
    assert chosen_sampler(report) == ["sampler.bpf"]
    for name in "dtrace", "profile", "syscall", "proc", "sched", "sdt", "cpc", "pid":
        assert report[f"provider.{name}"]["status"] == "ok"

    fbt = run(DOWSE, "-qn", "fbt::vfs_read:entry /pid == $pid/ {} BEGIN { exit(0); }")
    finding = report["provider.fbt"]
    assert (finding["status"] == "ok") == (fbt.returncode == 0)
    assert (fbt.returncode == 0) == ("ok" in (report["kernel.kprobes"]["status"], report["kernel.fentry"]["status"]))
    assert fbt.returncode == 0 or (finding["seen"] in fbt.stderr and "kprobes" in finding["seen"])
    assert fbt.returncode == 0 or "the fix of kernel.fentry" in finding["fix"]
    if "not permitted" in report["kernel.fentry"]["seen"]:
        assert "CONFIG_" not in report["kernel.fentry"]["fix"]
    if IN_GUEST:
        assert report["kernel.kprobes"]["status"] == "ok"
        assert report["kernel.uprobe_multi"]["status"] == ("note" if GUEST_LINUX == "6.1" else "ok")
        assert (report["kernel.fentry"]["status"] == "ok") == (platform.machine() == "x86_64")


@needs_root
@pytest.mark.parametrize("dropped, missing", [
    ("-bpf", "CAP_BPF"), ("-perfmon", "CAP_PERFMON"), ("-bpf,-perfmon", "CAP_BPF and CAP_PERFMON")])
def test_dropped_capabilities(dropped, missing):
    under = ["setpriv", f"--bounding-set=-sys_admin,{dropped}"]
    report = doctor(under=under)
    assert report["capabilities"]["seen"].endswith(f"lacks {missing}")
    assert_refused_alike(report["capabilities"], run(*under, *TRACE))
    assert report["sampler.bpf"]["status"] == "note" and len(chosen_sampler(report)) == 1


@needs_root
def test_an_ordinary_user_gets_the_text_of_cause_and_fix():
    lines = as_nobody("doctor", status=1).stdout.splitlines()
    assert lines[1].split() == "problem capabilities: this process lacks CAP_BPF and CAP_PERFMON".split()
    assert lines[2].split()[0] == "why:" and lines[3].split()[:5] == "fix: run it with sudo,".split()


@pytest.mark.parametrize("action", ["refuse", "kill"])
@pytest.mark.parametrize("calls, named, sampler", [
    ("bpf", "bpf()", ["sampler.perf"]),
    ("bpf,perf", "bpf() and perf_event_open()", ["sampler.ptrace"]),
    ("bpf,perf,ptrace", "bpf(), perf_event_open() and ptrace()", [])])
def test_seccomp(action, calls, named, sampler):
    # LeakSanitizer, in a build that has it, cannot do without ptrace.
    under = ["env", "LSAN_OPTIONS=detect_leaks=0", FIXTURES / "doctor-confine", action, calls]
    report = doctor(under=under)
    assert report["seccomp"]["seen"] == f"a seccomp filter refuses {named}"
    assert chosen_sampler(report) == sampler
    refusal = run(*under, *TRACE, status=1).stderr
    assert "a seccomp filter refuses bpf()" in refusal and report["seccomp"]["fix"] in refusal


def test_a_harmless_filter_is_no_problem():
    report = doctor(under=[FIXTURES / "doctor-confine", "kill", "nothing"])
    assert report.status == 0 and "is in force, and allows" in report["seccomp"]["seen"]


def test_flame_uses_the_sampler_that_was_promised(tmp_path):
    under = [FIXTURES / "doctor-confine", "kill", "bpf"]
    done = run(*under, DOWSE, "flame", "-o", tmp_path / "out.folded", "--", *BUSY, status=0)
    assert "sampling with perf events" in done.stderr


@needs_root
def test_user_namespace():
    under = ["unshare", "--user", "--map-root-user"]
    assert_refused_alike(doctor(under=under)["container"], run(*under, *TRACE))


@needs_root
def test_pid_namespace():
    report = doctor(under=["unshare", "--pid", "--fork", "--mount-proc"])
    assert report.status == 0 and "pid namespace" in report["container"]["seen"]
    assert "--pid=host" in report["container"]["fix"]


@needs_root
def test_proc_of_another_pid_namespace():
    """Both namespaces are the test's own."""
    report = doctor(under=["unshare", "--pid", "--fork", "--mount-proc", "unshare", "--pid", "--fork"])
    assert report["container"]["status"] == "problem" and "--mount-proc" in report["container"]["fix"]


@needs_root
def test_no_btf():
    under = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    report = doctor(under=under)
    assert report["btf"]["status"] == "problem" and "CONFIG_DEBUG_INFO_BTF" in report["btf"]["fix"]
    assert "/sys/kernel/btf/vmlinux: No such file" in run(*under, *TRACE, status=1).stderr
    assert chosen_sampler(report) == ["sampler.perf"]


@pytest.mark.parametrize("arguments", [
    ["--nonsense"], ["-p", "x"], ["-p", "1", "ls"], ["--chain", "--explain"], ["--explain", "ls"], ["--explain"],
    ["--host", "macos-arm64"], ["--host", "amiga", "ls"], ["--chain", "arch", "-x86_64", "ls"],
    ["--host", "macos-arm64", "--chain", "arch", "-x86_64"], ["--host", "macos-arm64", "--chain", "arch", "-ppc", "x"]])
def test_usage(arguments):
    done = dowse("doctor", *arguments, status=2)
    assert done.stderr.startswith("dowse: ") and not done.stdout


@pytest.mark.guest_only
def test_perf_event_paranoid():
    with sysctl("kernel.perf_event_paranoid", 3):
        report = Report(as_nobody("doctor", "--json"))
        assert_refused_alike(report["perf_event_paranoid"],
                             as_nobody("flame", "--sampler", "perf", "-o", "-", "--", "true", cwd="/tmp"))
        assert chosen_sampler(report) == ["sampler.ptrace"]
    with sysctl("kernel.perf_event_paranoid", 2):
        report = Report(as_nobody("doctor", "--json"))
        assert report["perf_event_paranoid"]["status"] == "note" and chosen_sampler(report) == ["sampler.perf"]


@pytest.mark.guest_only
def test_ptrace_scope():
    with sysctl("kernel.yama.ptrace_scope", 1):
        assert Report(as_nobody("doctor", "--json"))["ptrace"]["status"] == "note"
    with sysctl("kernel.yama.ptrace_scope", 2):
        assert_refused_alike(Report(as_nobody("doctor", "--json"))["ptrace"],
                             as_nobody("flame", "--sampler", "ptrace", "-o", "-", "--", "true", cwd="/tmp"))


@pytest.mark.guest_only
@pytest.mark.last
def test_lockdown():
    folder = Path("/sys/kernel/security")
    run("mount", "-t", "securityfs", "none", folder, status=0)
    (folder / "lockdown").write_text("integrity")
    report = doctor()
    assert report.status == 0 and "integrity" in report["lockdown"]["seen"]

    (folder / "lockdown").write_text("confidentiality")
    report = doctor()
    assert_refused_alike(report["lockdown"], run(*TRACE))
    assert report["sampler.bpf"]["status"] == "note" and len(chosen_sampler(report)) == 1
    run("umount", folder, status=0)
    assert doctor()["lockdown"] == report["lockdown"]
