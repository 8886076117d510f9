"""Each ready-made tool on programs whose behaviour is known. Times are checked only against what must hold."""
import re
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
