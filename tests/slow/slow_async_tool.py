"""`dowse async` in a storm, on polls that are older than the trace, and on another build."""
import os
import pty
import subprocess

import pytest
from pytest import approx

from async_rust import building
from async_rust.test_async_tool import Run, attached, check_stuck, folded, row, under
from support import DOWSE, dowse, needs_bpf

pytestmark = needs_bpf


@pytest.fixture(scope="module")
def program():
    return building.program("faults", "tokio")


def test_polls_that_were_stuck_before_tracing(program, tmp_path):
    check_stuck(attached(tmp_path, program, "stuck", lines=2), is_older=True)


def test_v0_symbols_without_debug_information(tmp_path):
    """The async functions are then in no frame, since they are inlined."""
    flags = "-Cdebuginfo=0", "-Csymbol-mangling-version=v0"
    run = Run(tmp_path, "--", building.program("faults", "tokio", release=building.NEWEST, flags=flags), "pool")
    assert run.stacks["faults::handle", "[waiting]"] == run.task("handle")["waiting_ns"] > 0
    assert under(run.stacks, "faults::handle", "faults::read_file") == approx(run.truth["read"], rel=.05)
    assert under(run.stacks, "faults::hog", "faults::crunch") == approx(run.truth["crunch"], rel=.05)


def test_a_cut_stack_stays_marked(program, tmp_path):
    done = dowse("flame", "--async", "--max-depth", 2, "-o", tmp_path / "run.folded", "--", program, "nest")
    blocked = [stack for stack in folded((tmp_path / "run.folded").read_text()) if "clock_nanosleep" in stack]
    assert {stack[:2] for stack in blocked} == {("faults::handle", "[truncated]")}
    assert "deeper than the frame limit" in done.stderr


def test_a_storm_loses_nothing(program, tmp_path):
    run = Run(tmp_path, "--", program, "storm")
    churn = run.task("churn")
    assert (churn["polls"], churn["finished"]) == (100_000, 100)
    assert row(run.report["wakes"], task="faults::churn")["count"] == 99_900
    assert 0 < churn["probes_ns"] and churn["busy_ns"] + churn["probes_ns"] < run.truth["storm"]


def test_a_poll_from_before_tracing_that_ends(program, tmp_path):
    terminal, its_other_end = pty.openpty()
    path = tmp_path / "run.folded"
    with subprocess.Popen([program, "held"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        server.stdout.readline()
        command = [DOWSE, "flame", "--async", "-o", path, "-p", str(server.pid)]
        with subprocess.Popen(command, stderr=its_other_end) as flame, open(terminal) as messages:
            os.close(its_other_end)
            next(line for line in messages if "Ctrl-C" in line)
            truth = dict(line.split() for line in server.communicate("\n")[0].splitlines())
            assert flame.wait() == 0
    assert under(folded(path.read_text()), "faults::hold", "faults::read_file", state="[blocked]") == approx(
        int(truth["read"]), rel=.05)


def test_the_shown_script_runs_as_it_is(program, tmp_path):
    (tmp_path / "async.d").write_text(dowse("async", "--show").stdout)
    done = dowse("-s", tmp_path / "async.d", "-c", f"{program} nest")
    assert "polls of kind" in done.stdout and "error" not in done.stderr
