"""Code that its process has copied to other memory and mapped in place, as servers do to get huge pages."""
import contextlib
import platform
import subprocess
from pathlib import Path

import pytest

from profiles import Profile, aggregated_stacks, each_sampler, each_sampler_and_bpf_in_guests, flame, functions
from support import DOWSE, FIXTURES, IN_GUEST, dowse, needs_bpf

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


COUNT = 'pid$target::inner:entry, mover$target:::call { @[probename] = count(); } END { printa("%s=%@d\\n", @); }'
WAYS = ["mremap", "memfd", "file", "mmap", "munmap", "writable", "altered"]


def assert_unharmed_and_told(output, messages):
    """It makes three calls before the move, and four after."""
    assert {"made 7 calls", "entry=3", "call=3"} <= set(output.splitlines()), (output, messages)
    assert messages.count("firings are missing from now on") == 1 and "SIGTRAP" not in messages, messages
    assert ":inner:entry can no longer fire" in messages and ":outer:call can no longer fire" in messages, messages


@needs_bpf
@pytest.mark.guest
@pytest.mark.parametrize("how", WAYS)
def test_probes_that_are_moved_with_the_code_do_no_harm_and_are_named(how):
    result = dowse("-qn", COUNT, "-c", f"{MOVER} {how} 0 count")
    assert_unharmed_and_told(result.stdout, result.stderr)


@needs_bpf
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only on x86-64 does a probe become a system call")
@pytest.mark.parametrize("how", ["mremap", "mmap"])
def test_a_probe_that_has_become_a_call_is_taken_out_of_the_copy(how):
    script = """mover$target:::call { calls++; } syscall::uprobe:entry /pid == $target && calls == 3/ { later++; }
                END { printf("%d then %d\\n", calls, later); }"""
    assert "3 then 0" in dowse("-qn", script, "-c", f"{MOVER} {how} 0 count").stdout


@needs_bpf
def test_moved_code_that_has_had_a_probe_keeps_its_names():
    script = """mover$target:::call { calls++; } profile-499 /pid == $target && arg1/ { @[ustack()] = count(); }"""
    printed = dowse("-qn", script, "-c", f"{MOVER} mremap {WORK_MS} count").stdout
    stacks = [functions(stack) for stack, _ in aggregated_stacks(printed.replace("made 7 calls", ""))]
    assert_named_and_whole(stacks)


@pytest.mark.guest_only
@pytest.mark.parametrize("how", ["mremap", "memfd", "mmap"])
def test_probed_code_is_moved_to_hugetlb_pages(how):
    pool = Path("/proc/sys/vm/nr_hugepages")
    pool.write_text("2")
    try:
        result = dowse("-qn", COUNT, "-c", f"{MOVER}-huge {how} 0 count")
    finally:
        pool.write_text("0")
    assert_unharmed_and_told(result.stdout, result.stderr)


@needs_bpf
def test_a_static_program_moves_probed_code():
    result = dowse("-qn", COUNT, "-c", f"{MOVER}-static mmap 0 count")
    assert_unharmed_and_told(result.stdout, result.stderr)


@needs_bpf
def test_a_child_moves_probed_code(tmp_path):
    script = tmp_path / "start"
    script.write_text(f"{MOVER} mremap 0 count && echo succeeded\n")
    result = dowse("-x", "followchildren", "-qn", COUNT, "-c", f"/bin/sh {script}")
    assert_unharmed_and_told(result.stdout, result.stderr)
    assert "succeeded" in result.stdout


@needs_bpf
def test_a_running_process_moves_probed_code():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([MOVER, "mmap", "0", "wait"], **pipes) as process:
        assert process.stdout.readline() == "ready\n"
        with subprocess.Popen([DOWSE, "-qn", COUNT + ' tick-10ms /!told++/ { printf("live\\n"); }',
                               "-p", str(process.pid)], **pipes) as tracer:
            assert tracer.stdout.readline() == "live\n"
            output = process.communicate("\n")[0]
            counts, messages = tracer.communicate()
    assert process.returncode == 0
    assert_unharmed_and_told(output + counts, messages)


@needs_bpf
@pytest.mark.parametrize("tool", ["calls", "latency"])
def test_a_tool_says_that_its_function_was_moved(tool):
    result = dowse(tool, "inner", "--", MOVER, "mremap", 0, "count")
    assert "made 7 calls" in result.stdout and ":inner:entry can no longer fire" in result.stderr
    assert "INCOMPLETE, so the numbers may be wrong: lost probes (firings are missing from now on" in result.stdout


@needs_bpf
def test_a_probe_on_every_instruction_is_taken_out():
    result = dowse("-qn", "pid$target::inner:, pid$target::outer: { @ = count(); }", "-c", f"{MOVER} mmap 0 count")
    assert "made 7 calls" in result.stdout and "can no longer fire" in result.stderr


@needs_bpf
def test_probes_go_on_when_a_move_fails():
    result = dowse("-qn", COUNT, "-c", f"{MOVER} refused 0 count")
    assert {"made 7 calls", "entry=7", "call=7"} <= set(result.stdout.splitlines()) and not result.stderr


@needs_bpf
def test_probes_outside_the_moved_code_go_on():
    result = dowse("-qn", "pid$target:a.out:main:return { trace(42); }", "-c", f"{MOVER} mremap 0")
    assert result.stdout.split() == ["42"] and not result.stderr


@needs_bpf
def test_a_move_that_cannot_be_followed_is_explained():
    result = dowse("-qn", COUNT, "-c", f"{MOVER} syscall 0 count", status=None)
    assert "killed by SIGTRAP: if it moves its code" in result.stderr
