"""Stacks in D: taken at events, with exact counts."""
import re
import shutil
import signal
import subprocess
from collections import Counter

import pytest

from profiles import MAIN, TRUNCATED, WORK_MS, aggregated_stacks, fits, functions
from support import DOWSE, FIXTURES, IN_GUEST, dowse, needs_bpf, run

pytestmark = needs_bpf
LIVES = FIXTURES / "lives"
OFTEN = f"{MAIN} writes often emit write|__write".split()
SELDOM = f"{MAIN} writes seldom seldom emit write|__write".split()


def trace(script, command, *options):
    result = dowse("-q", *options, "-n", script, "-c", command)
    assert "cut" not in result.stderr
    return aggregated_stacks(result.stdout)


def count_of(stacks, chain):
    (count,) = [count for stack, count in stacks if fits(functions(stack), chain, whole=True)]
    return count


@pytest.mark.guest
def test_writes_from_two_paths_give_two_stacks_with_exact_counts():
    total = 4000 if IN_GUEST else 100000
    stacks = trace("syscall::write*:entry /pid == $target && arg1/ { @traces[ustack()] = count(); }",
                   f"{LIVES} write {total}")
    assert (len(stacks), count_of(stacks, OFTEN), count_of(stacks, SELDOM)) == (2, total * 3 // 4, total // 4)


@pytest.mark.guest
def test_stacks_that_were_finished_late_merge_with_the_rest():
    script = 'syscall::write:entry /progenyof($target) && execname == "lives"/ { @[ustack()] = count(); }'
    stacks = trace(script, f"/usr/bin/env {LIVES} spawn 10 {LIVES} write 100")
    assert (len(stacks), count_of(stacks, OFTEN), count_of(stacks, SELDOM)) == (2, 750, 250)


@pytest.mark.guest
def test_large_stacks_in_new_code_stay_whole_while_dowse_cannot_run(tmp_path):
    unseen = shutil.copy(LIVES, tmp_path / "unseen")
    parent = subprocess.Popen([LIVES, "await", "0", "spawn", "1", unseen, "write-wide", "40"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    parent.stdout.readline()
    script = """BEGIN { printf("ready\\n"); }
                syscall::write:entry /progenyof($target) && execname == "unseen"/ { @[ustack()] = count(); }"""
    tracer = subprocess.Popen([DOWSE, "-q", "-n", script, "-p", str(parent.pid)],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        assert tracer.stdout.readline() == "ready\n"
        tracer.send_signal(signal.SIGSTOP)
    finally:
        parent.communicate(b"\n")
        tracer.send_signal(signal.SIGCONT)
        text, messages = tracer.communicate()
    assert "cut" not in messages
    counts = [count_of(aggregated_stacks(text), f"{MAIN} wide_writes {caller} wide emit write|__write".split())
              for caller in ("call_first", "call_second")]
    assert counts == [30, 10]


@pytest.mark.guest
def test_the_profiling_one_liner(tmp_path):
    output = tmp_path / "out.stacks"
    result = dowse("-x", "ustackframes=100", "-n", "profile-997 /pid == $target/ { @[ustack(100)] = count(); }",
                   "-o", output, "-c", f"{FIXTURES / 'shapes'} plain {WORK_MS}")
    assert "description 'profile-997 ' matched 1 probe" in result.stderr
    assert "cut" not in result.stderr
    hot = {stack for stack, _ in aggregated_stacks(output.read_text()) if stack[-1:] == (("shapes", "hot"),)}
    assert len(hot) == 1 and fits(functions(hot.pop()), f"{MAIN} shape_plain inner hot".split(), whole=True)


@pytest.mark.guest
def test_at_a_function_entry_the_second_frame_is_the_caller():
    stacks = trace("pid$target:a.out:emit:entry { @[ustack()] = count(); }", f"{LIVES} write 40")
    assert (len(stacks), count_of(stacks, OFTEN[:-1]), count_of(stacks, SELDOM[:-1])) == (2, 30, 10)


def test_a_stack_deeper_than_asked_for_keeps_its_leaf_side():
    stacks = trace("syscall::write:entry /pid == $target/ { @[ustack(3)] = count(); }", f"{LIVES} write 40")
    counts = {tuple(name for name in functions(stack) if name != TRUNCATED)[:2]: count for stack, count in stacks}
    assert counts == {("often", "emit"): 30, ("seldom", "emit"): 10}


@pytest.mark.parametrize("limit", [pytest.param(100, marks=pytest.mark.guest), 1, 17, 32])
def test_random_paths_through_frames_of_every_size_are_the_ones_that_the_program_took(limit, tmp_path):
    output, paths = tmp_path / "out.stacks", 140 if IN_GUEST else 1400
    result = dowse("-q", "-n", f"syscall::write:entry /pid == $target && arg0 > 2/ {{ @[ustack({limit})] = count(); }}",
                   "-o", output, "-c", f"{FIXTURES / 'maze'} {paths}")
    wanted, found = Counter(), Counter()
    for line in result.stdout.splitlines():
        frames = ["libc", "leaf", *line.split()[1:], "main", "libc", "libc", "_start"]
        wanted[(*frames[:limit], *[TRUNCATED] * (len(frames) > limit))] += 2
    for stack, count in aggregated_stacks(output.read_text()):
        found[tuple("libc" if module.startswith("libc") else name for module, name in reversed(stack))] += count
    assert found == wanted and found.total() == 2 * paths


@pytest.mark.guest
def test_depth_caller_and_names_outlive_the_process():
    result = dowse("-q", "-n", "syscall::write:entry /pid == $target/ { @[ufunc(ucaller), ustackdepth] = count(); }",
                   "-c", f"{LIVES} write 40")
    assert re.findall(r"(\S+) +(\d+) +(\d+)", result.stdout) == [("lives`emit", str(len(SELDOM)), "10"),
                                                                 ("lives`emit", str(len(OFTEN)), "30")]


@pytest.mark.guest
def test_a_kernel_stack_has_none_of_the_probe_s_own_frames():
    stacks = trace("syscall::write:entry /pid == $target/ { @[stack()] = count(); }", f"{LIVES} write 4")
    ((stack, count),) = stacks
    assert count == 4 and {module for module, _ in stack} == {"vmlinux"}
    assert not [name for name in functions(stack) if "bpf" in name]
    result = dowse("-q", "-n", "syscall::write:entry /pid == $target/ { @[func(caller), stackdepth] = count(); }",
                   "-c", f"{LIVES} write 4")
    assert result.stdout.split() == [f"vmlinux`{functions(stack)[-2]}", str(len(stack)), "4"]


@pytest.mark.guest_only
def test_every_process_on_the_system(tmp_path):
    output = tmp_path / "out.stacks"
    earlier = subprocess.Popen([LIVES, "await", "0", "write", "400"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    earlier.stdout.readline()
    script = 'BEGIN { printf("ready\\n"); } syscall::write*:entry /arg1/ { @traces[ustack()] = count(); }'
    with open(output, "w") as file:
        tracer = subprocess.Popen([DOWSE, "-q", "-n", script], stdout=file, stderr=subprocess.PIPE, text=True)
    try:
        run("sh", "-c", 'until grep -q ready "$0"; do sleep 0.2; done', output, status=0)
        earlier.communicate(b"\n")
        run(LIVES, "spawn", 2000, LIVES, "write", 4, status=0)
        descriptors = run("ls", f"/proc/{tracer.pid}/fd", status=0).stdout.split()
    finally:
        tracer.terminate()
        _, messages = tracer.communicate()
    text = output.read_text()
    stacks = aggregated_stacks(text)
    assert (count_of(stacks, OFTEN), count_of(stacks, SELDOM)) == (6300, 2100), messages
    assert TRUNCATED not in text and "cut" not in messages
    assert len(descriptors) < 100
    assert sum(count for _, count in stacks) < 8400 + 200, "dowse's own output has fed the trace"
