"""Stacks stay whole and rightly named while processes, threads, libraries and files come and go."""
import os
import re
import shutil
import subprocess
import time
from collections import Counter

import pytest

from profiles import (MAIN, THREAD, WORK_MS, Profile, assert_frames, each_sampler, each_sampler_and_bpf_in_guests,
                      flame)
from support import CAP_SYS_ADMIN, DOWSE, FIXTURES, dowse, has_capability, needs_bpf, run

LIVES = FIXTURES / "lives"
needs_namespaces = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN")


@each_sampler_and_bpf_in_guests
def test_forked_children(tmp_path, sampler):
    assert_frames(flame(tmp_path, sampler, LIVES, "spawn", 40), f"{MAIN} spawn", "shape_child hot")


@each_sampler_and_bpf_in_guests
def test_programs_that_live_4_ms(tmp_path, sampler):
    profile = flame(tmp_path, sampler, LIVES, "spawn", 40, LIVES, "work", 4)
    assert_frames(profile, MAIN, "shape_child hot")


@each_sampler
def test_two_thousand_threads(tmp_path, sampler):
    assert_frames(flame(tmp_path, sampler, LIVES, "crowd", 2000, rate=997), THREAD, "shape_crowd hot")


@each_sampler_and_bpf_in_guests
def test_libraries_that_take_turns_at_one_address(tmp_path, sampler):
    plugins = FIXTURES / "libplugin_first.so", FIXTURES / "libplugin_second.so"
    assert_frames(flame(tmp_path, sampler, LIVES, "reload", 20, *plugins), f"{MAIN} reload",
                  "shape_reload call_first first_outer first_hot", "shape_reload call_second second_outer second_hot")


@each_sampler
def test_a_program_that_is_deleted_as_it_runs(tmp_path, sampler):
    copy = shutil.copy(LIVES, tmp_path)
    assert_frames(flame(tmp_path, sampler, copy, "vanish", 0, "work", WORK_MS), MAIN, "shape_child hot")


def supply_names(profile, module, original):
    """Names the module's nameless frames, by the symbols of `original`. Its PLT has none."""
    listing = run("nm", "-S", original, status=0).stdout
    symbols = [(int(start, 16), int(size, 16), name) for start, size, name in
               re.findall(r"^(\w+) (\w+) [tT] (.*)$", listing, re.M)]

    def named(frame):
        if not frame.startswith(f"{module}`"):
            return frame
        address = int(frame.partition("`")[2], 16)
        return next((name for start, size, name in symbols if 0 <= address - start < size), ".plt")

    stacks, profile.stacks = profile.stacks, Counter()
    for stack, weight in stacks.items():
        profile.stacks[tuple(map(named, stack))] += weight


@each_sampler
@pytest.mark.parametrize("replace", ["rm program; cp", "cp"])
def test_a_program_that_is_rebuilt(tmp_path, sampler, replace):
    shutil.copy(LIVES, tmp_path / "program")
    script = f'./program work {WORK_MS}; {replace} "$0" program; ./program plain {WORK_MS}'
    profile = flame(tmp_path, sampler, "sh", "-c", script, FIXTURES / "shapes", cwd=tmp_path)
    # Writing over the file leaves nameless the addresses that are first seen after that: any of them, or all.
    if replace == "cp" and "was overwritten" in profile.result.stderr:
        supply_names(profile, "program", LIVES)
    assert_frames(profile, MAIN, "shape_child hot", "shape_plain inner hot")


@needs_namespaces
@each_sampler
def test_a_container_with_another_program_at_the_same_path(tmp_path, sampler):
    outside = shutil.copy(FIXTURES / "shapes", tmp_path / "program")
    script = f'mount -t tmpfs none "$1" && cp "$0" "$1/program" && "$1/program" work {WORK_MS}'
    profile = flame(tmp_path, sampler, "sh", "-c", f'"$0" plain {WORK_MS}; exec "$@"', outside,
                    "unshare", "--mount", "--pid", "--fork", "sh", "-c", script, LIVES, tmp_path)
    assert_frames(profile, MAIN, "shape_child hot", "shape_plain inner hot")


@needs_bpf
@needs_namespaces
def test_dowse_inside_a_pid_namespace(tmp_path):
    output = tmp_path / "out.folded"
    result = run("unshare", "--pid", "--fork", "--mount-proc", DOWSE, "flame", "--sampler", "bpf", "-o", output,
                 "--", LIVES, "spawn", 5, LIVES, "work", 20, status=0)
    assert_frames(Profile(output, result), MAIN, "shape_child hot")


@pytest.fixture
def start():
    """Starts `lives await 0 WORDS...`, and returns once it is waiting for its input."""
    started = []

    def start_one(*words, program=LIVES):
        started.append(subprocess.Popen([program, "await", "0", *map(str, words)], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE))
        started[-1].stdout.readline()
        return started[-1]

    yield start_one
    for process in started:
        process.kill()
        process.communicate()


@needs_bpf
def test_attaching_to_a_program_whose_file_has_gone(tmp_path, start):
    target = start("work", 100000, program=shutil.copy(LIVES, tmp_path))
    os.unlink(target.args[0])
    os.write(target.stdin.fileno(), b"\n")
    output = tmp_path / "out.folded"
    result = dowse("flame", "--sampler", "bpf", "-p", target.pid, "-d", "300ms", "-o", output)
    assert_frames(Profile(output, result), MAIN, "shape_child hot")


def assert_time(profile, name, word):
    """`lives timed` has said how long the word took."""
    taken_ns = int(re.search(rf"^{word} (\d+)$", profile.result.stdout, re.MULTILINE)[1])
    assert profile.weight(lambda stack: name in stack) == pytest.approx(taken_ns, rel=0.05)


@needs_bpf
@pytest.mark.guest
@pytest.mark.one_cpu
def test_off_cpu_time_goes_to_the_stack_that_waited(tmp_path):
    profile = flame(tmp_path, "bpf", LIVES, "timed", 0, "nap", 3 * WORK_MS, options=["--off-cpu"])
    assert_frames(profile, MAIN, "nap usleep *")
    assert_time(profile, "nap", "nap")
    assert any(re.search(r"nap;.*;do_nanosleep_\[k\];.*schedule_\[k\];\[blocked\]$", line) for line in profile.lines)


@needs_bpf
def test_wall_time_has_both_work_and_waits(tmp_path):
    profile = flame(tmp_path, "bpf", LIVES, "timed", 0, "nap", 300, "work", 300, options=["--wall"])
    assert_frames(profile, MAIN, "nap usleep *", "shape_child hot")
    assert_time(profile, "nap", "nap")
    assert_time(profile, "shape_child", "work")


@needs_bpf
@pytest.mark.guest
def test_a_thread_that_sleeps_throughout_is_seen(tmp_path, start):
    target = start()
    output = tmp_path / "out.folded"
    begun_ns = time.monotonic_ns()
    result = dowse("flame", "--off-cpu", "-p", target.pid, "-d", "1s", "-o", output)
    profile = Profile(output, result)
    assert_frames(profile, MAIN, "await_line read|__read")
    # A busy machine can be late to end the recording.
    assert 0.95e9 <= profile.weight(lambda stack: "await_line" in stack) <= time.monotonic_ns() - begun_ns


@pytest.mark.guest_only
def test_sampling_the_whole_system(tmp_path, start):
    earlier = start("work", 100000)
    os.write(earlier.stdin.fileno(), b"\n")
    profile = flame(tmp_path, "bpf", FIXTURES / "shapes", "plain", WORK_MS, options=["--all"])
    assert_frames(profile, MAIN, "shape_child hot", "shape_plain inner hot")


def damage(path, section, fill):
    listing = run("readelf", "-SW", path, status=0).stdout
    offset, size = (int(field, 16) for field in
                    re.search(rf" {re.escape(section)} +\w+ +\w+ (\w+) (\w+)", listing).groups())
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(fill * size)


@each_sampler
@pytest.mark.parametrize("kind", ["corrupt", "cut"])
def test_a_damaged_file_costs_one_warning(tmp_path, sampler, kind):
    copy = shutil.copy(LIVES, tmp_path)
    if kind == "corrupt":
        damage(copy, ".eh_frame", b"\x77")
    else:
        os.truncate(copy, os.path.getsize(copy) - 2000)
    profile = flame(tmp_path, sampler, "sh", "-c", f'"$0" work 50; "$1" plain {WORK_MS}', copy, FIXTURES / "shapes")
    assert len([line for line in profile.result.stderr.splitlines() if copy in line]) == 1, profile.result.stderr
    # The symbols are lost with the file's end.
    supply_names(profile, "lives", LIVES)
    assert_frames(profile, MAIN, "shape_plain inner hot", "shape_child hot")
