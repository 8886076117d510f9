"""Each block_on as a task, against the clocks and counts of programs/src/bin/block_on.rs."""
import collections
import functools
import json
import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from pytest import approx

from async_rust.building import program
from support import dowse, needs_bpf
from tools.attaching import start

pytestmark = needs_bpf

Truth = collections.namedtuple("Truth", "calls polls life compute db_query reply")

# The scenes that serve one request, and the names of their futures.
SERVING = {scene: scene for scene in (
    "on_tokio::multi_thread", "on_tokio::current_thread", "on_tokio::handle", "on_tokio::local_set",
    "on_tokio::run_until", "on_tokio::boxed", "on_smol::async_io", "on_smol::futures_lite", "on_smol::executor",
    "on_smol::global", "on_async_std", "on_futures")}
SERVING["on_tokio::panics"] = "on_tokio::panics::{block#0}"
SERVING["on_tokio::nested"] = "on_tokio::nested::{block#0}::{block#0}"
REPEATING = ("on_tokio::many", "on_smol::many")
SCENES = (*SERVING, *REPEATING, "on_tokio::starved", "on_tokio::plumbing")


class Report:
    def __init__(self, *arguments):
        done = dowse("async", "-x", "oformat=json", *arguments)
        self.found, = (item["async"] for probe in json.loads(done.stdout)["dtrace"]["probes"]
                       for item in probe.get("output", []) if "async" in item)
        self.truth, self.messages = {}, []
        for line in done.stderr.splitlines():
            if line.startswith("truth "):
                _, scene, numbers = line.split(maxsplit=2)
                self.truth[scene] = Truth(*json.loads(numbers))
            else:
                self.messages.append(line)
        self.block_ons = {task["name"].removeprefix("block_on::"): task for task in self.found["tasks"]
                          if task["class"] == "block_on"}

    def counts(self, name):
        return [self.block_ons[name][key] for key in ("spawned", "finished", "live", "polls")]

    def waits(self, name):
        """By the chain's frames below the future."""
        rows = [row for row in self.found["waits"] if row["task"] == f"block_on::{name}"]
        assert all(row["chain"][0] == row["task"] for row in rows)
        return {";".join(row["chain"][1:]).replace("block_on::", ""): row for row in rows}

    def check_times(self, scene):
        truth, task = self.truth[scene], self.block_ons[SERVING[scene]]
        assert self.counts(SERVING[scene]) == [1, 1, 0, truth.polls]
        idle = task["waiting_ns"] + task["queued_ns"]
        assert task["busy_ns"] >= 0.95 * truth.compute and idle >= 0.95 * (truth.db_query + truth.reply)
        # What block_on does after the last poll is in no clock of the future's.
        last = self.waits(SERVING[scene]).get("[ended]", {"waiting_ns": 0, "queued_ns": 0})
        life = task["busy_ns"] + task["probes_ns"] + idle - last["waiting_ns"] - last["queued_ns"]
        assert life == approx(truth.life, rel=0.05)
        wakes = [row["count"] for row in self.found["wakes"]
                 if row["task"] == task["name"] and row["waker_class"] == "thread"]
        assert sum(wakes) >= 1

    def check_chains(self, scene):
        waits = self.waits(SERVING[scene])
        for name in ("db_query", "reply"):
            row = waits[f"{name};Alarm"]
            assert row["waiting_ns"] + row["queued_ns"] == approx(getattr(self.truth[scene], name), rel=0.05)

    def check_repeats(self):
        """One more block_on of each scene awaits the same function twice."""
        calls, polls = (sum(self.truth[scene][i] for scene in REPEATING) for i in (0, 1))
        assert self.counts("lookup") == [calls, calls, 0, polls] and calls == 200
        assert [self.counts(scene) for scene in REPEATING] == [[1, 1, 0, 3]] * 2


@functools.cache
def traced():
    return Report("--", program("block_on"), *SCENES)


def parked(path, scene):
    with ExitStack() as stack:
        target = start(stack, path, scene, stdout=subprocess.PIPE, env={**os.environ, "PARK": "600000"})
        assert target.stdout.readline() == "parking\n"
        # The runtime may have one thread, and the alarm has another. Only in a park is each of them asleep.
        while any(path.read_text().rpartition(")")[2].split()[0] != "S"
                  for path in Path(f"/proc/{target.pid}/task").glob("*/stat")):
            time.sleep(0.01)
        return Report("-d", "100ms", "-p", target.pid)


def check_parked(path, scene):
    report = parked(path, scene)
    task = report.block_ons[SERVING[scene]]
    assert report.counts(SERVING[scene]) == [0, 0, 1, 0] and task["older"] == 1
    assert report.waits(SERVING[scene])["reply;Alarm"]["waiting_ns"] == approx(report.found["elapsed_ns"], rel=0.05)


@pytest.mark.parametrize("scene", SERVING)
def test_a_call_is_a_task_whose_waits_go_to_its_awaits(scene):
    traced().check_times(scene)
    traced().check_chains(scene)


def test_each_of_many_calls_is_a_task_and_an_await_of_the_same_function_is_none():
    traced().check_repeats()


def test_it_is_queued_from_its_wake_while_a_task_has_the_thread():
    report, scene = traced(), "on_tokio::starved"
    assert report.waits(scene)["tokio::sync::oneshot::Receiver"]["queued_ns"] >= 0.95 * report.truth[scene].compute
    assert [row["waker"] for row in report.found["wakes"] if row["task"] == f"block_on::{scene}"] == [
        f"block_on::{scene}::{{block#0}}"]


def test_the_executors_own_calls_are_no_tasks():
    expected = {*SERVING.values(), *REPEATING, "lookup", "on_tokio::starved", "on_tokio::nested", "async_task::Task"}
    assert set(traced().block_ons) == expected and not traced().messages


@pytest.mark.parametrize("scene", ["on_tokio::multi_thread", "on_tokio::current_thread", "on_async_std"])
def test_one_that_is_older_than_the_trace_is_found_where_it_waits(scene):
    check_parked(program("block_on"), scene)
