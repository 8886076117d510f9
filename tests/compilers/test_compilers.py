"""The BPF runtime as each compiler builds it: see CMakeLists.txt. A new entry function needs a probe in this file."""
import platform
import re
import subprocess
from pathlib import Path

import pytest

import support
from d import test_d
from providers.scenes import guest_without_kprobes, trace
from session import test_limits as limits
from stacks.profiles import MAIN, WORK_MS, Profile, assert_frames, flame
from support import CAP_SYS_ADMIN, FIXTURES, IN_GUEST, dowse, has_capability, needs_bpf, run

BUILDS = sorted(FIXTURES.glob("compilers/clang-*"))
LIVES = FIXTURES / "lives"
TASKS = FIXTURES / "compilers-tasks"
SUBROUTINES = Path(__file__).with_name("subroutines.d")
HAS_KPROBES = Path("/sys/bus/event_source/devices/kprobe").exists()


@pytest.fixture(params=BUILDS, ids=lambda build: build.name)
def build(request, monkeypatch):
    monkeypatch.setattr(support, "DOWSE", request.param / "dowse")
    return request.param


def run_subroutines(*prefix):
    done = run(*prefix, support.DOWSE, "-qs", SUBROUTINES, status=0)
    lines = [line.split() for line in done.stdout.splitlines() if line]
    names = re.findall(r'print[fa]\("(\w+)', SUBROUTINES.read_text())
    assert {line[0] for line in lines} == set(names) - {"error"}, done.stderr
    assert [line for line in lines if set(line[1:]) != {"1"}] == []


def count_whole_stacks(probes, scene, *chain, also=""):
    """Of those with this chain. The other facts about stacks are there to be loaded."""
    return trace(rf"""{also}
        {probes} /pid == $target/ {{
            @[ustack()] = count();
            @facts[stack(), stackdepth, caller, ustackdepth, ufunc(ucaller), arg0, arg1] = count(); }}
        END {{ printa("stack %@d%k", @); trunc(@facts); }}""", scene).count_below("stack", *chain)


def run_kernel_providers():
    every = "proc:::, sched:::, io:::, tcp:::, syscall:::, vminfo:::, sdt:::signal_generate, cpc:::page_faults-user-1"
    others = f"{every}, profile-1 /pid == $target/ {{ total = self->total = arg0 + arg1; }}"
    assert count_whole_stacks("syscall::write:entry", "calls", "write_many", "scene_calls", "main", also=others) == 1000


def run_user_providers():
    others = "pid$target:a.out:count_down:, pid$target:a.out:square:return { total = arg0 + arg1 + arg9; }"
    done = dowse("-qn", others + """pid$target:a.out:takes_text:entry { printf("%s", copyinstr(arg0)); ustack(); }""",
                 "-c", FIXTURES / "user-calls")
    assert re.match(r"cold\s+\S+`takes_text\s+\S+`main\S+\s.*`_start\S+\s*$", done.stdout, re.DOTALL), done.stdout
    done = dowse("-qn", """pid$target:a.out:forward_by_pointer:result {
        printf("%d ", arg1); @[ustack()] = max(pausetime); }""", "-c", FIXTURES / "user-calls")
    assert done.stdout.split()[:3] == ["0", "1", "4"], done.stdout
    done = dowse("-Zqn", 'forms$target:::memory { printf("%d %d", arg0, arg3); }', "-c", FIXTURES / "user-notes")
    assert done.stdout.split() == ["10", "30"]


def run_async_provider():
    script = """async$target::: { @[probename, args[1]] = count(); @chains = max(arg5); }
        END { printa("%s %s %@d\\n", @); trunc(@chains); }"""
    counts = {"spawn": 1, "poll-start": 100, "poll-done": 100, "wake": 99, "complete": 1, "drop-start": 1,
              "drop-done": 1}
    lines = dowse("-qn", script, "-c", TASKS).stdout.splitlines()
    assert set(filter(None, lines)) == {f"{probe} demo::Job {count}" for probe, count in counts.items()}
    with subprocess.Popen([TASKS, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        dowse("-qn", "async$target:::wake {} BEGIN { exit(0); }", "-p", waiter.pid)


def run_sweep():
    """The program that frees the arrays of dead threads is loaded only when there are some."""
    dowse("-x", "dynvarsize=1m", "-qn", "syscall::getppid:entry /pid == $target/ { self->a[arg1] = 1; }",
          "-c", f"{FIXTURES / 'session-variables'} 500 1 1 100000")


def run_samplers(folder):
    assert_frames(flame(folder, "bpf", LIVES, "work", WORK_MS), MAIN, "shape_child hot")
    with subprocess.Popen([LIVES, "await", "0"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sleeper:
        sleeper.stdout.readline()
        output = folder / "waits.folded"
        done = dowse("flame", "--off-cpu", "--wakers", "-p", sleeper.pid, "-d", "2s" if IN_GUEST else "200ms",
                     "-o", output)
        sleeper.communicate(b"\n")
    assert_frames(Profile(output, done), MAIN, "await_line read|__read")


def run_kprobes():
    """On x86-64 a few functions get fentry, and many get kprobes."""
    for crowd in {"x86_64": ["", "fbt::ext4_[bc]*:entry /0/ {}"], "aarch64": [""]}[platform.machine()]:
        assert count_whole_stacks("fbt::vfs_write:", "calls", "write_many", "scene_calls", "main", also=crowd) == 2000
    with guest_without_kprobes():
        assert trace("sched:::on-cpu /pid == $target/ { @ = count(); }", "naps").stdout.split() != []


def run_copyout():
    dowse("-wqn", 'BEGIN /pid == 0/ { copyoutstr("", 0, 1); } BEGIN { exit(0); }')


def beyond_this_kernel():
    """What this kernel has no use for, and what only a guest is sure to allow."""
    has_tracepoint = b"btf_trace_sched_exit_tp" in Path("/sys/kernel/btf/vmlinux").read_bytes()
    if IN_GUEST:
        return {"switch_in_tracepoint"} | ({"fbt_fentry", "fbt_fexit"} if platform.machine() == "aarch64" else set())
    used = "tracepoint" if has_tracepoint else "kprobe" if HAS_KPROBES else "early"
    return ({"fbt_fentry", "fbt_fexit", "fbt_kprobe", "fbt_kretprobe", "d_copyout", "d_copyoutstr", "copy_chunk"} |
            {f"switch_in_{way}" for way in ("tracepoint", "kprobe", "early") if way != used})


@pytest.mark.guest
@pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to read a program's BTF")
def test_every_function_loads(build, tmp_path, monkeypatch):
    loaded = tmp_path / "loaded"
    monkeypatch.setenv("DOWSE_LOADED", str(loaded))
    monkeypatch.setenv("DOWSE_VERIFIER_LOG", "1")
    run_subroutines("unshare", "--pid", "--fork", "--mount-proc")
    run_kernel_providers()
    run_user_providers()
    run_async_provider()
    run_sweep()
    run_samplers(tmp_path)
    if IN_GUEST:
        run_kprobes()
        run_copyout()
    defined = set(re.findall(r"^(\w+) *\|.*\| *FUNC\|", (build / "functions").read_text(), re.MULTILINE))
    assert defined - set(loaded.read_text().split()) == beyond_this_kernel()


@needs_bpf
@pytest.mark.guest
def test_the_deepest_calls_fit_the_stack(build, tmp_path):
    """Each compiler sizes frames in its own way, and the io provider's entry functions have the largest."""
    limits.test_built_ins_load_where_calls_nest_deepest(tmp_path, "io:::", [], limits.SUBROUTINES + limits.USER_STACKS)


@needs_bpf
@pytest.mark.guest
def test_the_deepest_calls_fit_beside_the_table_of_tasks(build, tmp_path):
    probes = "async$target:::, pid$target::main:entry"
    limits.test_built_ins_load_where_calls_nest_deepest(tmp_path, probes, limits.STACKS,
                                                        limits.SUBROUTINES + limits.USER_STACKS, TASKS)


@pytest.mark.guest_only
def test_the_oldest_compiler_and_a_recent_one_are_tried():
    assert {"clang-14", "clang-19"} <= {build.name for build in BUILDS}


@needs_bpf
@pytest.mark.parametrize("case", [case for case in test_d.CASES if re.match("subroutines|runtime|actions", case.name)],
                         ids=lambda case: case.name)
def test_d_gives_the_same(build, case, tmp_path):
    test_d.test_case(case, tmp_path)
