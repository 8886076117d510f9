"""`dowse offcpu`: its report, and that it has the answer of `dowse flame --off-cpu`."""
import json
import re
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from machine.working import go_on, sampling, started
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf

WAITS = FIXTURES / "totals-waits"
STACKS = FIXTURES / "tool-stacks"
# A thread can be preempted before the scheduler has returned from its sleep, which is one more wait of the same stack.
ONLY_BLOCKED = ("--ignore", r"\[runnable\]")
BLOCK = re.compile(r"([\d,]+) ns in (\d+) waits of (.*)\n  ([\d,]+) ns blocked, ([\d,]+) ns runnable\n"
                   r"((?:    \S.*\n)*)\n((?:    \S.*\n)*)\n((?:  \d.*\n(?:      \S.*\n)*\n)*)")
WAKER = re.compile(r"  ([\d,]+) ns in (\d+) waits (.*)\n((?:      \S.*\n)*)\n")


class Block(NamedTuple):
    """Frames are leaf first. A waker is its time, its waits, the rest of its line and its frames."""
    ns: int
    waits: int
    thread: str
    blocked: int
    runnable: int
    kernel: list
    user: list
    wakers: list


def number(text):
    return int(text.replace(",", ""))


def names(frames):
    return re.sub(r"\S+`|\+0x\w+|(?m:^ +)", "", frames).splitlines()


def blocks(output):
    """All that is not the program's own NAME VALUE must be in a block."""
    assert re.fullmatch(r"(\w+ \d+\n)*", BLOCK.sub("", output)), output
    return [Block(number(ns), int(waits), thread, number(blocked), number(runnable), names(kernel), names(user),
                  [(number(ns), int(count), by, names(frames)) for ns, count, by, frames in WAKER.findall(wakers)])
            for ns, waits, thread, blocked, runnable, kernel, user, wakers in BLOCK.findall(output)]


def offcpu(*arguments):
    return blocks(dowse("offcpu", *arguments).stdout)


def told(output):
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+) (\d+)$", output)}


@needs_bpf
def test_waits_by_stack_with_their_wakers():
    found = offcpu("--wakers", "--top", 1000, "--", WAITS, "condition", 4)
    assert [block.ns for block in found] == sorted((block.blocked + block.runnable for block in found), reverse=True)
    assert all(sum(ns for ns, *_ in block.wakers) == block.blocked for block in found)
    [wait] = (block for block in found if "consume" in block.user and "futex_wait" in block.kernel and block.blocked)
    assert wait.thread == "consumer" and wait.runnable > 0
    by_caller = {"produce_one": 0, "produce_two": 0}
    for _, waits, by, frames in wait.wakers:
        assert by == "woken by totals-waits" and frames[-1] == "_start"
        by_caller[frames[frames.index("produce") + 1]] += waits
    assert by_caller == {"produce_one": 4, "produce_two": 8}


@needs_bpf
def test_frames_are_spelt_as_d_spells_them():
    by_d = dowse("-qn", "sched:::sleep /pid == $target/ { ustack(); }", "-c", "sleep 0.1").stdout
    report = dowse("offcpu", "--top", 1, "--focus", "^do_nanosleep$", "--", "sleep", "0.1").stdout
    assert " ".join(BLOCK.match(report)[7].split()) in " ".join(by_d.split())
    assert re.search(r"\n    vmlinux`do_nanosleep\+0x\w+\n(.+\n)+\n    libc.so.6`\w*clock_nanosleep\+0x\w+\n", report)


@needs_bpf
def test_a_thread_that_never_wakes_has_its_time():
    before = time.monotonic_ns()
    output = dowse("offcpu", "--focus", "^futex_wait$", *ONLY_BLOCKED, "--", WAITS, "deadlock", 200).stdout
    [wait] = (block for block in blocks(output) if block.thread == "stuck" and block.blocked)
    assert told(output)["stuck_until"] - told(output)["stuck_since"] < wait.blocked < time.monotonic_ns() - before
    assert wait.waits == 1 and "stuck" in wait.user


@needs_bpf
def test_so_has_one_that_was_waiting_before():
    with started(WAITS, "deadlock", 1000000) as target:
        target.stdout.readline()
        before = time.monotonic_ns()
        [wait] = offcpu("--wakers", "--focus", "^stuck$", "-d", "200ms", "-p", target.pid)
    assert 200e6 <= wait.blocked == wait.ns < time.monotonic_ns() - before and "stuck" in wait.user
    assert wait.wakers == [(wait.ns, 1, "not woken by the end", [])]


@needs_bpf
def test_the_report_the_profile_and_flame_agree(tmp_path):
    """All three watch one run. Each reads the clock for itself, a moment after the other."""
    with ExitStack() as stack:
        target = stack.enter_context(started(WAITS, "input", 1, "ping", 10, "late", 300))
        target.stdout.readline()
        tools = [stack.enter_context(started(DOWSE, "offcpu", *options, "-p", target.pid))
                 for options in (["--top", 1000, *ONLY_BLOCKED], ["-o", tmp_path / "tool.dowse"])]
        flame = stack.enter_context(sampling(tmp_path, "--off-cpu", "-o", tmp_path / "out.dowse", "-p", target.pid))
        assert [tool.stderr.readline() for tool in tools] == ["dowse: timing waits with BPF\n"] * 2
        go_on(target)
        report, _ = (tool.communicate(timeout=TIMEOUT_S)[0] for tool in tools)
        flame.profile()

    def in_profile(name, thread, *options):
        lines = dowse("convert", *options, tmp_path / name).stdout.splitlines()
        return sum(int(line.split()[-1]) for line in lines if re.match(rf"{thread};.*pipe_read.*\[blocked\]", line))

    waits = {block.thread: block for block in blocks(report) if block.blocked and "pipe_read" in "".join(block.kernel)}
    for name in "tool.dowse", "out.dowse":
        assert in_profile(name, "pong", "--samples") == waits["pong"].waits == 10
        assert in_profile(name, "patient") == pytest.approx(waits["patient"].blocked, rel=0.05)


@needs_bpf
def test_threads_are_merged_and_kept_apart():
    def titles(*options):
        found = offcpu("--focus", "^do_nanosleep$", *ONLY_BLOCKED, *options, "--", STACKS)
        return sorted((block.waits, re.sub(r"\d+", "N", block.thread)) for block in found)

    assert titles() == titles("--skip-after", "work") == [(2, "tool-stacks")]
    assert titles("--no-threads") == [(2, "all threads")]
    assert titles("--tid") == [(1, "tool-stacks-N/N")] * 2


@needs_bpf
def test_stacks_are_chosen_and_trimmed():
    def wait(*options):
        return offcpu("--top", 1, "--focus", "^be_patient$", *options, "--", WAITS, "late", 100)[0]

    trimmed = wait("--skip-after", "vfs_read")
    assert (trimmed.thread, trimmed.kernel[-1], trimmed.user) == ("patient", "vfs_read", [])
    assert re.fullmatch(r"be_patient \(waits.c:\d+\)", wait("--lines", "--skip-after", "be_patient").user[-1])
    done = dowse("offcpu", "--focus", "nonesuch", "--", "sleep", "0.01")
    assert done.stdout == "" and "--focus left no stacks" in done.stderr


@needs_bpf
@pytest.mark.parametrize("oformat", ["json", "json,pretty"])
def test_json(oformat):
    done = dowse("offcpu", "-x", f"oformat={oformat}", "--wakers", "--top", 1, "--focus", "^do_nanosleep$",
                 "sleep", "0.1")
    [record] = json.loads(done.stdout)["dtrace"]["probes"]
    rows = {each["aggregation-name"]: each["aggregation-data"][0] for each in record["output"]}
    [block] = blocks(rows["ns"]["message"])
    assert [rows[name]["sum"] for name in ("ns", "blocked", "runnable", "wakers")] == \
        [block.ns, block.blocked, block.runnable, block.blocked]
    thread, kernel, user = rows["waits"]["keys"]
    assert (thread, rows["waits"]["count"], rows["wakers"]["keys"][3]) == ("sleep", block.waits, "[timer]")
    assert [frame["name"] for frame in kernel["stack-frames"] + user["ustack-frames"]] == block.kernel + block.user


@needs_bpf
def test_profiles(tmp_path):
    live = dowse("offcpu", "--focus=work", "--format=top", "-o-", "-oa.dowse", "--", STACKS, cwd=tmp_path).stdout
    assert re.search(r"% +\w*nanosleep\n", live)
    assert dowse("convert", "a.dowse", "--focus=work", "--format=top", cwd=tmp_path).stdout == live
    dowse("offcpu", "--format", "svg", "--flamechart", "sleep", "0.1", cwd=tmp_path)
    assert re.search(r"do_nanosleep.* \([\d.,]+ ?m?s", (tmp_path / "offcpu.svg").read_text())


@needs_bpf
def test_a_report_with_a_gap_says_so():
    with started(FIXTURES / "totals-scenes", "chatter", 60000) as target:
        target.stdout.readline()
        with started(DOWSE, "offcpu", "-p", target.pid) as tool:
            tool.stderr.readline()
            tool.send_signal(signal.SIGSTOP)
            go_on(target)
            target.stdout.readline()
            tool.send_signal(signal.SIGCONT)
            go_on(target)
            assert tool.communicate(timeout=TIMEOUT_S)[0].startswith("INCOMPLETE, so the numbers may be wrong: ")


@pytest.mark.guest_only
def test_all():
    with started(WAITS, "deadlock", 1000000) as target:
        target.stdout.readline()
        [wait] = offcpu("--all", "--tid", "--focus", "^stuck$", "-d", "200ms")
        tids = {path.name for path in Path(f"/proc/{target.pid}/task").iterdir()} - {str(target.pid)}
    assert {wait.thread} == {f"stuck-{target.pid}/{tid}" for tid in tids} and wait.blocked >= 200e6


@pytest.mark.parametrize("arguments, message", [
    (["--show"], "has no D script"),
    (["-x", "strsize=1k", "true"], "takes only oformat and ustackframes"),
    (["-x", "oformat=svg", "true"], "chosen with -o or --format"),
    (["--flamechart", "true"], "is for a profile"),
])
def test_what_has_no_meaning_is_refused(arguments, message):
    assert message in dowse("offcpu", *arguments, status=2).stderr


@pytest.mark.parametrize("pattern, weights", [
    ("lock", ["1"]), ("run", ["2"]), ("blocked", ["1", "2"]), (r"\[runnable\]", ["4"])])
def test_a_pattern_matches_a_state_only_as_a_whole(pattern, weights, tmp_path):
    path = tmp_path / "waits.folded"
    path.write_text("app;lock;[blocked] 1\napp;run;[blocked] 2\napp;read;[runnable] 4\n")
    text = dowse("convert", path, "--focus", pattern, "--format", "folded", "-o", "-").stdout
    assert sorted(line.split()[-1] for line in text.splitlines()) == weights
