"""`dowse latency` on async functions, in a release build."""
import re
import subprocess

import pytest
from async_rust.building import PROGRAMS, program
from async_rust.latency_truth import BLOCKS, MS, Report
from support import dowse, needs_bpf, run
from tools.latency_reports import folded, total, weight

pytestmark = needs_bpf


@pytest.fixture(scope="module")
def timed():
    return program("timed", "tokio")


def line_of(text):
    lines = (PROGRAMS / "src/bin/timed.rs").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_an_inlined_function_is_timed_and_its_slow_call_explained(timed):
    assert "timed::db_query::{{closure}}\n" not in run("nm", "-C", timed).stdout
    report = Report(timed, "timed::db_query", "--over", "100ms")
    report.check("db_query")
    call = report.calls[0]
    assert report.is_near("db_query", call.ns, report.truths["db_query"][-1], report.started["db_query"])
    assert re.fullmatch(r"task \d+, timed::handle, of process \d+", call.place)
    assert call.split["waiting"] > 140 * MS
    assert call.frames("waiting") == ["tokio::time::Sleep",
                                      f"timed::fetch_rows (timed.rs:{line_of('The slow await')})",
                                      f"timed::db_query (timed.rs:{line_of('fetch_rows(time).await')})"]


def test_a_pattern_takes_every_shape_of_call_and_plain_functions_too(timed):
    report = Report(timed, "timed::[Dbcdhlns]*[!n}]")
    for name in ("handle", "db_query", "lookup", "never_waits", "shared", "descend", "boxed", "scenes", "load"):
        report.check(name)
    assert report.summary("compress")["count"] == 1
    assert "and are not timed:\n  timed`timed::stuck: 1\nCalls in progress" in report.text


def test_calls_that_time_out_are_cancelled(timed):
    report = Report(timed, "timed::impatient")
    report.check("impatient")
    assert report.total("were cancelled") == report.started["impatient"] - len(report.truths["impatient"]) > 0
    assert not report.total("in progress")


def test_an_aborted_call_and_one_in_progress_are_not_timed(timed):
    report = Report(timed, "timed::stuck")
    assert "count " not in report.text and report.started["stuck"] == 2
    assert (report.total("were cancelled"), report.total("in progress at the end")) == (1, 1)
    [call] = report.calls
    assert call.is_in_progress and call.ns > report.truths["mixed"][0]
    assert call.frames("waiting")[-1] == f"timed::stuck (timed.rs:{line_of('pending::<()>')})"


def test_time_in_polls_is_split_and_drawn(timed, tmp_path):
    graph = tmp_path / "graph.folded"
    report = Report(timed, "timed::mixed", "--top", "1", "-o", graph)
    [call] = report.calls
    assert report.is_near("mixed", call.ns, report.truths["mixed"][0])
    split = call.split
    # Its task blocks twice more, just before and after it.
    assert 59 * MS < split["blocked"] < 120 * MS and split["waiting"] + split["queued"] > 49 * MS
    assert split["running"] + split["runnable"] > 39 * MS
    profile = folded(graph)
    assert sum(profile.values()) == call.ns
    assert weight(profile, "timed::mixed", "tokio::time::Sleep", "[queued]") == split["queued"]
    # A sample may fall in the poll of Sleep itself.
    sleep = sum(ns for stack, ns in profile.items() if stack.endswith(";timed::mixed;tokio::time::Sleep"))
    assert split["waiting"] <= sleep <= split["waiting"] + split["running"]
    assert 59 * MS < weight(profile, "timed::mixed", "clock_nanosleep", "[blocked]") <= split["blocked"]
    assert weight(profile, "timed::compress") > 0.8 * split["running"]


def test_what_cannot_be_followed_is_refused_and_the_remedy_works(timed):
    error = dowse("latency", "timed::triple", "--", timed, status=1).stderr
    assert "nothing but arithmetic is left of it" in error and "Pin<Box<dyn Future>>" in error
    assert Report(timed, "timed::quadruple").summary("quadruple")["count"] == 4


def test_it_has_no_label(timed):
    assert "takes no --label" in dowse("latency", "--label", "arg0", "timed::handle", "--", timed, status=2).stderr


def test_blocks_and_async_closures_are_timed_whole_beside_a_plain_closure_of_their_name(timed):
    report = Report(timed, "timed::with_blocks::{{closure}}::*", scene="oddities")
    report.check_blocks()
    report.check("with_blocks::{{closure}}::{{closure}}", "plain_closure")
    assert report.text.count(": count ") == len(BLOCKS) + 1


@pytest.mark.parametrize("operand, name, truth", [
    ("timed::with_blocks::{block#2}::{block#0}", "with_blocks::{block#2}::{block#0}", "inner_block"),
    ("timed::start_worker", "start_worker#0", "worker"),
    ("tokio::sync::Mutex::lock", "Mutex<T>::lock", "lock")])
def test_a_name_that_dowse_async_prints_is_an_operand(timed, operand, name, truth):
    Report(timed, operand, scene="oddities").check(name, truth)


def test_a_poll_method_is_a_plain_function(timed):
    assert Report(timed, "timed::Countdown::poll", scene="oddities").summary("poll")["count"] == 3


def test_calls_says_that_it_times_a_body_by_its_polls(timed):
    done = dowse("calls", "--time", "timed::with_blocks::*", "--", timed, "oddities")
    assert "a call of such a body is only one poll" in done.stderr


def test_a_call_that_only_the_awaits_show_marks_the_report(timed):
    """A symbol takes one instance of a generic function, and the awaits name both alike."""
    symbols = set(re.findall(rb"_ZN5timed4vary28_[\w$]+E", timed.read_bytes()))
    assert len(symbols) == 2
    text = dowse("latency", min(symbols).decode(), "--", timed, "oddities").stdout
    assert "timed::vary: count 1," in text
    assert re.search(r"INCOMPLETE.* polls left a task in a call that was not seen to begin", text)


def test_a_call_that_is_set_aside_shows_what_its_task_awaited(timed):
    report = Report(timed, "timed::put_off", "--top", "1", scene="set_aside")
    report.check("put_off")
    assert re.search(r"% waiting while its task was in these awaits, which do not show this call\n"
                     r" +tokio::time::Sleep\n +timed::other_work .*\n +timed::postpone ", report.calls[0].text)


def test_calls_that_are_stuck_since_before_an_attach_are_listed(timed):
    with subprocess.Popen([timed, "hang"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            text = dowse("latency", "-d", "200ms", "--over", "100ms", "timed::stuck", "-p", process.pid).stdout
        finally:
            process.kill()
    assert total(text, "began before tracing") == total(text, "still in progress") == 2
    assert re.search(r"2 from before tracing  timed::stuck\n.*\n    still waiting in\n(.*\n)?"
                     rf" +timed::stuck \(timed.rs:{line_of('pending::<()>')}\)", text)
