"""--wall and --off-cpu cover each thread's life once, in the state that it was in."""
import signal
import time
from itertools import groupby

import pytest
from bpf_events import (BLOCKED, MS, RATE, RUNNABLE, RUNNING, SCENES, UNKNOWN, Recording, attached, await_saved,
                        ready, record, roles_in, seams, time_in)
from machine.working import go_on, started
from support import needs_bpf

pytestmark = needs_bpf


@pytest.fixture(scope="module")
def lives(tmp_path_factory):
    recording = record(tmp_path_factory.mktemp("lives"), "--wall", "-F", RATE, SCENES, "lives", 2200)
    assert recording.lost == 0
    return [(role, recording.threads[role.tid]) for role in roles_in(recording.stdout)]


def life_of(name, lives):
    return next((role, events) for role, events in lives if role.name == name)


@pytest.mark.guest
def test_every_moment_of_a_life_is_in_exactly_one_event(lives):
    assert len(lives) == 54
    for role, events in lives:
        assert role.created < events[0].time < role.start and role.end < events[-1].end
        assert seams(events) == []
        assert all(event.weight == event.duration and event.pid == role.pid for event in events)
        assert (events[0].state, events[-1].state) == (RUNNABLE, RUNNING)
        assert {event.cpu for event in events[1:]} == {role.cpu}


@pytest.mark.guest
def test_a_long_wait_comes_in_pieces_and_counts_once(lives):
    _, events = life_of("sleeper", lives)
    spells = [list(spell) for _, spell in groupby(events, lambda event: event.state)]
    pieces = max(spells, key=lambda spell: time_in(spell, BLOCKED))
    assert time_in(pieces, BLOCKED) >= 2190 * MS
    assert len(pieces) >= 2 and [piece.number for piece in pieces] == [1] + [0] * (len(pieces) - 1)
    woken = spells[spells.index(pieces) + 1][0]
    assert (woken.state, woken.number) == (RUNNABLE, 0)


@pytest.mark.parametrize("name", ["spinner", "rival"])
def test_a_thread_that_shares_its_cpu_is_runnable_and_not_blocked(lives, name):
    role, events = life_of(name, lives)
    assert time_in(events, RUNNING) == pytest.approx(role.cpu_ns, rel=0.05)
    assert time_in(events, RUNNABLE) > role.cpu_ns / 2 and time_in(events, BLOCKED) < role.cpu_ns / 10


def test_a_thread_with_no_sample_has_its_time_as_unsampled(lives):
    briefs = [[event for event in events if event.state == RUNNING] for role, events in lives if role.name == "brief"]
    for events in briefs:
        assert time_in(events, RUNNING) >= 0.25 * MS
        assert {event.is_unsampled for event in events} == {not any(event.number for event in events)}
    assert {events[0].is_unsampled for events in briefs} == {False, True}


def test_bursts_shorter_than_a_period_are_shared_out_fairly(tmp_path):
    recording = record(tmp_path, "--wall", "-F", 1499, SCENES, "two-bursts", 2000)
    short_ns, long_ns = map(int, recording.stdout.split())
    short, long = (sum(weight for stack, weight in recording.profile.stacks.items()
                       if f";{function}" in stack and "schedule_[k]" not in stack)
                   for function in ("short_burst", "long_burst"))
    assert short / (short + long) == pytest.approx(short_ns / (short_ns + long_ns), abs=0.05)
    assert sum(event.weight for event in recording.events if event.is_unsampled) < short_ns / 10


def record_a_second(folder, process):
    before = time.monotonic_ns()
    recording = record(folder, "--wall", "-d", "1s", "-p", process.pid)
    assert 1000 * MS <= recording.elapsed_ns < time.monotonic_ns() - before
    return recording


@pytest.mark.guest
def test_a_thread_that_never_wakes_is_covered_from_start_to_end(tmp_path):
    with ready(SCENES, "bereaved") as target:
        recording = record_a_second(tmp_path, target)
    assert seams(recording.events) == [] and {event.state for event in recording.events} == {BLOCKED}
    assert recording.profile.weight("await_line") == pytest.approx(recording.elapsed_ns, rel=0.02)


def test_a_thread_that_never_sleeps_is_covered_from_start_to_end(tmp_path):
    with started("sh", "-c", "echo; while :; do :; done") as target:
        target.stdout.readline()
        recording = record_a_second(tmp_path, target)
    assert seams(recording.events) == [] and BLOCKED not in {event.state for event in recording.events}
    assert recording.profile.with_unsampled == pytest.approx(recording.elapsed_ns, rel=0.02)


@pytest.mark.guest
def test_a_thread_that_takes_the_first_one_s_id_in_an_exec_goes_on(tmp_path):
    recording = record(tmp_path, "--wall", "-F", RATE, SCENES, "exec-by-thread")
    assert recording.lost == 0 and len(recording.threads) == 2
    assert recording.profile.weight("run_again") >= 19 * MS
    assert 49 * MS <= recording.profile.weight("nap") - 19 * MS
    assert time_in(recording.events, RUNNING, RUNNABLE, BLOCKED) < 2 * recording.elapsed_ns


def test_a_wait_is_saved_before_it_is_over(tmp_path):
    with ready(SCENES, "bereaved") as target, attached(tmp_path, target, "--off-cpu"):
        event = await_saved(tmp_path, 0)[-1]
    assert (event.tid, event.state) == (target.pid, BLOCKED)


def test_states_that_are_lost_leave_unsampled_time_and_no_wrong_time(tmp_path):
    """dowse is stopped while its ring fills, and while one thread ends."""
    with ready(SCENES, "chatter", 60000) as target, attached(tmp_path, target, "--wall") as flame:
        flame.process.send_signal(signal.SIGSTOP)
        go_on(target)
        assert target.stdout.readline() == "ready\n"
        ended = time.monotonic_ns()
        flame.process.send_signal(signal.SIGCONT)
        await_saved(tmp_path, ended)
        go_on(target)
        assert any(stack.startswith("INCOMPLETE") for stack in flame.profile().stacks)
    recording = Recording(tmp_path)
    gap, = (event for event in recording.threads[target.pid] if event.state == UNKNOWN)
    assert seams(recording.threads[target.pid]) == [] and gap.time < ended < gap.end and recording.lost > 10000
    assert all(event.end < ended for event in recording.events if event.tid != target.pid)
