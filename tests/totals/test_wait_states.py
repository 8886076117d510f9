"""Blocked and runnable time are told apart, and each is what the kernel and the program's clock say."""
import re

import pytest
from bpf_events import BLOCKED, RUNNABLE, WAITS, record, report_in, time_in
from support import dowse, needs_bpf

pytestmark = needs_bpf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("states")


@pytest.fixture(scope="module")
def recording(folder):
    return record(folder, "--wall", "-o", folder / "out.pb.gz", "-o", folder / "out.json", WAITS, "compete", 25)


def test_the_split_is_that_of_schedstat(recording):
    told = report_in(recording.stdout)
    events = [event for event in recording.events if event.name == WAITS.name]

    def between(state, start, end):
        return sum(max(min(event.end, told[end]) - max(event.time, told[start]), 0)
                   for event in events if event.state == state)

    runnable = told["end_runnable"] - told["start_runnable"]
    assert 0 < 0.95 * between(RUNNABLE, "start_after", "end_before") <= runnable
    assert runnable <= 1.05 * between(RUNNABLE, "start_before", "end_after")
    # Time that a hypervisor steals from a running thread is in none of the kernel's counts.
    rest = told["end_after"] - told["start_before"] - runnable - (told["end_running"] - told["start_running"])
    assert 0.95 * 25 * 10e6 <= between(BLOCKED, "start_after", "end_before") <= 1.05 * rest


def test_each_wait_ends_in_its_state(recording):
    for state, mark in (BLOCKED, ";[blocked]"), (RUNNABLE, ";[runnable]"):
        marked = sum(weight for stack, weight in recording.profile.stacks.items() if stack.endswith(mark))
        assert marked == time_in(recording.events, state) > 0


@pytest.mark.parametrize("name", ["out.dowse", "out.folded", "out.pb.gz", "out.json"])
def test_every_format_keeps_the_split_and_the_function_that_waited(recording, folder, name):
    split = re.search(r" \([^()]+ blocked, [^()]+ runnable\)", recording.profile.messages)[0]
    listing = dowse("convert", "--unit=ns", "--format=top", folder / name).stdout
    assert listing.splitlines()[0].endswith(split)
    assert re.findall(r"(?m)^ +0 ns +0.00% .* \[(blocked|runnable)\]$", listing) in (["blocked", "runnable"],
                                                                                     ["runnable", "blocked"])
    assert not re.search(r"(?m)^ *[1-9].*\[kernel\]$", listing)
