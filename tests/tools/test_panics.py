"""`dowse panics`."""
import re
from pathlib import Path

import pytest
from support import FIXTURES, dowse, needs_bpf, run

HERE = Path(__file__).parent
SUBJECT = FIXTURES / "tool-subject"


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


def events(text, module):
    return [(title.split(" in ")[0], frames) for title, frames in stacks(text, module)]


@needs_bpf
class TestPanics:
    @pytest.mark.guest
    @pytest.mark.parametrize("job, name, number", [("crash", "SIGSEGV", 11), ("terminate", "SIGTERM", 15)])
    def test_only_the_fatal_signal_is_shown(self, job, name, number):
        text = tool("panics", job=job, status=128 + number).stdout
        assert events(text, "tool-subject") == [(name, [job, "main", "_start"])] and "\n\n" not in text

    def test_an_ordinary_exit_shows_nothing(self):
        assert tool("panics", job="tasks").stdout == ""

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
