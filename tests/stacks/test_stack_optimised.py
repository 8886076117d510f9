"""Stacks of a thread that is on its way through a uprobe that the kernel has turned into a call."""
import platform
import subprocess

import pytest

from profiles import RATE, TRUNCATED, Profile, aggregated_stacks, each_sampler, functions
from support import DOWSE, FIXTURES, dowse, needs_bpf

pytestmark = [needs_bpf, pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 optimises uprobes")]
PROGRAM = FIXTURES / "optimised"
CHAINS = {("caller",), ("caller", "leaf"), ("caller", "decoy"), ("caller", "decoy", "litter")}


def below_main(stack):
    assert stack[0] == "_start" and "main" in stack, stack
    return stack[stack.index("main") + 1:]


@pytest.mark.guest
def test_a_signal_at_each_instruction():
    script = """optimised$target:::fire { fired++; }
                syscall::getppid:entry /pid == $target/ { @[ustack()] = count(); }"""
    printed = dowse("-qn", script, "-c", f"{PROGRAM} step").stdout
    # The last three are the signal's trampoline, the handler and syscall().
    interrupted = {below_main(functions(stack))[:-3] for stack, _ in aggregated_stacks(printed)}
    assert interrupted == {("caller",), ("caller", "leaf")}


@each_sampler
def test_samples_are_whole_or_marked(tmp_path, sampler):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = 'optimised$target:::fire /++fired == 2/ { printf("fired\\n"); }'
    with subprocess.Popen([PROGRAM], **pipes) as program, \
            subprocess.Popen([DOWSE, "-qn", script, "-p", str(program.pid)], **pipes) as tracer:
        try:
            print(file=program.stdin, flush=True)
            assert tracer.stdout.readline() == "fired\n"
            result = dowse("flame", "--sampler", sampler, "-F", RATE, "-d", "0.3s", "-o", tmp_path / "out.folded",
                           "-p", program.pid)
        finally:
            program.kill()
    profile = Profile(tmp_path / "out.folded", result)
    whole = {below_main(stack) for stack in profile.stacks if stack[0] != TRUNCATED}
    assert ("caller", "leaf") in whole and whole <= CHAINS | {()}, profile.describe()
    # For a moment as the kernel begins and ends a firing, pc and sp do not agree.
    assert {stack for stack in profile.stacks if stack[0] == TRUNCATED} <= {(TRUNCATED,)}, profile.describe()
    assert "no unwind information" not in result.stderr
