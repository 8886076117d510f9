"""Code that its process has copied to other memory and mapped in place, as servers do to get huge pages."""
import contextlib
import subprocess

import pytest

from profiles import Profile, aggregated_stacks, each_sampler, each_sampler_and_bpf_in_guests, flame, functions
from support import FIXTURES, IN_GUEST, dowse, needs_bpf

MOVER = FIXTURES / "mover"
CHAIN = ("main", "outer", "inner", "hot")
# The bytes can be compared only while the process lives.
WORK_MS, SECONDS = (2000, 3) if IN_GUEST else (400, 0.4)
each_way = pytest.mark.parametrize("how", ["mremap", "mmap", "memfd"])


@contextlib.contextmanager
def moved(how):
    with subprocess.Popen([MOVER, how, "100000", "tell"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


def assert_named_and_whole(stacks):
    assert {(stack[0], *stack[-4:]) for stack in stacks if stack[-1] == "hot"} == {("_start", *CHAIN)}, stacks
    assert not any(frame.startswith(("[jit]", "0x")) for stack in stacks for frame in stack), stacks


@each_sampler_and_bpf_in_guests
@each_way
def test_a_command_that_moves_its_code(tmp_path, sampler, how):
    assert_named_and_whole(flame(tmp_path, sampler, MOVER, how, WORK_MS, rate=499).stacks)


@each_sampler
@each_way
def test_a_process_that_has_moved_its_code(tmp_path, sampler, how):
    output = tmp_path / "out.folded"
    with moved(how) as pid:
        result = dowse("flame", "--sampler", sampler, "-F", 499, "-o", output, "-d", f"{SECONDS}s", "-p", pid)
    assert_named_and_whole(Profile(output, result).stacks)


@needs_bpf
@pytest.mark.parametrize("attach", [False, True], ids=["-c", "-p"])
def test_ustack_in_moved_code_is_walked_in_the_kernel(attach):
    script = """profile-499 /pid == $target && arg1/ { @[ustack()] = count(); @depth = max(ustackdepth); }
                profile-499 /pid == $target && ++samples == 100/ { exit(0); }
                END { printa("%@d=", @depth); printa(@); }"""
    with moved("mremap") if attach else contextlib.nullcontext() as pid:
        output = dowse("-qn", script, *(["-p", pid] if attach else ["-c", f"{MOVER} mremap 100000"])).stdout
    depth, _, printed = output.partition("=")
    stacks = [functions(stack) for stack, _ in aggregated_stacks(printed)]
    assert_named_and_whole(stacks)
    assert int(depth) >= max(len(stack) for stack in stacks if stack[-1] == "hot")


@each_sampler
def test_other_bytes_in_the_same_place_do_not_get_the_files_names(tmp_path, sampler):
    profile = flame(tmp_path, sampler, MOVER, "altered", WORK_MS, rate=499)
    assert not {"outer", "inner", "hot"} & {frame for stack in profile.stacks for frame in stack}
    assert max(profile.stacks, key=profile.stacks.get)[0] == "[truncated]"


@needs_bpf
@pytest.mark.parametrize("how", ["mremap", "memfd", "altered"])
def test_a_probe_in_moved_code_is_refused(how):
    with moved(how) as pid:
        alone = dowse("-n", "pid$target::inner:entry { exit(0); }", "-p", pid, status=1)
        among_others = dowse("-qn", 'pid$target::inner:entry, pid$target:libc:clock_gettime:entry { exit(0); }',
                             "-p", pid)
    for result in alone, among_others:
        assert ":inner:entry: the process has moved this code out of its file" in result.stderr


@needs_bpf
def test_a_breakpoint_that_is_moved_with_the_code_is_explained():
    result = dowse("-qn", "pid$target::inner:entry { @ = count(); }", "-c", f"{MOVER} mremap 50", status=None)
    assert "killed by SIGTRAP: if it moves its code" in result.stderr
