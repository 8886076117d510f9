"""`dowse async` and `dowse flame --async`, against what programs/src/bin/faults.rs measures of itself."""
import json
import re
import subprocess
from collections import Counter

import pytest
from pytest import approx

from async_rust import building
from support import dowse, needs_bpf

SOURCE = (building.PROGRAMS / "src/bin/faults.rs").read_text().splitlines()
OWN_LINE = re.compile(r"^(\w+) (\d+)\n", re.M)
STATES = {"[queued]", "[running]", "[blocked]", "[runnable]", "[probes]"}
SLOW_AWAIT = ("faults::handle", "faults::db_query", "tokio::time::Sleep")


@pytest.fixture(scope="module")
def program():
    return building.program("faults", "tokio")


def folded(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(weight)
    return stacks


def under(stacks, *start, state=None):
    return sum(ns for stack, ns in stacks.items() if stack[:len(start)] == start and state in (None, stack[-1]))


def row(rows, **wanted):
    found, = (each for each in rows if wanted.items() <= each.items())
    return found


class Run:
    """One run gives the report, the graph and the recording."""

    def __init__(self, folder, *arguments):
        self.recording = folder / "run.dowse"
        done = dowse("async", "-x", "oformat=json", "-o", folder / "run.folded", "-o", self.recording, *arguments)
        self.truth = {name: int(number) for name, number in OWN_LINE.findall(done.stdout)}
        record, = json.loads(OWN_LINE.sub("", done.stdout))["dtrace"]["probes"]
        self.report = record["output"][0]["async"]
        self.stacks = folded((folder / "run.folded").read_text())

    def task(self, name):
        return row(self.report["tasks"], name=f"faults::{name}")

    def counts(self, name):
        return [self.task(name)[key] for key in ("spawned", "older", "finished", "cancelled", "live")]


@pytest.fixture(scope="module")
def faults(program, tmp_path_factory):
    return Run(tmp_path_factory.mktemp("faults"), "--over", "10ms", "--", program, "faults")


@needs_bpf
class TestReport:
    def test_counts_are_exact(self, faults):
        assert faults.counts("handle") == [4, 0, 4, 0, 0]
        assert faults.counts("idle") == [3, 0, 0, 3, 0]
        assert [faults.task(name)["polls"] for name in ("handle", "starved", "listen")] == [8, 1, 2]

    def test_awaits_are_ranked(self, faults):
        times = [each["waiting_ns"] for each in faults.report["waits"]]
        assert times == sorted(times, reverse=True)
        slow = row(faults.report["waits"], task="faults::handle")
        assert (tuple(slow["chain"]), slow["count"]) == (SLOW_AWAIT, 4)
        assert slow["waiting_ns"] + slow["queued_ns"] == approx(faults.truth["query"] - faults.truth["read"], rel=.05)

    def test_a_starved_task_is_queued(self, faults):
        assert faults.task("starved")["queued_ns"] == approx(faults.truth["starved"], rel=.05)

    def test_long_polls_have_their_stacks(self, faults):
        meant_to_block = row(faults.report["tasks"], **{"class": "blocking"})
        assert meant_to_block["longest_poll_ns"] > faults.report["over_ns"]
        assert meant_to_block["name"] not in {each["task"] for each in faults.report["long_polls"]}
        blocking = row(faults.report["long_polls"], task="faults::handle")
        assert (blocking["state"], blocking["count"]) == ("blocked", 4)
        assert blocking["stack"][:3] == ["faults::handle", "faults::db_query", "faults::read_file"]
        assert blocking["ns"] == approx(faults.truth["read"], rel=.05)
        computing = row(faults.report["long_polls"], task="faults::hog")
        assert (computing["state"], computing["stack"][:2]) == ("running", ["faults::hog", "faults::crunch"])
        assert computing["ns"] == approx(faults.truth["crunch"], rel=.05)

    def test_wakers_are_tasks_threads_or_the_runtime(self, faults):
        wakes = faults.report["wakes"]
        timer = row(wakes, task="faults::handle")
        assert (timer["waker_class"], timer["leaf"], timer["count"]) == ("runtime", "tokio::time::Sleep", 4)
        channel = row(wakes, task="faults::consume")
        assert (channel["waker_class"], channel["waker"], channel["count"]) == ("task", "faults::produce", 6)
        bell = row(wakes, task="faults::listen")
        assert (bell["waker_class"], bell["waker"], bell["count"]) == ("thread", "ringer", 1)

    def test_the_worker_adds_up(self, faults):
        worker, = faults.report["workers"]
        tasks = [each for each in faults.report["tasks"] if each["class"] != "blocking"]
        for key in ("polls", "busy_ns", "blocked_ns", "runnable_ns"):
            assert worker[key] == sum(each[key] for each in tasks)
        assert worker["held_by"] == max(tasks, key=lambda each: each["busy_ns"])["name"]
        assert worker["busy_ns"] < worker["lived_ns"]

    def test_text_fits_a_terminal(self, program, tmp_path):
        dowse("async", "--lines", "-o", tmp_path / "report.txt", "--", program, "pool")
        text = (tmp_path / "report.txt").read_text()
        assert max(map(len, text.splitlines())) <= 120
        assert re.search(r"^ +4 +4 +0 +0 +8 .* faults::handle$", text, re.M)
        assert re.search(r"faults::handle \(faults.rs:\d+\) > faults::db_query \(faults.rs:\d+\)", text)
        assert re.search(r"^  faults::handle, in a blocking call: .* in 4 polls", text, re.M)
        assert "thread ringer -> faults::listen at tokio::sync::oneshot::Receiver" in text


@needs_bpf
class TestGraph:
    def test_each_life_is_there_once(self, faults):
        lives = Counter()
        for task in faults.report["tasks"]:
            lives[task["name"]] += task["busy_ns"] + task["probes_ns"] + task["queued_ns"] + task["waiting_ns"]
        assert {stack[0] for stack in faults.stacks} == set(lives)
        assert {name: under(faults.stacks, name) for name in lives} == lives

    def test_a_function_is_as_wide_as_all_its_time(self, faults):
        assert under(faults.stacks, *SLOW_AWAIT[:2]) == approx(faults.truth["query"], rel=.05)
        assert under(faults.stacks, *SLOW_AWAIT[:2], "faults::read_file") == approx(faults.truth["read"], rel=.05)
        assert under(faults.stacks, "faults::hog", "faults::crunch") == approx(faults.truth["crunch"], rel=.05)

    def test_states(self, faults):
        assert faults.stacks[SLOW_AWAIT] == faults.task("handle")["waiting_ns"]
        assert faults.stacks["faults::starved", "[queued]"] == faults.task("starved")["queued_ns"]
        assert under(faults.stacks, "faults::handle", state="[blocked]") == faults.task("handle")["blocked_ns"] > 0
        assert not [stack for stack in faults.stacks if STATES & set(stack[:-1])]

    def test_the_executor_is_left_out(self, faults):
        frames = {frame for stack in faults.stacks for frame in stack}
        assert not [frame for frame in frames if re.match(r"<?tokio::runtime::|std::rt::|_start|\[truncated", frame)]

    def test_a_recording_keeps_the_lines_of_awaits(self, faults):
        assert folded(dowse("convert", faults.recording, "-o", "-").stdout) == faults.stacks
        query, sleep = (1 + [remark in line for line in SOURCE].index(True) for remark in ("The query", "The slow"))
        stacks = folded(dowse("convert", faults.recording, "--lines", "-o", "-").stdout)
        chain = f"faults::handle (faults.rs:{query})", f"faults::db_query (faults.rs:{sleep})", SLOW_AWAIT[2]
        assert stacks[chain] == faults.stacks[SLOW_AWAIT]

    def test_waiting_looks_different(self, faults):
        svg = dowse("convert", faults.recording, "--format", "svg", "-o", "-").stdout

        def is_warm(name):
            color = re.search(rf"<title>{re.escape(name)} \([^<]*</title><rect [^>]*fill=\"#(\w+)", svg)[1]
            red, _, blue = bytes.fromhex(color)
            return red > blue

        assert is_warm("faults::crunch") and is_warm("[running]") and not is_warm("tokio::time::Sleep")

    def test_flame_follows_a_script_and_sums_up(self, program, tmp_path):
        path = tmp_path / "run.folded"
        done = dowse("flame", "--async", "--focus", "db_query", "-o", path, "--", "sh", "-c", f"{program} nest; true")
        truth = dict(line.split() for line in done.stdout.splitlines())
        assert sum(folded(path.read_text()).values()) == approx(int(truth["query"]), rel=.05)
        assert re.search(r"s waiting, .* queued, .* running, .* blocked, .* runnable, .* in probes\)", done.stderr)
        listed = re.findall(r"%  (\S+)", done.stderr)
        assert "faults::db_query" in listed and "tokio::time::Sleep" not in listed


@needs_bpf
def test_nested_polls_are_the_waiting_of_their_block_on(program, tmp_path):
    run = Run(tmp_path, "--", program, "nest")
    outer = row(run.report["tasks"], **{"class": "block_on"})
    assert outer["blocked_ns"] < run.truth["read"] / 2 < run.task("handle")["blocked_ns"]
    assert run.truth["query"] < under(run.stacks, outer["name"]) < run.truth["all"]


def attached(folder, *command, lines):
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            for _ in range(lines):
                server.stdout.readline()
            return Run(folder, "-d", "300ms", "-p", server.pid)
        finally:
            server.kill()


def check_stuck(run, is_older):
    for name, state, function in ("hang", "blocked", "read_file"), ("spin", "running", "crunch"):
        stuck = row(run.report["long_polls"], task=f"faults::{name}")
        assert (stuck["state"], stuck["in_progress"], stuck["stack"][1]) == (state, 1, f"faults::{function}")
        assert run.counts(name) == [not is_older, is_older, 0, 0, 1]
        # It may have lost its CPU before it came to that function.
        there = under(run.stacks, f"faults::{name}", f"faults::{function}", state=f"[{state}]")
        assert there == approx(stuck["ns"] - under(run.stacks, f"faults::{name}", state="[runnable]"), rel=.05)
        assert row(run.report["workers"], held_by=f"faults::{name}")["longest_poll_ns"] == stuck["ns"]


@needs_bpf
def test_polls_that_never_end(program, tmp_path):
    check_stuck(Run(tmp_path, "-d", "400ms", "--", program, "stuck"), is_older=False)


@needs_bpf
def test_older_tasks_are_counted_apart(program, tmp_path):
    run = attached(tmp_path, program, "serve", lines=1)
    assert run.counts("tick") == [0, 3, 0, 0, 3]
    assert under(run.stacks, "faults::tick") == approx(3 * run.report["elapsed_ns"], rel=.05)


@needs_bpf
def test_losses_mark_the_report_and_the_graph(program, tmp_path):
    done = dowse("async", "-x", "dynvarsize=64", "-x", "oformat=json", "-o", tmp_path / "run.folded", program, "nest")
    records = json.loads(OWN_LINE.sub("", done.stdout))["dtrace"]["probes"]
    assert "dynamic variable drops" in row(records, name="INCOMPLETE")["msg"]
    assert (tmp_path / "run.folded").read_text().startswith("INCOMPLETE")


@needs_bpf
@pytest.mark.parametrize("command", [["async"], ["flame", "--async"]])
def test_no_executor_is_a_plain_error(command, tmp_path):
    done = dowse(*command, "--", "true", status=1, cwd=tmp_path)
    assert "executor" in done.stderr and "async.d" not in done.stderr and ":::" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["--wall", "--off-cpu", "--wakers", "--all", "--flamechart", "--tid",
                                    "--sampler=perf", "--probe=syscall:::entry"])
def test_flame_refuses_what_makes_no_sense(option):
    assert re.search(r"--async|dowse async", dowse("flame", "--async", option, "--", "true", status=2).stderr)
