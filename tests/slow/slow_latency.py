"""`dowse latency` on Debian's servers under their own load generators, and at scale."""
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, dowse, needs_bpf, run
from tools.latency_reports import calls, folded, left_out, summary, total, weight

pytestmark = needs_bpf
SUBJECT = FIXTURES / "tool-latency"
MS = 1000000


@contextmanager
def background(*command, **options):
    options.setdefault("stdout", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def trace_while_planting(plant, *arguments, losses=()):
    """Nothing tells when tracing has begun, so it plants again and again. Returns the report and the longest round."""
    longest = 0
    with tempfile.TemporaryFile("w+") as report:
        with background(DOWSE, "latency", "-d", "5", "--top", "1000", *arguments, stdout=report) as tracer:
            while tracer.poll() is None:
                began = time.monotonic_ns()
                plant()
                longest = max(longest, time.monotonic_ns() - began)
                time.sleep(0.2)
        report.seek(0)
        text = report.read()
    assert tracer.returncode == 0 and re.findall(r"INCOMPLETE.*?: (.*)", text) == list(losses)
    return text, longest


def test_redis(tmp_path):
    address = "-h", "127.0.0.1", "-p", free_port()
    graph = tmp_path / "slow.folded"
    script = "local n = 0 for i = 1, 3e7 do n = n + i end"

    def plant():
        run("redis-cli", *address, "debug", "sleep", "0.2", status=0)
        run("redis-cli", *address, "eval", script, 0, status=0)

    with background("redis-server", "--bind", "127.0.0.1", "--port", address[-1], "--save", "", "--dir", tmp_path,
                    "--enable-debug-command", "local", "--busy-reply-threshold", "60000",
                    stdout=subprocess.PIPE) as server:
        assert any("Ready to accept" in line for line in server.stdout)
        with background("redis-benchmark", *address, "-l", "-t", "get,set", "-c", "4", "-q"):
            text, longest = trace_while_planting(plant, "--over", "50ms", "-o", graph, "processCommand",
                                                 "-p", server.pid)

    ended = [call for call in calls(text) if not call.is_in_progress]
    sleeps = [call for call in ended if "`debugCommand" in call.text]
    scripts = [call for call in ended if "`luaV_execute" in call.text or "`lua_pcall" in call.text]
    assert summary(text)["count"] > 100 * len(ended) and sleeps and scripts
    assert all(0.99 * 200 * MS <= call.split[2] <= call.ns <= longest for call in sleeps)
    assert all("debugCommand" in call.functions("blocked") for call in sleeps)
    assert all(call.split[0] > call.split[2] and call.functions("running") for call in scripts)
    profile = folded(graph)
    assert sum(profile.values()) == sum(call.ns for call in calls(text))
    assert weight(profile, "debugCommand", "[blocked]") >= len(sleeps) * 0.99 * 200 * MS


@pytest.fixture
def postgres():
    """The server, and the arguments with which a client finds it. It refuses to run as root."""
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        run(tools / "initdb", "--no-sync", "--no-locale", "-Utester", "-Atrust", "-D", folder, status=0, **user)
        with background(tools / "postgres", "-D", folder, "-k", folder, "-h", "127.0.0.1", "-p", port, "-F",
                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **user) as server:
            assert any("ready to accept" in line for line in server.stdout)
            yield server, tools, ("-h", "127.0.0.1", "-p", port, "-Utester", "postgres")


def test_postgresql(postgres):
    server, tools, address = postgres
    run(tools / "pgbench", "-iq", *address, status=0)
    holding = "begin; lock pgbench_accounts; select pg_sleep(0.3); commit"

    with background(tools / "pgbench", "-S", "-c", "2", "-T", "100", *address, stderr=subprocess.DEVNULL):
        query = "select pid from pg_stat_activity where application_name = 'pgbench' and query like '%abalance%'"
        while len(old_backends := run(tools / "psql", "-XAtc", query, *address, status=0).stdout.split()) < 2:
            time.sleep(0.05)
        text, longest = trace_while_planting(
            lambda: run(tools / "psql", "-Xc", holding, *address, status=0),
            "--over", "200ms", "--children", "--label", "copyinstr(arg0)",
            "postgresql$target:::query-start", "postgresql$target:::query-done", "-p", server.pid,
            losses=[f"lost probes (new children of pid {server.pid} ran before their probes were live)"])

    ended = [call for call in calls(text) if not call.is_in_progress]
    holders = [call for call in ended if call.title == holding]
    waiters = [call for call in ended if "`ProcSleep" in call.text and call.title.startswith("SELECT abalance")]
    assert summary(text)["count"] > 10 * len(ended)
    assert holders and len({call.pid for call in holders}) == len(holders)
    assert all(0.99 * 300 * MS <= call.split[2] <= call.ns <= longest for call in holders)
    assert all("pg_sleep" in call.functions("blocked") for call in holders)
    assert {str(call.pid) for call in waiters} == set(old_backends)


def peak_kilobytes(*arguments):
    result = run("/usr/bin/time", "-f", "peak %M", DOWSE, "latency", *arguments, status=0)
    assert "INCOMPLETE" not in result.stdout
    return int(re.search(r"peak (\d+)", result.stderr)[1]), result.stdout


def test_memory_is_flat_over_fast_calls():
    few, _ = peak_kilobytes("--over", "1s", "trifle", "--", SUBJECT, "trifles", 1000)
    many, text = peak_kilobytes("--over", "1s", "trifle", "--", SUBJECT, "trifles", 2000000)
    assert summary(text)["count"] == 2000000 and many < few + 32 * 1024


def test_a_long_call_with_very_many_waits(tmp_path):
    """Its waits are merged several times while it lasts, and so are the short calls inside it."""
    graph = tmp_path / "all.folded"
    text = dowse("latency", "--top", "1", "-o", graph, "chat_*", "--", SUBJECT, "chatter", 100000).stdout
    around, delay = map(int, re.search(r"truth (\d+) (\d+)", text).groups())
    call, = calls(text)
    _, runnable, blocked = call.split
    profile = folded(graph)
    assert "and 100000 more" in text and call.ns <= around and sum(profile.values()) == call.ns
    assert (weight(profile, "[runnable]"), weight(profile, "[blocked]")) == (runnable, blocked)
    assert weight(profile, "chat_long", "nap", "[blocked]") >= 0.99 * 1100 * MS
    assert abs(runnable - delay) <= 0.1 * call.ns


def test_every_level_of_a_deep_recursion_is_timed():
    text = dowse("latency", "descend", "--", SUBJECT, "recursion", 100000).stdout
    around, figures = int(re.search(r"truth \d+ (\d+)", text)[1]), summary(text)
    # Each call holds the nap at the bottom, and the outermost has the most probes to leave out.
    assert figures["count"] == 100001 and 30 * MS <= figures["p50"] <= figures["max"] <= around - left_out(text)
    assert not total(text, "never returned")
