"""Each hard shape of stack has exactly its frames, whichever sampler takes it and whatever built the program."""
import os
import platform
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from profiles import (ASTRAY, MAIN, NO_RULE, PAST_THE_COPY, PERF, THREAD, TRUNCATED, UNREADABLE, WORK_MS, Cut,
                      Profile, aggregated_stacks, assert_frames, assert_none_wrong, assert_whole, each_sampler,
                      each_sampler_and_bpf_in_guests, fits, flame, functions)
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run

SHAPES = {
    "plain": "shape_plain inner hot",
    "prologue": "shape_prologue tiny tiny_leaf",
    "plt": "shape_plt ?",
    "callback": "shape_callback qsort_r|qsort *",
    "vdso": "shape_vdso clock_gettime|__clock_gettime ? *",
    "alloca": "shape_alloca variable realigned|use hot|use",
    "noreturn": "shape_noreturn never_returns hot",
    "rejoin": "shape_rejoin rejoins|use *",
    "signal": "shape_signal interrupted ? handler",
    "altstack": "shape_altstack interrupted ? handler",
    "big": "shape_big big big|use big|use hot|use",
    "deep": "shape_deep " + "recurse " * 3000 + "hot",
    "expression": "shape_expression stored_cfa hot",
    "register": "shape_register register_cfa clobber hot",
    "jit": "shape_jit jitted inner hot",
}
# What is left of the shapes that perf's copy of the stack cannot hold.
LEAVES_IN_PERF_COPY = {"big": "big hot|use", "altstack": "interrupted ? handler"}
# That generated function moves its stack pointer before it sets up its frame pointer.
CUTS = {("aarch64", "jit"): [Cut(NO_RULE, r"main;jitted_\[j\](;[^;]*_\[k\])*$")]}


def assert_cut_below(profile, call, leaves, cause):
    """Stacks are cut at the first of the `leaves`, which are all kept, and nowhere else."""
    assert_none_wrong(profile, MAIN, call)
    assert_whole(profile, Cut(cause, rf"{leaves.split()[0]}(;|$)"))
    assert profile.weight(lambda stack: stack[0] == TRUNCATED and fits(stack[1:], leaves.split(), whole=True)), \
        profile.describe()


def check_shape(folder, sampler, program, shape, root=MAIN):
    rate = {"rate": 199} if shape == "deep" else {}
    profile = flame(folder, sampler, FIXTURES / program, shape, WORK_MS, **rate)
    if shape == "jit":
        Path(profile.result.stdout.strip()).unlink()
    if sampler == "perf" and shape in LEAVES_IN_PERF_COPY:
        assert_cut_below(profile, SHAPES[shape], LEAVES_IN_PERF_COPY[shape], f"{PAST_THE_COPY}|{UNREADABLE}")
    else:
        assert_frames(profile, root, SHAPES[shape], cuts=CUTS.get((platform.machine(), shape), []))
    return profile


@each_sampler_and_bpf_in_guests
@pytest.mark.parametrize("shape", [pytest.param(shape, marks=[pytest.mark.guest] * (shape in ("prologue", "signal")))
                                   for shape in SHAPES if shape != "plt"])
def test_shape(tmp_path, sampler, shape):
    profile = check_shape(tmp_path, sampler, "shapes", shape)
    if shape == "callback":
        assert profile.share(lambda stack: stack[-1] == "compare"), profile.describe()


@pytest.mark.parametrize("sampler", [pytest.param("bpf", marks=[needs_bpf, pytest.mark.guest]), PERF])
def test_samples_while_the_kernel_enters_and_leaves_a_handler(tmp_path, sampler):
    profile = flame(tmp_path, sampler, FIXTURES / "shapes", "signals", 4 * WORK_MS)
    assert_none_wrong(profile, MAIN, "shape_signals kill ? ignore")
    assert_whole(profile)
    assert {stack[4:6] for stack in profile.stacks if stack[0] == "_start" and "ignore" in stack} == \
        {("shape_signals", "kill")}


@each_sampler_and_bpf_in_guests
def test_a_sample_inside_a_plt_stub(tmp_path, sampler):
    profile = flame(tmp_path, sampler, FIXTURES / "stub", WORK_MS, status=signal.SIGPROF)
    assert_frames(profile, MAIN, "shape_stub ? *")
    ((hottest, _),) = profile.stacks.most_common(1)
    assert hottest[-2] == "shape_stub" and "plt" in hottest[-1], profile.describe()


@each_sampler_and_bpf_in_guests
def test_threads(tmp_path, sampler):
    assert_frames(flame(tmp_path, sampler, FIXTURES / "shapes", "thread", 80), THREAD, "shape_thread inner hot")


@each_sampler_and_bpf_in_guests
def test_a_coroutine_starts_at_its_trampoline(tmp_path, sampler):
    profile = flame(tmp_path, sampler, FIXTURES / "shapes", "coroutine", WORK_MS)
    switch = Cut(ASTRAY, r"([^;]+;)?_*(swap|set)context(;|$)")
    assert_frames(profile, "?", "shape_coroutine inner hot", cuts=[switch])


@each_sampler
def test_a_stack_past_the_limit_is_marked_and_counted(tmp_path, sampler):
    options = ["--max-depth", "2000"] if sampler == "perf" else []
    profile = flame(tmp_path, sampler, FIXTURES / "shapes", "bottomless", WORK_MS, rate=199, options=options)
    limit = 2000 if options else 4096
    assert_whole(profile, Cut("deeper than the frame limit", f"(recurse;){{{limit - 1}}}(recurse|hot)(;|$)"))
    assert {stack for stack in profile.stacks if stack[-1] == "hot"} == {(TRUNCATED, *["recurse"] * (limit - 1), "hot")}
    assert f"{profile.weight(lambda stack: stack[0] == TRUNCATED)} stacks were cut" in profile.result.stderr


def await_cpu_time(pid, seconds):
    def used():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    end = used() + seconds
    while used() < end:
        time.sleep(0.02)


@needs_bpf
def test_samples_that_find_no_room_are_counted(tmp_path):
    """A second of these stacks is three times what the ring holds."""
    output = tmp_path / "out.folded"
    command = [DOWSE, "flame", "-v", "--sampler", "bpf", "-o", output, FIXTURES / "shapes", "deep", "60000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            for name in "shapes", "libc.so.6":
                while not re.search(f"unwind rows of .*/{name}", said):
                    said += next(process.stderr)
            program = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
            process.send_signal(signal.SIGSTOP)
            await_cpu_time(program, 1)
        finally:
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGTERM)
        result = subprocess.CompletedProcess(command, 0, "", process.communicate(timeout=TIMEOUT_S)[1])
    assert re.search(r"; [1-9][\d,]* lost", result.stderr), result.stderr
    # The vDSO's table is loaded only when a sample first lands in it, which may be while dowse is stopped.
    late = Cut("events came from new code", r"(?!.*\b(recurse|hot)\b)")
    assert_frames(Profile(output, result), MAIN, SHAPES["deep"], cuts=[late])


@needs_bpf
@pytest.mark.parametrize("kind", ["pie", "no-pie", "static"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_every_linker(tmp_path, linker, kind):
    check_shape(tmp_path, "bpf", f"shapes-{linker}-{kind}", "plt")


@each_sampler_and_bpf_in_guests
@pytest.mark.parametrize("program", ["shapes-static", "shapes-debug-frame"])
def test_other_builds(tmp_path, sampler, program):
    check_shape(tmp_path, sampler, program, "alloca")


@needs_bpf
@pytest.mark.guest
@pytest.mark.parametrize("shape", ["prologue", "big", "noreturn", "signal"])
def test_code_without_unwind_information(tmp_path, shape):
    check_shape(tmp_path, "bpf", "shapes-no-cfi", shape)


@needs_bpf
def test_a_frame_that_cannot_be_worked_out_is_never_guessed(tmp_path):
    profile = flame(tmp_path, "bpf", FIXTURES / "shapes-no-cfi", "alloca", WORK_MS)
    assert_cut_below(profile, SHAPES["alloca"], "realigned hot", NO_RULE)


@each_sampler
@pytest.mark.parametrize("program, shape", [("shapes-musl", "signal"), ("shapes-musl", "callback"),
                                            ("shapes-musl-static", "vdso")])
def test_musl_which_has_no_unwind_information(tmp_path, sampler, program, shape):
    check_shape(tmp_path, sampler, program, shape, root="_start ? main")


if platform.machine() == "aarch64":
    @pytest.mark.guest
    @each_sampler
    def test_signed_return_addresses(tmp_path, sampler):
        check_shape(tmp_path, sampler, "shapes-signed", "prologue")


@each_sampler_and_bpf_in_guests
@pytest.mark.parametrize("program", ["gopher", "gopher-stripped"])
def test_go(tmp_path, sampler, program):
    profile = flame(tmp_path, sampler, FIXTURES / program)
    # Go switches stacks in these. An old Go keeps no link from its system stack to the goroutine, and no Go does while
    # it grows a stack, or in the instant of a switch.
    switch = r"(runtime\.)?(morestack|morestack_noctxt|mcall|systemstack|gogo|clone)(;|$)"
    cuts = [Cut("on Go's system stack", switch), Cut(ASTRAY, f"([^;]+;)?{switch}")]
    # A preempted goroutine gets its stack pointer back before its place.
    cuts.append(Cut(ASTRAY, r"runtime\.asyncPreempt(;[^;]+_\[k\])*$"))
    if sampler != "ptrace":
        # perf copies only the stack that the thread is on, as does BPF while it lacks a table. The clock is read on the
        # system stack, and signals are handled on another.
        clock = r"(runtime\.nanotime1|runtime\.walltime|time\.now)(;|$)"
        cuts.append(Cut(f"{PAST_THE_COPY}|{UNREADABLE}", rf"([^;]+;)?{switch}|{clock}|[^;]+;runtime\.sigreturn(;|$)"))
    assert_whole(profile, *cuts)
    hot = {stack for stack in profile.stacks if stack[-1] == "main.hot"}
    assert len(hot) == 1, profile.describe()
    goexit, wrapper, *rest = hot.pop()
    assert goexit.startswith("runtime.goexit") and wrapper.startswith("main.main.")
    assert rest == ["main.shape_go", "main.inner", "main.hot"]


@needs_bpf
@pytest.mark.guest
def test_go_is_followed_out_of_its_signal_trampoline():
    """The garbage collector stops the goroutine with signals."""
    script = "syscall::rt_sigreturn:entry /pid == $target/ { @[ustack()] = count(); }"
    result = dowse("-qn", script, "-c", FIXTURES / "gopher")
    stacks = [functions(stack) for stack, _ in aggregated_stacks(result.stdout)]
    assert ("main.shape_go", "main.inner", "main.hot") in {stack[2:5] for stack in stacks}, stacks
    assert [stack for stack in stacks if stack[:-1] == (TRUNCATED,)] == []


@needs_bpf
@pytest.mark.guest
def test_the_entry_point_of_a_go_program_is_a_whole_stack():
    script = "pid$target::_rt0_*_linux:entry { @[ustack()] = count(); }"
    result = dowse("-n", script, "-c", FIXTURES / "gopher-stripped")
    [(frames, count)] = aggregated_stacks(result.stdout)
    assert [function[:5] for _, function in frames] == ["_rt0_"] and count == 1


@needs_bpf
@pytest.mark.guest
def test_the_first_instruction_of_a_program_is_a_whole_stack():
    script = "pid$target::early_start:entry { @[ustack()] = count(); }"
    result = dowse("-qn", script, "-c", FIXTURES / "lives-early-start")
    assert aggregated_stacks(result.stdout) == [((("lives-early-start", "early_start"),), 1)]


if platform.machine() == "x86_64":
    @each_sampler
    def test_a_32_bit_process_is_refused_by_name(tmp_path, sampler):
        profile = flame(tmp_path, sampler, FIXTURES / "narrow")
        assert list(profile.stacks) == [(TRUNCATED,)]
        assert_whole(profile, Cut("a 32-bit process", ""))

    @needs_bpf
    def test_a_frame_pointer_is_not_read_from_where_it_has_yet_to_be_saved():
        script = "pid$target::saves_twice:entry { @[ustack()] = count(); }"
        ((stack, _),) = aggregated_stacks(dowse("-qn", script, "-c", FIXTURES / "saves-twice").stdout)
        assert fits(functions(stack), f"{MAIN} saves_twice".split(), whole=True), stack

    @needs_bpf
    def test_a_new_thread_has_no_caller_in_the_code_that_it_shares_with_its_parent():
        """glibc has no unwind rules there. The new thread goes first, so none has been worked out from its parent."""
        program = FIXTURES / "shapes-static"
        listing = run("objdump", "--disassemble=__clone3", "--no-show-raw-insn", program, status=0).stdout
        start = int(re.search(r"(\w+) <__clone3>:", listing)[1], 16)
        shared = re.search(r"syscall *\n +(\w+):\ttest.*\n +(\w+):\tjl.*\n +(\w+):\tje", listing).groups()
        probes = ", ".join(f"pid$target::__clone3:{int(address, 16) - start:x}" for address in shared)
        result = dowse("-qn", probes + "/tid != pid/ { @[ustack()] = count(); }", "-c", f"{program} thread 2")
        stacks = aggregated_stacks(result.stdout)
        assert [functions(stack) for stack, _ in stacks] == [("__clone3",)] * 3 and result.stderr == ""
