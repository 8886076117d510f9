"""What all ready-made tools share."""
import pytest
from support import FIXTURES, ROOT, dowse, needs_bpf

SUBJECT = FIXTURES / "tool-subject"
FORMS = [["calls"], ["calls", "--time"], ["calls", "--flow"], ["latency", "main"], ["allocs"], ["io"], ["tasks"],
         ["panics"], ["syscalls"], ["syscalls", "-c"], ["opens"], ["execs"], ["locks"]]


def test_there_is_a_form_for_each_script():
    scripts = [path for path in (ROOT / "tools").glob("*.d") if not path.name.startswith(("allocs-", "locks-"))]
    # That of async needs a Rust program, so tests/slow/slow_async_tool.py runs it.
    assert len({dowse(*form, "--show").stdout for form in [*FORMS, ["async"]]}) == len(scripts)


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
    (["allocs", "--all"], "--all: allocs probes the code of one program"),
    (["calls", "--all", "libc:malloc"], "needs the path of a file"),
    (["io", "--all", "--", "true"], "neither -p nor a command"),
    (["io", "-p", "1", "--cwd", "/"], "--cwd needs a command"),
    (["syscalls", "opnat", "--", "true"], "did you mean 'openat'?"),
    (["syscalls", "./program"], "a command to run goes after --"),
    (["tasks", "--leaks", "--", "true"], "--leaks"),
])
def test_usage_errors(arguments, message):
    assert message in dowse(*arguments, status=2).stderr
