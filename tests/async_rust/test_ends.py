"""Destructors that block, and block_in_place, against what programs/src/bin/ends.rs measures of itself."""
import pytest
from pytest import approx

from async_rust import building
from async_rust.test_async_tool import Run, row, under
from support import needs_bpf

pytestmark = needs_bpf
# Each has its polls, and how it ends.
DROPPED = {"victim": (1, "cancelled"), "unpolled": (0, "cancelled"), "detached": (1, "finished"),
           "survivor": (1, "cancelled")}


@pytest.fixture(scope="module")
def program():
    return building.program("ends", "tokio", "smol")


def task_of(run, name):
    return row(run.report["tasks"], name=f"ends::{name}")


def check_drops(folder, program, executor):
    run = Run(folder, "--over", "30ms", "--", program, executor)
    assert len(run.report["long_polls"]) == len(DROPPED)
    for name, (polls, outcome) in DROPPED.items():
        task, stall = task_of(run, name), run.truth[name]
        assert (task["spawned"], task["polls"], task[outcome], task["live"], task["older"]) == (1, polls, 1, 0, 0)
        assert task["busy_ns"] == approx(stall, rel=.2) and task["queued_ns"] < stall / 2
        drop = row(run.report["long_polls"], task=task["name"], state="blocked", count=1)
        assert "ends::stall" in drop["stack"]
        assert under(run.stacks, task["name"]) == sum(task[f"{part}_ns"] for part in
                                                      ("busy", "probes", "queued", "waiting"))
        in_stall = sum(ns for stack, ns in run.stacks.items() if stack[0] == task["name"] and "ends::stall" in stack)
        assert in_stall == approx(stall, rel=.2)
    worker, = run.report["workers"]
    assert worker["busy_ns"] == sum(each["busy_ns"] for each in run.report["tasks"])
    assert row(run.report["wakes"], task="ends::listener")["waker"] == "ends::victim"
    assert sum(each["count"] for each in run.report["wakes"] if each["waker"] == "ends::victim") == 2
    return run


@pytest.mark.parametrize("executor", ["tokio", "smol"])
def test_a_destructor_is_its_tasks_busy_time(program, tmp_path, executor):
    assert {each["of"] for each in check_drops(tmp_path, program, executor).report["long_polls"]} == {"drop"}


def test_a_destructor_that_never_returns(program, tmp_path):
    run = Run(tmp_path, "--over", "30ms", "--", program, "stuck")
    drop, = run.report["long_polls"]
    assert (drop["task"], drop["of"], drop["in_progress"]) == ("ends::stuck", "drop", 1)
    assert "ends::stall" in drop["stack"]
    task = task_of(run, "stuck")
    assert (task["polls"], task["live"]) == (1, 1)
    assert task["waiting_ns"] < run.truth["stuck"] <= task["busy_ns"]


def check_in_place(folder, program):
    run = Run(folder, "--over", "30ms", "--", program, "in_place")
    rude, = run.report["long_polls"]
    assert rude["task"] == "ends::rude" and "ends::stall" in rude["stack"]
    assert rude["ns"] == approx(run.truth["rude"], rel=.2)
    for name in "polite", "inner":
        task = task_of(run, name)
        assert min(task["busy_ns"], task["longest_poll_ns"]) > .9 * run.truth[name]
    assert {each["waker_class"] for each in run.report["wakes"] if each["task"] == "ends::inner"} == {"runtime"}
    workers = [each for each in run.report["workers"] if each["name"].startswith("tokio")]
    assert sum(each["polls"] for each in workers) == 5
    assert sum(each["blocked_ns"] for each in workers) == approx(run.truth["rude"], rel=.2)
    assert max(each["longest_poll_ns"] for each in workers) == rude["ns"]
    assert row(run.report["workers"], name="ends")["blocked_ns"] < run.truth["main"] / 2


def test_block_in_place_holds_no_worker(program, tmp_path):
    check_in_place(tmp_path, program)


def test_a_worker_that_comes_back_can_be_blocked(program, tmp_path):
    run = Run(tmp_path, "--over", "30ms", "--", program, "no_heir")
    poll, = run.report["long_polls"]
    assert "ends::stall" in poll["stack"] and poll["ns"] == approx(run.truth["returning"], rel=.2)
