"""`dowse latency` on async functions: other executors and builds, and a handler of the axum service."""
import re
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from async_rust.building import DEBIAN_12, NEWEST, program, service
from async_rust.latency_truth import MS, Report
from support import DOWSE, dowse, needs_bpf, run
from tools.latency_reports import summary, total

pytestmark = needs_bpf
REQUESTS = 200


@pytest.mark.parametrize("executor, release, profile", [
    ("tokio", NEWEST, "release"), ("smol", NEWEST, "release"), ("tokio", DEBIAN_12, "lto")])
def test_every_shape_of_call_is_counted_and_timed(executor, release, profile):
    timed = program("timed", executor, release=release, profile=profile)
    # Plain functions are left out, since their probes may hold a thread up.
    report = Report(timed, "timed::[bdhilmns][abceimohtx][!g]*[!n}]", "--over", "100ms")
    for name in "handle db_query lookup never_waits shared impatient mixed descend boxed scenes".split():
        report.check(name)
    cancelled = re.search(r"were cancelled.*\n((?:  .*\n)+)", report.text)[1]
    assert dict(re.findall(r"::(\w+): (\d+)", cancelled)) == {"impatient": "4", "stuck": "1"}
    query = next(call for call in report.calls if call.function == "timed::db_query")
    assert next(call for call in report.calls if call.function == "timed::scenes").split["waiting"] > 300 * MS
    assert query.split["waiting"] > 140 * MS
    assert [frame.split()[0] for frame in query.frames("waiting")[1:]] == ["timed::fetch_rows", "timed::db_query"]


def test_blocks_by_their_v0_symbols():
    timed = program("timed", "tokio", flags=("-Csymbol-mangling-version=v0", "-Cdebuginfo=1"))
    Report(timed, "timed::with_blocks::*", scene="oddities").check_blocks()


@pytest.mark.parametrize("has_lines", [True, False])
def test_a_body_without_steps_is_not_timed_by_its_polls(has_lines, tmp_path):
    timed = program("timed", "tokio", flags=("-Cdebuginfo=line-tables-only",))
    if not has_lines:
        run("strip", "--strip-debug", "-o", tmp_path / "timed", timed)
        timed = tmp_path / "timed"
    done = dowse("latency", "timed::with_blocks::*", "--", timed, "oddities")
    assert re.findall(r": count (\d+)", done.stdout) == ["1"], "only the plain closure"
    assert done.stderr.count("is left out: it has the body of an async") == 1
    error = dowse("latency", "timed::handle::{{closure}}", "--", timed, status=1).stderr
    assert "only one poll" in error and "debug = 1 or 2" in error


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read()


@pytest.mark.parametrize("function", ["handle", "db_query"])
def test_a_handler_of_the_service(function):
    command = [DOWSE, "latency", "--over", "30ms", "--top", "1", f"svc::{function}", "--", service()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tracer:
        try:
            url = tracer.stdout.readline().strip()
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(get, [f"{url}/user"] * REQUESTS))
            get(f"{url}/quit")
            text = tracer.communicate(timeout=60)[0]
        finally:
            tracer.terminate()
    count, ns, longest = map(int, re.search(rf"{function} count=(\d+) ns=(\d+) longest_ns=(\d+)", text).groups())
    figures = summary(text)
    assert "INCOMPLETE" not in text and not total(text, "not timed")
    assert figures["count"] == count == total(text, "or more") == REQUESTS
    assert figures["mean"] == pytest.approx(ns / count, rel=0.05) and figures["max"] == pytest.approx(longest, rel=0.05)
    assert re.search(r"% waiting in\n +tokio::time::Sleep\n +svc::db_query \(main.rs:\d+\)", text)


def test_calls_from_before_an_attach_are_not_timed():
    with subprocess.Popen([service()], stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(16) as pool:
        url = server.stdout.readline().strip()

        def load():
            while not is_over:
                get(f"{url}/user")

        is_over = False
        loads = [pool.submit(load) for _ in range(16)]
        try:
            text = dowse("latency", "-d", "1", "svc::db_query", "-p", server.pid).stdout
        finally:
            is_over = True
            wait(loads)
            server.terminate()
    assert "INCOMPLETE" not in text and not total(text, "cancelled, and")
    assert 0 < total(text, "began before tracing") <= 16 and summary(text)["min"] >= 39 * MS
