"""Planted waits, on Debian 12's tokio and smol. tests/slow/slow_async.py has other releases and other builds."""
import re

import pytest
from support import dowse, needs_bpf

from async_rust import planted
from async_rust.building import program

pytestmark = needs_bpf
on_each_executor = pytest.mark.parametrize("executor", planted.EXECUTORS)


@on_each_executor
def test_the_graph_has_each_awaits_time_and_each_life_once(tmp_path, executor):
    stacks, truth, _ = planted.flame(tmp_path, program("planted"), executor)
    planted.check_awaits(stacks, truth)
    planted.check_lives(stacks, truth)
    planted.check_faults(stacks, truth)


@on_each_executor
def test_the_report_counts_exactly_and_names_the_culprits(tmp_path, executor):
    result, truth, messages = planted.report(tmp_path, program("planted"), executor)
    assert not messages
    planted.check_counts(result, truth)
    planted.check_times(result, truth)
    planted.check_culprits(result, truth)


def test_lines_tell_two_awaits_of_one_function_apart(tmp_path):
    stacks, truth, _ = planted.flame(tmp_path, program("planted"), "multi", options=["--lines"])
    for name in ("first line", "second line"):
        [line] = [number for number, text in enumerate(planted.SOURCE.read_text().splitlines(), 1)
                  if text.endswith(f"// {name}")]
        at_line = re.compile(rf"planted::twice\b.*planted\.rs:{line}\b")
        assert sum(ns for stack, ns in stacks if any(map(at_line.match, stack))) == planted.about(truth.ns[name])


def test_an_unknown_executor_under_a_known_block_on_is_not_passed_over_in_silence():
    result = dowse("async", "--", program("pool"))
    assert re.search(r"spawns nothing on a known executor.*tokio.*async-task", result.stderr), result.stderr
    assert "pool::gather (block_on)" in result.stdout and "pool::greet" not in result.stdout.split("\n\n")[0]


@pytest.mark.parametrize("command", [["async"], ["flame", "--async"]])
def test_an_unknown_executor_is_refused_with_the_names_of_the_known(tmp_path, command):
    result = dowse(*command, "--", program("homemade"), status=1, cwd=tmp_path)
    assert re.search(r"executor.*tokio.*async-task", result.stderr, re.DOTALL), result.stderr
    assert not result.stdout and not list(tmp_path.iterdir())
