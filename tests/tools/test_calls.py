"""`dowse calls`, and what it and D say of names that have no code to probe."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support import BUILD, FIXTURES, dowse, needs_bpf, run

HERE = Path(__file__).parent
SUBJECT, CALLS = FIXTURES / "tool-subject", FIXTURES / "tool-calls"
NAP_US = 2000


def compiled(tmp_path_factory, source, *command):
    program = tmp_path_factory.mktemp("programs") / Path(source).stem
    run(*command, HERE / source, "-o", program, status=0)
    return program


@pytest.fixture(scope="module")
def thrower(tmp_path_factory):
    return compiled(tmp_path_factory, "thrower.cpp", "g++", "-O2")


@pytest.fixture(scope="module")
def panicker(tmp_path_factory):
    return compiled(tmp_path_factory, "panicker.rs", "rustc", "--edition=2021", "-O")


@pytest.fixture(scope="module")
def futures(tmp_path_factory):
    return compiled(tmp_path_factory, "calls.rs", "rustc", "--edition=2021", "-O")


def tool(*arguments, job, **options):
    return dowse(*arguments, "--", SUBJECT, job, **options)


def table(text):
    """From the function in the last column, without its module, to the numbers before it."""
    rows = (re.fullmatch(r"([-\d ]+\d)  \S+`(.*)", line) for line in text.splitlines())
    return {row[2]: [int(number) for number in row[1].split()] for row in rows if row}


def noted(heading, text):
    """The counts in the list that starts with this word."""
    found = re.search(rf"(?m)^{heading}.*\n((?:  .*\n)+)", text)
    return {name: int(count) for name, count in re.findall(r"`(.*): (\d+)", found[1] if found else "")}


@needs_bpf
class TestCalls:
    COUNTS = {"work_all": 1, "work_recursive": 3, "work_nap": 3, "work_leaf": 3, "work_abandoned": 1}

    def test_counts_the_executable_by_default(self):
        rows = table(tool("calls", job="calls").stdout)
        assert {name: count for name, (count,) in rows.items() if name.startswith("work_")} == self.COUNTS
        assert rows["main"] == [1] and "nanosleep" not in rows

    def test_a_pattern_may_name_a_library(self):
        assert table(tool("calls", "libc.so.6:nanosleep", job="calls").stdout) == {"nanosleep": [3]}

    def test_one_rust_path_covers_every_instance(self, panicker):
        rows = table(dowse("calls", "panicker::parser::*", "--", panicker, status=101).stdout)
        assert sum(count for name, (count,) in rows.items() if "parser::double" in name) == 2
        assert rows["panicker::parser::check"] == [2]

    def test_self_times_add_up_to_the_total(self):
        rows = table(tool("calls", "--time", "work_[anr][lae]*", job="calls").stdout)
        assert {name: row[2] for name, row in rows.items()} == {"work_all": 1, "work_recursive": 3, "work_nap": 3}
        assert rows["work_nap"][0] == rows["work_nap"][1] >= 6000
        rounding = len(rows)
        assert rows["work_all"][1] == pytest.approx(sum(row[0] for row in rows.values()), abs=rounding)
        assert rows["work_recursive"][1] == pytest.approx(rows["work_recursive"][0] + rows["work_nap"][0], abs=rounding)

    @pytest.mark.guest
    def test_flow_recovers_from_longjmp(self):
        lines = tool("calls", "--flow", "work_[al]*", job="calls").stdout.splitlines()[1:-2]
        assert [re.sub(r" \(\d+ us\)", "", line[9:]) for line in lines] == [
            "-> work_all", *["  -> work_leaf", "  <- work_leaf"] * 2, "  -> work_abandoned", "<- work_all",
            "-> work_leaf", "<- work_leaf"]

    def test_flow_does_not_drift_after_abandoned_calls(self):
        lines = tool("calls", "--flow", "a.out:[rw]*_[an]*", job="retries").stdout.splitlines()[1:7]
        assert [re.sub(r" \(\d+ us\)", "", line[9:]) for line in lines] == [
            "-> retry_all", *["  -> work_abandoned"] * 2, "  -> work_nap", "  <- work_nap", "<- retry_all"]

    def test_times_add_up_after_abandoned_calls(self):
        rows = table(tool("calls", "--time", "a.out:[rw]*_*", job="retries").stdout)
        callers = ("retry_all", "retry_deeper")
        assert sum(rows[name][0] for name in (*callers, "retry_once", "work_nap")) == pytest.approx(
            sum(rows[name][1] for name in callers), abs=4)
        assert rows["retry_once"][1] >= 2000

    @pytest.mark.parametrize("pattern, function, count", [
        ("libstdc++:__cxa_throw", "__cxa_throw", 2), ("./thrower:parser::check", "parser::check", 5),
        ("nap", "(anonymous namespace)::nap", 1), ("rest<2>", "rest<2>", 1)])
    def test_names_are_written_as_they_are(self, thrower, pattern, function, count):
        assert table(dowse("calls", pattern, "--", thrower, cwd=thrower.parent).stdout) == {function: [count]}

    @pytest.mark.parametrize("pattern, hint", [("check", "parser::check"), ("parser::chekc", "parser::check")])
    def test_a_path_is_suggested(self, thrower, pattern, hint):
        assert f"did you mean '{hint}'?" in dowse("calls", pattern, "--", thrower, status=1).stderr

    def test_code_that_is_loaded_later(self):
        result = dowse("calls", "-Z", "work_leaf", "--", "sh", "-c", f"exec {SUBJECT} calls")
        assert table(result.stdout) == {"work_leaf": [3]}

    def test_children(self):
        result = dowse("calls", "--children", "work_leaf", "--", "sh", "-c", f"{SUBJECT} calls; {SUBJECT} calls; :")
        assert table(result.stdout) == {"work_leaf": [6]}

    def test_a_running_process_is_left_running(self, tmp_path):
        with subprocess.Popen([SUBJECT, "forever"], stdout=subprocess.PIPE) as subject:
            try:
                subject.stdout.readline()
                dowse("calls", "-p", subject.pid, "--duration", "500ms", "-o", tmp_path / "report")
                assert subject.poll() is None
            finally:
                subject.kill()
        assert list(table((tmp_path / "report").read_text())) == ["work_nap"]

    def test_the_status_is_the_programs(self):
        tool("calls", job="unknown", status=3)

    def test_an_empty_result_is_explained(self):
        assert tool("calls", "work_all", job="tasks").stdout.startswith("No matching function was called.")

    def test_options_reach_the_script(self):
        probes = json.loads(tool("calls", "-x", "oformat=json", "work_leaf", job="calls").stdout)["dtrace"]["probes"]
        rows = probes[-1]["output"][-1]["aggregation-data"]
        assert [(row["keys"], row["count"]) for row in rows] == [(["tool-subject", "work_leaf"], 3)]

    def test_a_misspelt_function_is_an_error(self):
        assert "work_leaf" in tool("calls", "work_laef", job="calls", status=1).stderr


class Times:
    def __init__(self, *command, pattern="a.out:f_*", options=()):
        done = dowse("calls", "--time", *options, pattern, "--", *command)
        assert "dowse:" not in done.stderr, done.stderr
        rows = table(done.stdout)
        self.own, self.total, self.calls = ({name: row[i] for name, row in rows.items()} for i in range(3))
        self.unfinished, self.untimed = noted("Unfinished", done.stdout), noted("Not timed", done.stdout)
        self.clock = {word: int(us) for word, us in re.findall(r"(took|waited) (\d+)", done.stderr)}

    def assert_add_up_to(self, outermost):
        assert sum(self.own.values()) == pytest.approx(self.total[outermost], abs=len(self.own))


@needs_bpf
class TestTimes:
    @pytest.mark.guest
    def test_tail_calls_are_timed_to_the_real_return(self):
        times = Times(CALLS, "tails")
        assert times.calls == {"f_tails": 1, "f_chain": 1, "f_by_pointer": 2, "f_nap": 3}
        assert not times.unfinished and not times.untimed
        assert all(times.total[name] >= NAP_US * count for name, count in times.calls.items())
        assert 3 * NAP_US <= times.own["f_nap"] <= times.total["f_tails"] <= times.clock["took"]
        times.assert_add_up_to("f_tails")

    def test_functions_of_the_c_library_that_share_their_code(self):
        times = Times("ls", "/", pattern="libc:*mem*cpy*")
        assert times.calls["memcpy"] > 0 and 0 not in times.calls.values() and not times.untimed

    def test_a_deep_recursion(self):
        times = Times(CALLS, "recursion", 100000)
        assert times.calls == {"f_down": 100001, "f_nap": 1} and not times.unfinished and not times.untimed
        assert NAP_US <= times.total["f_down"] <= times.clock["took"]
        times.assert_add_up_to("f_down")

    def test_abandoned_calls_neither_pile_up_nor_pass_for_unfinished(self):
        times = Times(CALLS, "jumps", 1000, options=["-x", "dynvarsize=64k"])
        assert times.untimed == {"f_jump": 3000} and not times.unfinished
        assert times.total["f_jump"] == 0 and times.total["f_nap"] >= NAP_US

    def test_exceptions(self, thrower):
        times = Times(thrower, pattern="parser::check")
        assert times.calls == {"parser::check": 5} and times.untimed == {"parser::check": 2} and not times.unfinished

    def test_a_panic(self, futures):
        times = Times(futures, pattern="calls::give_up")
        assert times.untimed == {"calls::give_up": 1} and not times.unfinished

    def test_a_rust_function_that_ends_in_a_sleep(self, futures):
        assert Times(futures, pattern="calls::nap").total["calls::nap"] >= 2 * NAP_US

    def test_calls_in_progress_have_their_time_so_far(self):
        times = Times(CALLS, "stuck")
        assert times.calls == {"f_stuck": 5, "f_nap": 3}
        assert times.unfinished == {"f_stuck": 2} and not times.untimed
        assert times.own["f_stuck"] >= times.clock["waited"]
        times.assert_add_up_to("f_stuck")

    def test_a_call_that_another_coroutine_interrupts(self):
        times = Times(CALLS, "coroutine")
        assert NAP_US <= times.total["f_nap"] <= times.total["f_yield"] <= times.clock["took"]
        assert not times.unfinished and not times.untimed


@needs_bpf
@pytest.mark.parametrize("options", [pytest.param([], marks=pytest.mark.guest), ["-Z"], ["--time"], ["--children"]])
def test_probes_outlast_an_exec_by_a_second_thread(options):
    done = dowse("calls", *options, "a.out:f_nap", "--", CALLS, "exec")
    assert table(done.stdout)["f_nap"][-1] == 6 and "dowse:" not in done.stderr


@needs_bpf
class TestNames:
    @pytest.mark.parametrize("tool", [["calls"], ["calls", "--time"], ["latency"]])
    def test_a_name_that_is_only_inlined(self, tool):
        lines = dowse(*tool, "only_inlined", "--", CALLS, "inlined", status=1).stderr.splitlines()
        assert lines[:2] == ["dowse: no function matches 'only_inlined'",
                             "only_inlined has no code of its own in tool-calls: it has been inlined into host"]
        assert len(lines) == 3 and "noinline" in lines[2]

    def test_d_says_so_too(self):
        done = dowse("-n", "pid$target::only_inlined:entry", "-c", f"{CALLS} inlined", status=1)
        assert "it has been inlined into host" in done.stderr

    def test_inlined_copies_are_named(self):
        done = dowse("calls", "also_inlined", "--", CALLS, "inlined")
        assert table(done.stdout) == {"also_inlined": [1]}
        assert done.stderr.count("some calls of also_inlined will not be seen: it has also been inlined into host") == 1

    @pytest.mark.parametrize("command", [["calls", "nonesuch"], ["latency", "none:f"], ["latency", "a:b:c:d", "END"]])
    def test_no_match_shows_no_script(self, command):
        error = dowse(*command, "--", CALLS, "tails", status=1).stderr
        assert re.match("dowse: no (function|probe) matches", error) and not re.search(r"\.d\b|\$target|\^", error)

    @pytest.mark.parametrize("tool", [["calls", "--time"], ["latency"]])
    @pytest.mark.parametrize("name", ["calls::fetch", "calls::store"])
    def test_an_async_function_is_not_timed(self, futures, tool, name):
        error = dowse(*tool, name, "--", futures, status=1).stderr
        assert f"{name} is an async function" in error and f"its body is {name}::{{" in error and "$target" not in error

    def test_its_calls_and_its_polls_can_be_had(self, futures):
        done = dowse("calls", "calls::fetch", "--", futures)
        assert table(done.stdout) == {"calls::fetch": [1]}
        body = re.search(r"its body is (\S+),", done.stderr)[1]
        done = dowse("calls", "--time", body, "--", futures)
        assert table(done.stdout)[body][1] >= NAP_US and "only one poll" in done.stderr

    def test_an_async_block_makes_no_async_function(self, futures):
        assert Times(futures, pattern="calls::blocking").total["calls::blocking"] >= NAP_US


@needs_bpf
def test_the_times_of_goroutines_are_marked(tmp_path):
    program = tmp_path / "goroutines"
    run("go", "build", "-o", program, HERE / "goroutines.go", status=0,
        env=os.environ | {"GOCACHE": str(BUILD / "go-cache"), "GOPROXY": "off", "GOFLAGS": ""})
    counts = dowse("calls", "main.yield", "--", program).stdout
    assert table(counts) == {"main.yield": [4]} and "INCOMPLETE" not in counts
    for option in "--time", "--flow":
        text = dowse("calls", option, "main.yield", "--", program).stdout
        assert text.count("INCOMPLETE, so the numbers may be wrong: goroutines is in Go") == 1
