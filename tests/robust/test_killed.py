"""kill -9, of dowse or of its target, at random moments. DOWSE_TEST_SEED picks other moments."""
import math
import os
import random
import signal
import time
from contextlib import suppress
from typing import NamedTuple

import pytest
from staging import (LATE, PID, SYSCALL, TARGET, USDT, bpf_object_exists, children, patched_files, read, staged, status,
                     wait_until)
from support import CAP_SYS_ADMIN, GUEST_LINUX, IN_GUEST, TIMEOUT_S, has_capability

pytestmark = pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to look up BPF ids")

D = ("-q", "-x", "switchrate=2ms", "-o", "trace")
FLAME = ("flame", "-F", "5000", "-o", "out.folded", "--sampler")


class Case(NamedTuple):
    name: str
    arguments: tuple
    attaches: bool
    sampler: str | None = None
    marks: tuple = ()


# Linux 6.1 attaches and removes user probes in another way.
IN_GUESTS_TOO = (pytest.mark.guest,)
CASES = [
    Case("syscall -c", (*D, "-n", SYSCALL), attaches=False),
    Case("pid -c", (*D, "-n", PID), attaches=False),
    Case("usdt -c", (*D, "-n", USDT), attaches=False, marks=IN_GUESTS_TOO),
    Case("late -c", (*D, "-x", "followchildren", "-Zn", LATE), attaches=False),
    Case("all -p", (*D, "-n", SYSCALL, "-n", PID, "-n", USDT), attaches=True),
    # These take the kernel long enough to attach and to remove that a kill comes in the middle. 6.1 takes minutes.
    Case("many -p", (*D, "-n", PID, "-n", "pid$target:libc:[a-f]*:entry {}"), attaches=True,
         marks=() if GUEST_LINUX == "6.1" else IN_GUESTS_TOO),
    Case("late -p", (*D, "-Zn", LATE), attaches=True, marks=IN_GUESTS_TOO),
    *(Case(f"{sampler} {'-p' if attaches else '-c'}", (*FLAME, sampler), attaches=attaches, sampler=sampler)
      for sampler in ("bpf", "perf", "ptrace") for attaches in (False, True)),
]
KILLS_PER_CASE = 3 if IN_GUEST else math.ceil(200 / len(CASES))


def dice_for(case):
    return random.Random(f"{case.name} {os.environ.get('DOWSE_TEST_SEED', 0)}")


def is_live(scene, case):
    scene.note_bpf_objects()
    assert scene.dowse.poll() is None, scene.messages
    if not case.sampler:
        return "." in read(scene.folder / "trace")
    if not scene.attached:
        return scene.rounds > 0
    if case.sampler == "ptrace":
        return status(scene.attached.pid, "TracerPid") != "0"
    return "[perf_event]" in read(f"/proc/{scene.dowse.pid}/maps")


def time_to_go_live(folder, case):
    """Also shows that the checks can see what they look for."""
    with staged(folder, case.attaches) as scene:
        scene.start(*case.arguments)
        start = time.monotonic()
        wait_until(lambda: is_live(scene, case), "tracing has started")
        elapsed = time.monotonic() - start
        assert case.sampler in ("perf", "ptrace") or any(bpf_object_exists(*each) for each in scene.bpf_objects)
        if USDT in case.arguments or LATE in case.arguments:
            wait_until(lambda: scene.raised_semaphores, "a semaphore is up")
        if PID in case.arguments:
            (target,) = (pid for pid in scene.survivors() or children(scene.dowse.pid)
                         if status(pid, "Name") == TARGET.name)
            assert len(patched_files(target)) == 2
        return elapsed


def watch_for(scene, seconds):
    deadline = time.monotonic() + seconds
    while True:
        scene.note_bpf_objects()
        if (left := deadline - time.monotonic()) <= 0:
            return
        time.sleep(min(left, 0.005))


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name, marks=case.marks) for case in CASES])
def test_a_killed_dowse_leaves_nothing_behind(tmp_path, case):
    dice, start_up = dice_for(case), time_to_go_live(tmp_path, case)
    bpf_objects = set()
    for _ in range(KILLS_PER_CASE):
        # With -c, a dowse that is told to end takes the target with it.
        phase = dice.choice(["starting", "running", "ending"] if case.attaches else ["starting", "running"])
        fraction = dice.random()
        print(f"killed while {phase}, at {fraction:.3f}")
        with staged(tmp_path, case.attaches) as scene:
            scene.start(*case.arguments)
            if phase != "starting":
                wait_until(lambda: is_live(scene, case), "tracing has started")
            if phase == "ending":
                scene.dowse.terminate()
            watch_for(scene, fraction * (start_up if phase == "starting" else 0.02))
            scene.dowse.kill()
            assert scene.dowse.wait(TIMEOUT_S) == -signal.SIGKILL or phase == "ending", scene.messages
            scene.check_the_target_is_free()
            scene.check_the_target_ends_as_if_untraced()
            bpf_objects |= scene.bpf_objects
    wait_until(lambda: not any(bpf_object_exists(*each) for each in bpf_objects), "the BPF objects are gone")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_target_that_dies_during_attach_ends_dowse_cleanly(tmp_path, case):
    dice, start_up = dice_for(case), time_to_go_live(tmp_path, case)
    for _ in range(4):
        with staged(tmp_path, case.attaches) as scene:
            scene.start(*case.arguments)
            time.sleep(dice.random() * start_up)
            if scene.attached:
                scene.attached.kill()
                if dice.random() < 0.5:  # Otherwise it stays a zombie.
                    scene.attached.wait()
            else:
                wait_until(lambda: kill_the_child(scene.dowse), "dowse has started the target")
            assert scene.dowse.wait(TIMEOUT_S) in (0, 1, 128 + signal.SIGKILL), scene.messages
            assert "not permitted" not in scene.messages
            assert scene.dowse.returncode != 1 or scene.messages.startswith("dowse: ")
            wait_until(lambda: all(status(pid, "State") == "Z" for pid in scene.survivors()), "nothing runs")


def kill_the_child(dowse):
    """The target is the first. The process that holds its threads comes later."""
    for pid in read(f"/proc/{dowse.pid}/task/{dowse.pid}/children").split()[:1]:
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
            return True
    return dowse.poll() is not None
