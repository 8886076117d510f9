"""Stacks whose way back is hidden: in a register, by another tracer, or on another of Go's stacks."""
import os
import platform
import re
import subprocess
import time
from pathlib import Path

import pytest

from profiles import PERF, TRUNCATED, WORK_MS, Profile, aggregated_stacks, each_sampler, flame, functions
from support import BUILD, CAP_SYS_ADMIN, FIXTURES, ROOT, dowse, has_capability, needs_bpf, run

HERE = Path(__file__).parent
KEPT = ["r12", "r13", "r14", "r15"] if platform.machine() == "x86_64" else [f"x{number}" for number in range(20, 29)]
LINKS = ("link_first", *(f"link_{name}" for name in KEPT), "link_last", "realigned", "caller", "syscall")
AT_GETPPID = "syscall::getppid:entry /pid == $target/"
needs_uprobes = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to open a uprobe")


def below_main(stack):
    assert stack[0] == "_start", stack
    return stack[stack.index("main") + 1:]


def only_stack(clauses, *command):
    """The one stack that the command has at getppid(), how often it had it, and what else the clauses printed."""
    script = f'{AT_GETPPID} {{ @[ustack()] = count(); }} {clauses} END {{ printf("=\\n"); printa(@); }}'
    printed, _, stacks = dowse("-qn", script, "-c", " ".join(map(str, command))).stdout.partition("=\n")
    [(stack, count)] = aggregated_stacks(stacks)
    return functions(stack), count, printed


# This counts only the frames that were walked in the kernel. The first walk may have rules to deduce.
LAST_DEPTH = f'{AT_GETPPID} {{ depth = ustackdepth; }} END {{ printf("%d", depth); }}'


@needs_bpf
@pytest.mark.guest
def test_a_cfa_in_any_kept_register_is_walked_in_the_kernel():
    stack, count, depth = only_stack(LAST_DEPTH, FIXTURES / "kept", 2000)
    assert (below_main(stack), count, int(depth)) == (LINKS, 2000, len(stack))


@needs_bpf
@needs_uprobes
@pytest.mark.guest
@pytest.mark.parametrize("late", [False, True], ids=["in the kernel", "late"])
def test_ustack_sees_through_uretprobes(late):
    stack, _, depth = only_stack(LAST_DEPTH, FIXTURES / "hijacked", 50, *["late"] * late)
    assert below_main(stack) == ("register_cfa",) * late + ("work", "nested", "nested", "nested", "hot", "syscall")
    assert (int(depth) < len(stack)) == late


@needs_bpf
@needs_uprobes
def test_ucaller_sees_through_a_uretprobe():
    # By its last instruction the function's return address has been replaced.
    script = 'pid$target::brief:return { @[ufunc(ucaller)] = count(); } END { printa("%A\\n", @); }'
    assert dowse("-qn", script, "-c", f"{FIXTURES / 'hijacked'} 20").stdout.split() == ["hijacked`nested"]


@needs_bpf
@needs_uprobes
@pytest.mark.guest
def test_samples_in_and_below_probed_functions_are_whole_with_bpf(tmp_path):
    profile = flame(tmp_path, "bpf", FIXTURES / "hijacked", 2 * WORK_MS)
    ours = {"nested", "hot", "brief"}
    # For a moment as a probe begins or ends, the kernel keeps the real address nowhere that can be found.
    seen = {below_main(stack) for stack in profile.stacks
            if "hot" in stack or (ours.intersection(stack) and stack[0] != TRUNCATED)}
    assert {stack[:5] for stack in seen if "hot" in stack or "brief" in stack} == \
        {("work", "nested", "nested", "nested", leaf) for leaf in ("hot", "brief")}
    # Most of the rest is spent in the trampoline.
    assert profile.share(lambda stack: stack[0] == TRUNCATED) < profile.share(lambda stack: stack[-1] == "nested")


@needs_bpf
@needs_uprobes
def test_a_thread_that_was_already_waiting_below_uretprobes(tmp_path):
    with subprocess.Popen([FIXTURES / "hijacked", "-1000"]) as process:
        try:
            while process.poll() is None and "State:\tS" not in Path(f"/proc/{process.pid}/status").read_text():
                time.sleep(0.01)
            result = dowse("flame", "--off-cpu", "-d", "0.1s", "-o", tmp_path / "out.folded", "-p", process.pid)
        finally:
            process.kill()
    assert {below_main(stack)[:5] for stack in Profile(tmp_path / "out.folded", result).stacks} == \
        {("work", "nested", "nested", "nested", "hot")}


@needs_uprobes
@pytest.mark.parametrize("sampler", [PERF, "ptrace"])
def test_other_samplers_mark_a_uretprobe(tmp_path, sampler):
    profile = flame(tmp_path, sampler, FIXTURES / "hijacked", WORK_MS)
    assert {stack for stack in profile.stacks if stack[-1] == "hot"} == {(TRUNCATED, "nested", "hot")}
    assert "uretprobe hid an address" in profile.result.stderr


@pytest.fixture(scope="module", params=["old", "new"])
def switcher(request, tmp_path_factory):
    go = "go" if request.param == "old" else run(ROOT / "scripts/new-go", status=0, timeout=1200).stdout.strip()
    program = tmp_path_factory.mktemp("go") / "switcher"
    settings = {"GOCACHE": str(BUILD / "go-cache"), "GOPROXY": "off", "GOFLAGS": "", "GOTOOLCHAIN": "local",
                "CGO_ENABLED": "1", "CC": "cc"}
    run(go, "build", "-o", program, HERE / "switcher.go", HERE / "switcher_c.go", env=os.environ | settings, status=0,
        timeout=600)
    return program, int(re.search(r"go1\.(\d+)", run(go, "version", status=0).stdout)[1])


@each_sampler
def test_work_on_gos_system_stack_reaches_main_or_is_marked(tmp_path, sampler, switcher):
    program, version = switcher
    profile = flame(tmp_path, sampler, program)
    switches = "runtime.asmcgocall", "runtime.systemstack", "runtime.morestack"
    assert not profile.share(lambda stack: stack[0].startswith(switches)), profile.describe()

    def paths(holds):
        known = "main.main", "c_calls_back", "main.calledBack", "main.onSystemStack", TRUNCATED
        return {tuple(frame for frame in stack if frame in known) for stack in profile.stacks if holds(stack)}

    in_c = paths(lambda stack: stack[-1] == "c_work")
    in_runtime = paths(lambda stack: "runtime.Stack.func1" in stack and "runtime.traceback1" in stack)
    # perf copies only the stack that the thread is on.
    if sampler == "perf":
        assert {path[0] for path in in_c | in_runtime} == {TRUNCATED}
        return
    # So does BPF, until it has the program's table.
    assert in_c - {(TRUNCATED,)} == {("main.main",), ("main.main", "c_calls_back", "main.calledBack")}
    assert in_runtime == {("main.main", "main.onSystemStack") if version >= 21 else (TRUNCATED,)}
    assert version >= 21 or "on Go's system stack" in profile.result.stderr


@needs_bpf
@pytest.mark.parametrize("keeps", [False, True], ids=["used at once", "kept in a variable"])
def test_late_stacks_keep_their_frames_when_old_ids_are_freed(keeps):
    take = "/pid == $target && !taken++/ { first = ustack(); } END { @[first] = count(); }"
    script = f"{AT_GETPPID} {{ @[ustack()] = count(); }}" + f" syscall::getppid:entry {take}" * keeps
    result = dowse("-x", "aggrate=1ms", "-x", "switchrate=1ms", "-qn", script, "-c", f"{FIXTURES / 'kept'} 300 late")
    [(stack, count)] = aggregated_stacks(result.stdout)
    assert (below_main(functions(stack)), count) == (("register_cfa", *LINKS), 300 + keeps)
