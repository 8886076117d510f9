"""`dowse latency`. Each time must lie between what the program's clocks saw inside the call and around it.

What is left out for the probes is an estimate, so a time may fall short of the inside by part of that.
"""
import json
import math
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest
from latency_reports import calls, folded, left_out, summary, total, weight
from support import DOWSE, FIXTURES, IN_GUEST, dowse, needs_bpf, run

SUBJECT = FIXTURES / "tool-latency"
PROBES = ("subject$target:::start", "subject$target:::done")
MS = 1000000
BLOCK, SPIN = 4, 5  # Arguments of risky().


def latency(*arguments, job, **options):
    text = dowse("latency", *arguments, "--", SUBJECT, *job.split(), **options).stdout
    assert "INCOMPLETE" not in text
    return text


def truths(text):
    return [[int(word) for word in line.split()] for line in re.findall(r"(?m)^truth (.*)", text)]


def by_id(text):
    return {int(re.search(r"\((\d+),", call.title)[1]): call for call in calls(text)}


@pytest.fixture
def graph(tmp_path):
    return tmp_path / "graph.folded"


@pytest.mark.parametrize("arguments, message", [
    (["--", "true"], "a function, or two probes"),
    (["a { exit(0); }", "b", "--", "true"], "not a probe description"),
    (["syscall::read:entry", "--", "true"], "needs a second one"),
    (["shop$target:::start", "--", "true"], "needs a second one"),
    (["--key", "arg0", "f", "--", "true"], "--key is for the time between two probes"),
    (["--all", "f"], "--all is for the time between two probes"),
    (["--over", "soon", "f", "--", "true"], "not a length of time"),
    (["--over", "1ms", "sched:::off-cpu", "sched:::on-cpu", "--", "true"], "cannot be split by state"),
])
def test_usage_errors(arguments, message):
    assert message in dowse("latency", *arguments, status=2).stderr


@needs_bpf
def test_percentiles():
    text = latency("pause_for", job="spread")
    figures = summary(text)
    inside, around = map(sorted, zip(*truths(text)))
    assert figures["count"] == 2000
    for name, share in {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p99.9": 0.999, "max": 1}.items():
        rank = math.ceil(round(share * 2000, 6)) - 1
        assert inside[rank] - left_out(text, "pause_for") <= figures[name] <= around[rank] * 1.02


@needs_bpf
@pytest.mark.parametrize("operands", [pytest.param(["serve"], marks=pytest.mark.guest), PROBES], ids=["call", "pair"])
def test_slow_calls_are_split_explained_and_drawn(operands, graph):
    text = latency("--over", "35ms", "--top", "23", "-o", graph, *operands, job="mixed")
    listed, profile = by_id(text), folded(graph)
    assert summary(text)["count"] == 23 and total(text, "or more") == len(listed)
    assert [call.ns for call in calls(text)] == sorted((call.ns for call in listed.values()), reverse=True)
    for id, date, inside, around, cpu_inside, cpu_around, delay_inside, delay_around in truths(text):
        assert inside - left_out(text) < 35 * MS or id in listed
        if id not in listed:
            continue
        call = listed[id]
        running, runnable, blocked = call.split
        assert max(inside - left_out(text), 35 * MS) <= call.ns <= around and call.thread == "tool-latency"
        began = datetime.fromtimestamp(date / 1e9)
        shown = datetime.combine(began.date(), datetime.strptime(call.time, "%H:%M:%S.%f").time())
        assert abs((shown - began).total_seconds()) % 86400 <= around / 1e9
        # A sleep's timer also runs before the thread has left its CPU.
        assert blocked >= (60 * MS - cpu_around - delay_around if id == 1 else 0) * 0.95
        # The kernel gives the probes' time in a switch to the next thread. Under emulation that is milliseconds.
        if id in (2, 3) and not IN_GUEST:
            # What a hypervisor takes is running time here, and is in neither of the kernel's counts.
            assert 0.95 * cpu_inside <= running <= 1.05 * (around - delay_inside)
            assert delay_inside - 0.05 * cpu_inside <= runnable <= delay_around + 0.05 * cpu_around

    assert listed[1].title.startswith(("serve(1, 60, 0, 0x", "(1, 60, 0, 0x"))
    assert "nap" in listed[1].functions("blocked")
    assert "spin" in listed[2].functions("running") and "% waiting for a CPU" in listed[3].text

    running, runnable, blocked = map(sum, zip(*(call.split for call in listed.values())))
    assert sum(profile.values()) == running + runnable + blocked
    assert (weight(profile, "[runnable]"), weight(profile, "[blocked]")) == (runnable, blocked)
    assert weight(profile, "serve", "nap", "[blocked]") >= 0.95 * listed[1].split[2]
    waited = weight(profile, "serve", "spin", "[runnable]") + weight(profile, "serve", "spin", "[blocked]")
    assert weight(profile, "serve", "spin") - waited >= 0.9 * 500 * MS
    # A sample that comes while the kernel enters a probe finds the program counter past the breakpoint.
    assert weight(profile, "[truncated]") == weight(profile, "[truncated]", "exc_int3_[k]")


@needs_bpf
def test_top_and_a_label():
    text = latency("--top", "22", "--label", "copyinstr(arg3)", "serve", job="mixed")
    assert {call.title for call in calls(text)} == {
        "serve fast", r"serve sleeps \x1b[2J", "serve computes", "serve competes"}
    assert len(calls(text)) == 22 and "and 1 more" in text


@needs_bpf
@pytest.mark.parametrize("flags, message", [
    (["--label", "exename"], "--label 'exename': failed to resolve exename: Unknown variable name\ndid you mean"),
    (["--key", "arg0 +"], "--key 'arg0 +': syntax error"),
    (["--key", "nope", "--label", "arg0"], "--key 'nope': failed to resolve nope"),
    (["--key", "arg0", "--label", "copyinstr()"], "--label 'copyinstr()': copyinstr( ) prototype mismatch"),
])
def test_an_error_names_the_users_expression(flags, message):
    text = dowse("latency", *flags, *PROBES, "--", SUBJECT, "nap", status=2).stderr
    assert text.startswith(f"dowse: {message}") and "latency.d" not in text and "this->" not in text


@needs_bpf
def test_children_and_a_label_that_is_a_number():
    text = latency("--children", "--over", "30ms", "--label", "arg1 + 1", *PROBES, job="forked")
    assert [(call.title, "nap" in call.functions("blocked")) for call in calls(text)] == [("31", True)]


@needs_bpf
def test_a_graph_of_all_calls_adds_up_to_them(graph):
    text = latency("-o", graph, "chore", job="chores 5000")
    figures, profile = summary(text), folded(graph)
    assert figures["count"] == 5000 and sum(profile.values()) // 5000 == figures["mean"]
    assert weight(profile, "chores", "chore", "[unsampled]") == weight(profile, "[unsampled]") > 0
    assert not calls(text)


@needs_bpf
def test_a_recursion_is_timed_at_each_level_and_drawn_once(graph):
    text = latency("--over", "30ms", "--top", "1", "-o", graph, "descend", job="recursion 50")
    (inside, around), = truths(text)
    outermost, = calls(text)
    assert summary(text)["count"] == total(text, "or more") == 51 and "and 50 more" in text
    assert inside - 2 * left_out(text, "descend") <= outermost.ns <= around
    assert outermost.title.startswith("descend(50,")
    assert sum(folded(graph).values()) == outermost.ns


@needs_bpf
def test_calls_that_overlap_in_one_thread_are_drawn_once(graph):
    text = latency("--over", "1ms", "-o", graph, "take_turns", job="coroutines")
    first, second = by_id(text)[0], by_id(text)[1]
    assert min(sum(first.split[1:]), sum(second.split[1:])) >= 0.95 * 30 * MS
    assert max(first.ns, second.ns) < sum(folded(graph).values()) <= first.ns + second.ns - 20 * MS


@needs_bpf
def test_a_tail_call_is_timed_to_its_return():
    text = latency("leave_by_jump", job="tail")
    figures = summary(text)
    assert figures["count"] == 3 and 20 * MS <= figures["min"] and figures["max"] <= max(truths(text))[0]


@needs_bpf
def test_calls_that_never_return_are_counted_apart():
    text = latency("risky", job="abandoned")
    assert (summary(text)["count"], total(text, "never returned"), calls(text)) == (2, 6, [])


@needs_bpf
@pytest.mark.guest
def test_calls_that_an_exit_cuts_short_are_shown():
    before = datetime.now()
    text = latency("risky", job="get-stuck")
    (blocked_tid, blocked_ns), (running_tid, running_ns) = truths(text)
    blocked, running = by_id(text)[BLOCK], by_id(text)[SPIN]
    assert total(text, "in progress") == 2 and not total(text, "never returned")
    assert (blocked.tid, running.tid) == (blocked_tid, running_tid) and blocked.is_in_progress
    longest = (datetime.now() - before).total_seconds() * 1e9
    assert blocked_ns <= blocked.ns <= longest and running_ns <= running.ns <= longest
    assert "pthread_mutex_lock" in blocked.functions("last seen")


@needs_bpf
@pytest.mark.parametrize("is_killed", [True, False])
def test_a_stuck_call_is_explained(is_killed, graph):
    command = [DOWSE, "latency", "--over", "1ms", "-o", graph, "risky", "--", SUBJECT, "stay-stuck"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tracer:
        (tid, least), _ = truths(tracer.stdout.readline() + tracer.stdout.readline())
        tracer.send_signal(signal.SIGTERM if is_killed else signal.SIGINT)
        if not is_killed:
            assert tracer.stdout.readline() == "goes on\n"
            time.sleep(0.3)  # Signals that come sooner count as one.
            least += 300 * MS
            tracer.send_signal(signal.SIGINT)
        listed = by_id(tracer.stdout.read())
    blocked, running = listed[BLOCK], listed[SPIN]
    assert blocked.tid == tid and blocked.is_in_progress and blocked.ns >= least and blocked.split[2] >= 100 * MS
    assert "pthread_mutex_lock" in blocked.functions("blocked") and "risky" in running.functions("running")
    assert sum(folded(graph).values()) == blocked.ns + running.ns


@needs_bpf
def test_a_call_may_return_in_another_thread():
    text = latency("--top", "2", "migrate", job="migrating")
    assert summary(text)["count"] == 2
    for call, (inside, around) in zip(sorted(calls(text), key=lambda call: call.time), truths(text), strict=True):
        assert inside <= call.ns <= around and "not split: it began in thread" in call.text
    assert total(text, "changed threads") == 2


@needs_bpf
def test_a_key_pairs_across_threads(graph):
    text = latency("--key", "arg0", "--over", "20ms", "-o", graph, *PROBES, job="handed-over", status=137)
    listed, profile = by_id(text), folded(graph)
    assert summary(text)["count"] == 2 and total(text, "in progress") == 1
    assert f"not split: it began in thread {listed[2].tid}" in listed[1].text and listed[1].tid != listed[2].tid
    assert "nap" in listed[2].functions("blocked") and listed[3].is_in_progress
    assert weight(profile, "answer", "[between threads]") == listed[1].ns
    assert sum(profile.values()) == sum(call.ns for call in listed.values())


@needs_bpf
@pytest.mark.parametrize("flags, pairs, lost", [([], 1, 3), (["--key", "lltostr(arg0)"], 4, 0)])
def test_two_probes_pair_by_thread_or_by_key(flags, pairs, lost):
    text = dowse("latency", *flags, *PROBES, "--", FIXTURES / "tool-subject", "requests").stdout
    assert summary(text)["count"] == pairs and summary(text)["min"] >= 5 * MS and total(text, "never ended") == lost


@needs_bpf
def test_the_report_goes_to_a_file_that_is_no_profile(tmp_path):
    for name in "report.txt", "report":
        assert "count" not in latency("-o", tmp_path / name, "nap", job="nap")
        assert summary((tmp_path / name).read_text())["count"] == 1
    latency("-x", "oformat=json", "--over", "1ms", "-o", tmp_path / "report.json", "nap", job="nap")
    records = json.loads((tmp_path / "report.json").read_text())["dtrace"]["probes"]
    assert "% blocked in" in json.dumps(records) and all(record["output"] for record in records)


@needs_bpf
def test_a_wait_for_a_probe_is_left_out():
    """tail_chain jumps to tail_pointer, which then waits for a probe at its return address."""
    text = dowse("latency", "--top", "20", "tail_*", "--", FIXTURES / "user-tail-calls", "shapes").stdout
    call, = (call for call in calls(text) if call.title.startswith("tail_chain"))
    around = int(re.search(r"called tail_chain \d+ (\d+)", text)[1])
    assert sum(call.split) + left_out(text, "tail_chain") <= around
    assert f"tail_chain: count 1, min {call.ns} ns" in text


@needs_bpf
def test_a_function_that_tail_calls_lead_back_to():
    text = dowse("latency", "--top", "20", "tail_*", "--", FIXTURES / "user-tail-calls", "cycles").stdout
    counts = dict(re.findall(r"`(\w+): count (\d+)", text))
    assert counts == {"tail_even": "5", "tail_odd": "5", "tail_again": "6"} and not total(text, "never returned")
    assert sorted(re.findall(r"ns  tail_again\((\d+),", text)) == list("012345")


@needs_bpf
def test_two_functions_are_not_two_probes():
    assert "give one pattern" in dowse("latency", "nap", "serve", "--", SUBJECT, "nap", status=1).stderr


@needs_bpf
@pytest.mark.guest_only
def test_all_processes():
    command = [DOWSE, "latency", "--all", "-d", "2", "--over", "30ms", "--top", "1000", "syscall::ppoll:entry",
               "syscall::ppoll:return"]
    with subprocess.Popen([SUBJECT, "ppoll"]) as subject:
        text = run(*command, status=0).stdout
        subject.kill()
    own = [call for call in calls(text) if call.pid == subject.pid and not call.is_in_progress]
    most_blocked = max(own, key=lambda call: call.split[2] / call.ns)
    assert most_blocked.split[2] > most_blocked.ns / 2 and "main" in most_blocked.functions("blocked")
