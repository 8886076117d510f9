"""Async Rust on Debian's newest crates, with less DWARF, with 100,000 tasks, and in a service under load."""
import contextlib
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from async_rust import planted
from async_rust.building import NEWEST, program, service
from async_rust.planted import about, ns_under
from support import DOWSE, TIMEOUT_S, needs_bpf

pytestmark = needs_bpf
AS_JSON = ["async", "-x", "oformat=json"]


@pytest.mark.parametrize("executor", planted.EXECUTORS)
def test_planted_waits_on_the_newest_crates(tmp_path, executor):
    command = program("planted", release=NEWEST), executor
    stacks, truth, _ = planted.flame(tmp_path, *command)
    planted.check_awaits(stacks, truth)
    planted.check_lives(stacks, truth)
    planted.check_faults(stacks, truth)
    result, truth, messages = planted.report(tmp_path, *command)
    assert not messages
    planted.check_counts(result, truth)
    planted.check_times(result, truth)
    planted.check_culprits(result, truth)


@pytest.mark.parametrize("executor", ["multi", "smol"])
@pytest.mark.parametrize("flags", [("-Cdebuginfo=line-tables-only",),
                                   ("-Cdebuginfo=0", "-Cstrip=debuginfo", "-Csymbol-mangling-version=v0")],
                         ids=["line tables", "v0 symbols"])
def test_without_types_the_tasks_times_hold_and_one_line_says_how_to_get_chains(tmp_path, flags, executor):
    result, truth, messages = planted.report(tmp_path, program("planted", release=NEWEST, flags=flags), executor)
    *others, advice = messages.splitlines()
    assert "debug = 2" in advice
    if "-Cdebuginfo=0" in flags:
        # Symbols do not show a block_on that was inlined, as smol's is.
        assert "only some of its calls are shown as tasks" in others.pop()
        if executor == "smol":
            del truth.spawned["run"]
    assert not others
    planted.check_counts(result, truth)
    planted.check_times(result, truth)


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def output_at_the_end(process):
    output, _ = process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 0
    return output


def bytes_used(pid):
    """Its resident memory but for mapped files, and its BPF maps."""
    maps = dict(re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", text).group(2, 1)
                for text in map(Path.read_text, Path(f"/proc/{pid}/fdinfo").iterdir()) if "map_type:" in text)
    resident_kb = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return 1024 * int(resident_kb) + sum(map(int, maps.values()))


def bytes_for_crowd(folder, executor, count):
    with started(DOWSE, *AS_JSON, "-o", folder / "async.json", "--", program("planted"), executor, count) as tracer:
        assert tracer.stdout.readline() == "all are alive\n"
        used = bytes_used(tracer.pid)
        truth = planted.truth_of(output_at_the_end(tracer))
    assert truth.spawned["one_of_many"] == count
    planted.check_counts(planted.read_report(folder / "async.json"), truth)
    return used


@pytest.mark.parametrize("executor", ["multi", "smol"])
def test_a_hundred_thousand_live_tasks_are_counted_in_memory_that_follows_their_number(tmp_path, executor):
    few, many = (bytes_for_crowd(tmp_path, executor, count) for count in (1000, 100_000))
    assert 50 < (many - few) / 99_000 < 500


def ask(url, route, seconds=0):
    """Awaits its last answer, because the service does not time a request that is abandoned."""
    end = time.monotonic() + seconds
    with contextlib.closing(HTTPConnection(url.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
        while True:
            connection.request("GET", route)
            answer = connection.getresponse()
            assert answer.status == 200, answer.reason
            answer.read()
            if time.monotonic() > end:
                return


def under_load(*options):
    """Returns what the service measured, as {function: {figure: value}}."""
    with started(DOWSE, *options, "--", service()) as tracer:
        url = tracer.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        routes = ["/invoice", "/reindex", *16 * ["/user"]]
        with ThreadPoolExecutor(len(routes)) as pool:
            list(pool.map(lambda route: ask(url, route, seconds=2), routes))
        ask(url, "/quit")
        lines = map(str.split, output_at_the_end(tracer).splitlines())
    return {name: {key: int(value) for key, value in (pair.split("=") for pair in pairs)} for name, *pairs in lines}


def test_the_graph_of_a_service_shows_its_slow_await(tmp_path):
    truth = under_load("flame", "--async", "-o", tmp_path / "svc.folded")
    stacks = [(stack[stack.index("svc::handle"):], ns) for stack, ns in planted.read_stacks(tmp_path / "svc.folded")
              if "svc::handle" in stack]
    assert ns_under(stacks, "svc::handle") == about(truth["handle"]["ns"])
    for name in ("db_query", "check_session"):
        assert ns_under(stacks, "svc::handle", f"svc::{name}", "tokio::time::Sleep") == about(truth[name]["ns"])


def test_the_report_on_a_service_shows_its_blocking_call_and_its_starved_worker(tmp_path):
    truth = under_load(*AS_JSON, "-o", tmp_path / "svc.json")
    result = planted.read_report(tmp_path / "svc.json")
    for name, state in (("read_ledger", "blocked"), ("rebuild_index", "running")):
        polls = [poll for poll in result["long_polls"] if f"svc::{name}" in poll["stack"]]
        assert {poll["state"] for poll in polls} == {state}
        assert sum(poll["count"] for poll in polls) == truth[name]["count"]
        assert sum(poll["ns"] for poll in polls) == about(truth[name]["ns"])
    worst = max((wake for wake in result["wakes"] if wake["task"] == "svc::count_visits"),
                key=lambda wake: wake["delay_ns"] / wake["count"])
    assert (worst["waker"], worst["longest_delay_ns"]) == ("svc::reindex", about(truth["message"]["longest_ns"]))
    assert max(worker["longest_poll_ns"] for worker in result["workers"]) == about(truth["rebuild_index"]["longest_ns"])
