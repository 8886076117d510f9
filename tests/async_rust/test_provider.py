"""The async provider on tokio, against the program's own counts and clocks."""
import collections
import shutil
import subprocess

import pytest

from async_rust.building import program
from support import DOWSE, FIXTURES, dowse, needs_bpf, run

pytestmark = needs_bpf

Truth = collections.namedtuple("Truth", "spawned polls finished dropped busy_ns idle_ns")
Seen = collections.namedtuple("Seen", "spawned started done finished ended wakes waited queued busy nested lived")
SCRIPT = r"""
async$target:::spawn { @spawned[args[1]] = count(); }
async$target:::poll-start { @started[args[1]] = count(); }
async$target:::poll-start, async$target:::complete { @waited[args[1]] = sum(arg3); @queued[args[1]] = sum(arg4); }
async$target:::poll-done { @done[probefunc] = count(); @busy[probefunc] = sum(arg3); @nested[probefunc] = sum(arg4); }
async$target:::wake { @wakes[args[1]] = count(); }
async$target:::complete { @finished[args[1]] = sum(!arg6); @ended[args[1]] = count(); @lived[args[1]] = sum(arg7); }
END { printa("seen\t%s\t%@d %@d %@d %@d %@d %@d %@d %@d %@d %@d %@d\n", @spawned, @started, @done, @finished, @ended,
             @wakes, @waited, @queued, @busy, @nested, @lived); }
"""


def provider():
    return program("provider", "tokio")


class Trace:
    def __init__(self, path, scene, workers, count=0):
        result = dowse("-qn", SCRIPT, "-c", f"{path} {scene} {workers} {count}")
        self.messages, self.truth, self.seen, self.notes = result.stderr, {}, {}, {}
        for line in filter(None, result.stdout.splitlines()):
            if line.startswith("seen\t"):
                _, name, numbers = line.split("\t")
                self.seen[name.removeprefix("provider::")] = Seen(*map(int, numbers.split()))
            elif line.startswith("truth "):
                _, name, *numbers = line.split()
                self.truth[name] = Truth(*map(int, numbers))
            else:
                name, number = line.split()
                self.notes[name] = int(number)

    def assert_exact(self):
        assert self.truth
        for name, truth in self.truth.items():
            seen = self.seen[name]
            finished = truth.spawned if name == "Panicking" else truth.finished
            assert seen[:5] == (truth.spawned, truth.polls, truth.polls, finished, truth.dropped), name
        for name, seen in self.seen.items():
            assert seen.waited + seen.queued + seen.busy + seen.nested == seen.lived, name


@pytest.mark.parametrize("workers", [0, 2])
def test_counts_are_exact_and_times_cover_each_life(workers):
    trace = Trace(provider(), "stress", workers, 1000)
    trace.assert_exact()
    assert trace.messages == ""
    assert 0 < trace.seen["Hasty"].finished < trace.seen["Hasty"].ended
    assert (trace.seen["Restless"].wakes, trace.seen["Restless"].waited) == (0, 0)


def test_each_poll_but_the_first_has_its_wake_and_waker():
    script = """
        async$target::*Pong:wake { woken[arg0] = arg3; }
        async$target::provider.Ping:spawn { ping = arg0; ping_kind = arg2; }
        async$target::*Pong:poll-start /arg9 > 1/ {
            @ = sum(woken[arg0] == ping && arg6 == ping_kind && arg7 == tid); woken[arg0] = 0; }
        END { printa("woken %@d\\n", @); }"""
    output = dowse("-qn", script, "-c", f"{provider()} rally 0 500").stdout
    assert "truth Pong 1 502 " in output and "woken 501\n" in output


def test_waiting_ends_at_the_wake():
    trace = Trace(provider(), "planted", 0)
    sleeper, queued = trace.seen["Sleeper"], trace.notes["queued"]
    assert sleeper.queued == pytest.approx(queued, rel=0.05)
    assert sleeper.waited == pytest.approx(trace.truth["Sleeper"].idle_ns - queued, rel=0.05)
    assert trace.seen["Blocker"].busy == pytest.approx(trace.truth["Blocker"].busy_ns, rel=0.05)


def test_nested_polls_local_tasks_and_closures():
    trace = Trace(provider(), "nested", 2)
    trace.assert_exact()
    outer = trace.seen["Outer"]
    assert outer.nested >= trace.truth["Inner"].busy_ns
    assert outer.busy + outer.nested == pytest.approx(trace.truth["Outer"].busy_ns, rel=0.05)
    assert trace.seen["nested::{block#0}"][:5] == (1, 1, 1, 1, 1)
    assert not [name for name in trace.seen if "worker" in name]


def test_tasks_end_with_their_program(tmp_path):
    output = tmp_path / "tasks.folded"
    result = dowse("flame", "--async", "-o", output, "--", provider(), "quit", 0, 1)
    parked = sum(int(line.rsplit(" ", 1)[1]) for line in output.read_text().splitlines() if "Parked" in line)
    assert 100e6 < parked < int(result.stdout.split()[1]) + 250e6, "the next program runs for 500 ms"


def test_older_tasks_have_no_spawn():
    script = """BEGIN { printf("tracing\\n"); }
        async$target::*P[aio]*:spawn, async$target::*P[aio]*:complete { @[probefunc, probename, arg8] = count(); }
        tick-10ms /!told++/ { printf("adopted\\n"); }
        END { printa("%s %s %d %@d\\n", @); }"""
    pipes = {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([provider(), "later", "2", "50"], stdin=subprocess.PIPE, **pipes) as target:
        assert target.stdout.readline() == "ready\n"
        with subprocess.Popen([DOWSE, "-qn", script, "-p", str(target.pid)], **pipes) as tracer:
            begun = [tracer.stdout.readline(), tracer.stdout.readline()]
            target.communicate("\n")
            lines = tracer.communicate()[0].splitlines()
    assert begun == ["tracing\n", "adopted\n"]
    assert set(filter(None, lines)) == {"provider::Parked complete 2 50"} | {
        f"provider::{name} {probe} 0 1" for name in ("Ping", "Pong") for probe in ("spawn", "complete")}


def test_children_are_followed():
    script = 'async$target::*Ping:complete { @[pid] = count(); } END { printa("pings %@d\\n", @); }'
    command = f"{provider()} rally 2 5"
    output = dowse("-x", "followchildren", "-qn", script, "-c", f"sh -c '{command}; {command}; true'").stdout
    assert output.count("pings 1\n") == 2


def test_probes_are_listed_once_with_their_types():
    lines = dowse("-lvn", "async$target::provider.Ping:", "-c", provider()).stdout.splitlines()
    assert [line.split()[-2:] for line in lines if " async" in line] == [
        ["provider::Ping", name]
        for name in ("spawn", "poll-start", "poll-done", "wake", "complete", "drop-start", "drop-done", "hand-over")]
    assert "\t\targs[1]: string" in lines


def refusal(path):
    return dowse("-qn", "async$target:::spawn", "-c", path, status=1).stderr


def test_a_program_with_no_tasks_is_explained(tmp_path):
    assert "is not a Rust program" in refusal(FIXTURES / "user-calls")
    copy = shutil.copy(provider(), tmp_path)
    run("strip", "--strip-debug", copy, status=0)
    assert "Build it with debug = 2" in refusal(copy)
    run("strip", copy, status=0)
    assert "provider is stripped" in refusal(copy)


def test_another_executor_is_explained(tmp_path):
    source = tmp_path / "own.rs"
    source.write_text("""
        use std::future::Future;
        async fn work() { std::future::pending().await }
        fn main() {
            let future: &dyn Future<Output = ()> = &work();
            println!("{:p}", unsafe { std::ptr::read_volatile(&future) });
        }""")
    run("/usr/bin/rustc", "--edition=2021", source, "-o", tmp_path / "own", status=0)
    assert "own has async functions, but no known executor; dowse follows tokio" in refusal(tmp_path / "own")
