"""The probes' own cost is left out of times.

A busy machine only adds to a time, so upper bounds are for minima, or for what was left out. The program's own clock
in the same run says what the probes cost.
"""
import os
import re
from pathlib import Path

import pytest
from latency_reports import calls, folded, left_out, number, weight
from support import BUILD, FIXTURES, dowse, needs_bpf, run

pytestmark = needs_bpf
SUBJECT = FIXTURES / "tool-costs"
ROUNDS, CALLEES = 40, 200
KINDS = pytest.mark.parametrize("callee", ["c_emulated", "c_stepped"])


def traced(*arguments, rounds=ROUNDS, work_ns=0):
    """The report, and the time around each round by the program's clock."""
    done = dowse(*arguments, "--", SUBJECT, rounds, CALLEES, work_ns)
    assert "INCOMPLETE" not in done.stdout
    return done.stdout, [int(ns) for ns in re.findall(r"(?m)^truth (\d+)", done.stdout)]


def with_caller(callee):
    return f"c_[c{callee[2]}]*"


def figure(text, function, name):
    return int(re.search(rf"{function}: count.*?\b{name} (\d+)", text, re.DOTALL)[1])


@KINDS
def test_latency_of_a_short_function_and_of_its_caller(callee):
    """Uncorrected, the caller would have all the time around it, and its callees half of that."""
    text, around = traced("latency", with_caller(callee))
    assert figure(text, callee, "min") < min(around) / CALLEES / 4
    assert figure(text, "c_caller", "min") < min(around) / 3
    assert min(around) * 2 / 3 < left_out(text, "c_caller") < max(around)


def test_the_work_between_probes_is_kept():
    work_ns = 20000
    text, _ = traced("latency", "c_*", rounds=10, work_ns=work_ns)
    assert figure(text, "c_caller", "max") > CALLEES * work_ns - left_out(text, "c_caller") / 3


def test_a_pair_of_static_probes():
    text, around = traced("latency", "costs$target:::start", "costs$target:::done")
    assert int(re.search(r"min (\d+)", text)[1]) < min(around) / CALLEES / 4 < left_out(text)


@KINDS
def test_calls_time(callee):
    text, around = traced("calls", "--time", with_caller(callee))
    rows = {name: (int(own), int(total)) for own, total, name in re.findall(r"(\d+) +(\d+) +\d+  \S+`(\w+)", text)}
    missing = sum(around) - 1000 * rows["c_caller"][1]
    assert missing > ROUNDS * min(around) / 2
    assert rows["c_caller"][1] == pytest.approx(rows["c_caller"][0] + rows[callee][0], abs=2)
    said = number(re.search(r"left out: (\S+) ns a call", text)[1]) * ROUNDS * (CALLEES + 1)
    assert ROUNDS * min(around) / 2 < said < sum(around)


def test_calls_flow():
    text, around = traced("calls", "--flow", "c_[cs]*")
    assert min(map(int, re.findall(r"<- c_caller \((\d+) us", text))) * 1000 < min(around) / 3


def test_the_list_the_split_and_the_graph_agree(tmp_path):
    graph = tmp_path / "graph.folded"
    text, _ = traced("latency", "--top", ROUNDS * (CALLEES + 1), "-o", graph, "c_[cs]*", rounds=10)
    callers, profile = [call for call in calls(text) if call.title.startswith("c_caller")], folded(graph)
    assert len(callers) == 10 and max(call.ns for call in callers) == figure(text, "c_caller", "max")
    assert sum(sum(call.split) for call in callers) == sum(profile.values())
    assert weight(profile, "asm_exc_int3_[k]") == weight(profile, "asm_exc_int3_[k]", "[runnable]")


def test_over_goes_by_the_time_that_is_left():
    """No call would be under the limit with its probes."""
    _, around = traced("calls", "--time", "c_[cs]*", rounds=5)
    text, _ = traced("latency", "--over", f"{min(around) // 2}ns", "--top", ROUNDS * (CALLEES + 1), "c_[cs]*")
    callers = [call for call in calls(text) if call.title.startswith("c_caller")]
    assert len(callers) < ROUNDS and all(call.ns >= min(around) // 2 for call in callers)
    assert re.search(r"only with the probes' own cost, and are not listed: [1-9]", text)


def test_a_call_in_progress():
    """The program is killed at the end of its second round."""
    text = dowse("latency", "--top", 10001, "c_[cs]*", "--", SUBJECT, 2, 5000, 0, "stuck", status=137).stdout
    stuck, = (call for call in calls(text) if call.is_in_progress)
    assert stuck.split[0] < int(re.search(r"truth (\d+)", text)[1]) / 2


def test_each_goroutine_loses_only_its_own_probes(tmp_path):
    program = tmp_path / "neighbours"
    run("go", "build", "-o", program, Path(__file__).with_name("neighbours.go"), status=0,
        env=os.environ | {"GOCACHE": str(BUILD / "go-cache"), "GOPROXY": "off", "GOFLAGS": ""})
    text = dowse("latency", "main.timed*", "--", program).stdout
    around, slept = map(int, re.search(r"truth (\d+) (\d+)", text).groups())
    assert figure(text, "main.timedCaller", "min") < around / 3
    assert figure(text, "main.timedSleep", "min") > 0.99 * slept


@pytest.mark.parametrize("tool", [["calls", "--time"], ["latency"]], ids=" ".join)
def test_a_shown_script_names_its_functions(tool, tmp_path):
    (tmp_path / "tool.d").write_text(dowse(*tool, "c_*", "--show").stdout)
    text = dowse("-s", tmp_path / "tool.d", "-c", f"{SUBJECT} 3 5 0").stdout
    assert re.search(r" 15  \S+`c_stepped\n|`c_stepped: count 15,", text)


@pytest.mark.guest
def test_the_clock_without_pauses_stands_still_in_a_firing_and_never_goes_back():
    script = """self uint64_t own;
        pid$target::c_*:entry, pid$target::c_*:return {
            this->own = timestamp - pausetime; @["back"] = sum(this->own < self->own); self->own = this->own; }
        pid$target::c_*:entry, pid$target::c_*:return {
            @["moved"] = sum(timestamp - pausetime != this->own); @["paused"] = sum(pausetime > 0); }
        END { printa("=%s %@d\\n", @); }"""
    text = dowse("-qn", script, "-c", f"{SUBJECT} 2 100 0").stdout
    assert dict(re.findall(r"=(\w+) (\d+)", text)) == {"back": "0", "moved": "0", "paused": "804"}
