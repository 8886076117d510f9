"""Runs programs/src/bin/planted.rs under dowse, and compares what dowse says with what the program measured."""
import collections
import json
from typing import NamedTuple

import pytest
from support import dowse

from async_rust.building import PROGRAMS

EXECUTORS = ["multi", "current", "smol"]
SOURCE = PROGRAMS / "src/bin/planted.rs"
# The functions that lead to each await, from its task on.
AWAITS = [("handle", "check_session"), ("handle", "db_query"), ("boxing", "behind_box"), ("timing_out", "too_slow"),
          ("selecting", "winner"), ("selecting", "loser"), ("joining", "longer"), ("joining", "shorter"),
          ("instrumented", "within_span"), ("run", "scenes", "in_block_on")]


def about(ns):
    return pytest.approx(ns, rel=0.05)


class Truth(NamedTuple):
    ns: dict
    spawned: dict
    suspended: dict


def truth_of(output):
    tables = collections.defaultdict(collections.Counter)
    for line in output.splitlines():
        if line.startswith("truth,"):
            _, what, name, amount = line.split(",")
            tables[what][name] = int(amount)
    return Truth(*(tables[what] for what in Truth._fields))


def read_report(path):
    probes = json.loads(path.read_text())["dtrace"]["probes"]
    return next(item["async"] for probe in probes for item in probe.get("output", []) if "async" in item)


def read_stacks(path):
    lines = (line.rpartition(" ") for line in path.read_text().splitlines())
    return [(stack.split(";"), int(ns)) for stack, _, ns in lines]


def report(folder, *command):
    result = dowse("async", "-x", "oformat=json", "-o", folder / "async.json", "--", *command)
    return read_report(folder / "async.json"), truth_of(result.stdout), result.stderr


def flame(folder, *command, options=()):
    result = dowse("flame", "--async", *options, "-o", folder / "async.folded", "--", *command)
    return read_stacks(folder / "async.folded"), truth_of(result.stdout), result.stderr


def ns_under(stacks, root, *frames):
    """Of the task's stacks that have these frames in this order, whatever else is between them."""
    def fits(stack):
        rest = iter(stack)
        return next(rest) == root and all(frame in rest for frame in frames)

    return sum(ns for stack, ns in stacks if fits(stack))


def own(*names):
    return [f"planted::{name}" for name in names]


def assert_same(found, true):
    assert found == true, {name: (found.get(name), true.get(name)) for name in {*found, *true}
                           if found.get(name) != true.get(name)}


def check_awaits(stacks, truth):
    assert_same({path: ns_under(stacks, *own(*path)) for path in AWAITS},
                {path: about(truth.ns[path[-1]]) for path in AWAITS})


def check_lives(stacks, truth):
    """A task with two branches is still counted once."""
    assert_same({task: ns_under(stacks, *own(task)) for task in truth.spawned},
                {task: about(truth.ns[task]) for task in truth.spawned})


def check_faults(stacks, truth):
    assert_same({"queued": ns_under(stacks, "planted::starved", "[queued]"),
                 "blocking_call": ns_under(stacks, *own("blocker", "blocking_call")),
                 "compute": ns_under(stacks, *own("hog", "compute"))},
                {name: about(truth.ns[name]) for name in ("queued", "blocking_call", "compute")})


def rows_of(result):
    return {task["name"].removeprefix("planted::"): task for task in result["tasks"]
            if task["name"].startswith("planted::")}


def check_counts(result, truth):
    def expected(task, count):
        cancelled = count if task == "forgotten" else 0
        return count, count - cancelled, cancelled, 0, truth.suspended[task] + count - cancelled

    assert_same({task: tuple(row[what] for what in ("spawned", "finished", "cancelled", "live", "polls"))
                 for task, row in rows_of(result).items()},
                {task: expected(task, count) for task, count in truth.spawned.items()})


def check_times(result, truth):
    rows = rows_of(result)
    assert_same({task: sum(row[f"{part}_ns"] for part in ("busy", "probes", "queued", "waiting"))
                 for task, row in rows.items()}, {task: about(truth.ns[task]) for task in truth.spawned})
    assert_same({"queued": rows["starved"]["queued_ns"], "blocking_call": rows["blocker"]["longest_poll_ns"],
                 "compute": rows["hog"]["longest_poll_ns"]},
                {name: about(truth.ns[name]) for name in ("queued", "blocking_call", "compute")})


def check_culprits(result, truth):
    first, second = [poll for poll in result["long_polls"] if poll["task"] in own("hog", "blocker")][:2]
    assert_same({poll["task"]: (poll["state"], {*poll["stack"]} & {*own("compute", "blocking_call")})
                 for poll in (first, second)},
                {"planted::hog": ("running", {"planted::compute"}),
                 "planted::blocker": ("blocked", {"planted::blocking_call"})})
    assert_same({wake["task"]: (wake["count"], wake["delay_ns"]) for wake in result["wakes"]
                 if (wake["waker"], wake["task"]) == ("planted::hog", "planted::starved")},
                {"planted::starved": (1, about(truth.ns["queued"]))})
