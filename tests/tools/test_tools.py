"""Each ready-made tool on programs whose behaviour is known. Times are checked only against what must hold."""
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, dowse, needs_bpf, run

HERE = Path(__file__).parent
SUBJECT = FIXTURES / "tool-subject"
MS = 1000000


@pytest.fixture(autouse=True)
def no_rust_backtraces(monkeypatch):
    """Printing one makes very many calls and allocations."""
    monkeypatch.delenv("RUST_BACKTRACE", raising=False)


@pytest.fixture(scope="module")
def thrower(tmp_path_factory):
    program = tmp_path_factory.mktemp("cpp") / "thrower"
    run("g++", "-O2", HERE / "thrower.cpp", "-o", program, status=0)
    return program


@pytest.fixture(scope="module")
def panicker(tmp_path_factory):
    program = tmp_path_factory.mktemp("rust") / "panicker"
    run("rustc", "--edition=2021", "-O", HERE / "panicker.rs", "-o", program, status=0)
    return program


def tool(*arguments, job, **options):
    return dowse(*arguments, "--", SUBJECT, job, **options)


def table(text):
    """From the function in the last column, without its module, to the numbers before it."""
    rows = (re.fullmatch(r"([-\d ]+) \S+`(.*)", line) for line in text.splitlines())
    return {row[2]: [int(number) for number in row[1].split()] for row in rows if row}


def stacks(text, module="tool-subject"):
    """For each stack, the line before it and its functions that are in `module`."""
    assert "[truncated]" not in text
    blocks = re.findall(r"(?m)^(\S.*)\n((?:\n?    .*\n)+)", text)
    return [(title, re.findall(rf"{module}`(.*?)(?:\+0x\w+)?\n", frames)) for title, frames in blocks]


def folded(text):
    assert "[truncated]" not in text
    return {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in text.splitlines())}


def weight_of(function, profile):
    return sum(weight for stack, weight in profile.items() if function in stack.split(";"))


FORMS = [["calls"], ["calls", "--time"], ["calls", "--flow"], ["latency", "main"],
         ["allocs"], ["io"], ["tasks"], ["panics"]]


def test_there_is_a_form_for_each_script():
    scripts = [path for path in (ROOT / "tools").glob("*.d") if not path.name.startswith("allocs-")]
    assert len({dowse(*form, "--show").stdout for form in FORMS}) == len(scripts)


@needs_bpf
@pytest.mark.guest
@pytest.mark.parametrize("form", FORMS, ids=" ".join)
def test_the_shown_script_runs_as_it_is(form, tmp_path):
    script = tmp_path / "tool.d"
    script.write_text(dowse(*form, "--show").stdout)
    assert "error" not in dowse("-s", script, "-c", f"{SUBJECT} calls").stderr


@pytest.mark.parametrize("arguments, message", [
    (["io"], "needs either -p PID, or a command after --"),
    (["io", "-p", "1", "--", "true"], "needs either"),
    (["calls", "./program"], "needs either"),
    (["calls", "a", "b", "--", "true"], "one pattern"),
    (["calls", "--time", "--flow", "--", "true"], "cannot be combined"),
    (["tasks", "--leaks", "--", "true"], "--leaks"),
])
def test_usage_errors(arguments, message):
    assert message in dowse(*arguments, status=2).stderr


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
        lines = tool("calls", "--flow", "work_[al]*", job="calls").stdout.splitlines()[1:-1]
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

    @pytest.mark.parametrize("pattern, hint", [("check", "*.check"), ("parser::chekc", "parser::check")])
    def test_a_path_is_suggested(self, thrower, pattern, hint):
        assert f"did you mean pid$target::{hint}:entry?" in dowse("calls", pattern, "--", thrower, status=1).stderr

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


@needs_bpf
@pytest.mark.guest
def test_io(tmp_path):
    result = tool("io", job="io", cwd=tmp_path)
    rows = [line.split(maxsplit=7) for line in result.stdout.splitlines()[1:-1]]
    port = result.stderr.strip()
    found = {(row[6], re.sub(rf":(?!{port}\b)\d+", ":N", row[7])): tuple(map(int, row[:3])) for row in rows
             if not row[7].startswith("pipe:")}
    assert found == {
        ("write", f"{tmp_path}/data"): (5000, 5, 0),
        ("sync", f"{tmp_path}/data"): (0, 1, 0),
        ("read", f"{tmp_path}/data"): (107, 3, 1),
        ("write", f"TCP 127.0.0.1:N -> 127.0.0.1:{port}"): (12, 2, 0),
        ("read", f"TCP 127.0.0.1:{port} -> 127.0.0.1:N"): (12, 1, 0),
    }
    assert all(int(row[4]) <= int(row[5]) <= int(row[3]) for row in rows)


@needs_bpf
@pytest.mark.guest
@pytest.mark.one_cpu
def test_tasks():
    result = tool("tasks", job="tasks")
    (tid,), before_exit, after_exit = (list(map(int, line.split())) for line in result.stderr.splitlines())
    events, totals = ([line.split() for line in part.splitlines()[1:]] for part in result.stdout.split("\n\n")[:2])
    assert sorted((row[3], int(row[2]) == tid) for row in events) == [("exit", False), ("exit", True), ("start", True)]
    assert sorted(row[5] for row in totals) == ["tool-subject", "worker"]
    cpu_us, sleeps, preemptions = next(map(int, row[:3]) for row in totals if int(row[4]) == tid)
    assert 0.95 * before_exit[0] <= cpu_us <= 1.05 * after_exit[0]
    assert 0 < before_exit[1] <= sleeps <= after_exit[1] and before_exit[2] <= preemptions <= after_exit[2]


@needs_bpf
def test_tasks_follows_an_exec_by_a_second_thread():
    program = "import os, threading; threading.Thread(target=os.execvp, args=('true', ['true'])).start()"
    totals = dowse("tasks", "--", sys.executable, "-c", program).stdout.split("\n\n")[1]
    assert "true" in totals.split()


def events(text, module):
    return [(title.split(" in ")[0], frames) for title, frames in stacks(text, module)]


@needs_bpf
class TestPanics:
    @pytest.mark.guest
    @pytest.mark.parametrize("job, name, number", [("crash", "SIGSEGV", 11), ("terminate", "SIGTERM", 15)])
    def test_only_the_fatal_signal_is_shown(self, job, name, number):
        found = events(tool("panics", job=job, status=128 + number).stdout, "tool-subject")
        assert found == [(name, [job, "main", "_start"])]

    def test_an_ordinary_exit_shows_nothing(self):
        assert tool("panics", job="tasks").stdout.strip() == ""

    def test_cpp_throws(self, thrower):
        found = events(dowse("panics", "--", thrower).stdout, "thrower")
        assert [title for title, _ in found] == ["C++ throw (thrower`typeinfo for std::runtime_error)"] * 2
        assert all(frames[0].startswith("parser::check") and frames[1] == "main" for _, frames in found)

    def test_rust_panics(self, panicker):
        found = events(dowse("panics", "--", panicker, status=101).stdout, "panicker")
        assert [(title, "panicker::parser::check" in frames) for title, frames in found] == [("Rust panic", True)] * 2

    def test_profile(self, panicker):
        profile = folded(dowse("panics", "--format", "folded", "-o", "-", "--", panicker, status=101).stdout)
        assert weight_of("Rust panic", profile) == weight_of("panicker::parser::check", profile) == 2
