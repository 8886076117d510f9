"""`dowse allocs` on every allocator and linkage, and on real servers, against jemalloc's statistics and heaptrack."""
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run
from tools.allocs_checks import check_each_call_counts_once, check_leaks, check_operators, check_rust

pytestmark = needs_bpf

# jemalloc prints its counts at exit. With thread caches they would be of what the caches took.
STATISTICS = "MALLOC_CONF=tcache:false,stats_print:true,stats_print_opts:Jgablxeh"
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"))
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


@pytest.mark.parametrize("program", ["glibc", "glibc-static", "musl", "musl-static", "jemalloc", "jemalloc-static",
                                     "jemalloc-preloaded", "tcmalloc", "tcmalloc-static", "tcmalloc-preloaded",
                                     "mimalloc", "mimalloc-preloaded"])
def test_functions(program):
    check_leaks(program)
    check_each_call_counts_once(program)


@pytest.mark.parametrize("program, preload", [("cxx-static", None), ("cxx-jemalloc-static", None), ("cxx", "tcmalloc"),
                                              ("cxx", "mimalloc")])
def test_operators(program, preload):
    check_operators(program, preload)


@pytest.mark.parametrize("variant", ["debian", "debian-wrapper", "newer", "newer-lto", "newer-arena-debug"])
def test_rust(variant):
    check_rust(variant)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def traced(options, command, is_ready, log):
    """Runs a server under the tool, and stops it at the end. Both write to `log`."""
    with log.open("a") as output, subprocess.Popen([str(word) for word in [DOWSE, "allocs", *options, "--", *command]],
                                                   stdout=output, stderr=output, cwd=log.parent) as tool:
        try:
            deadline = time.monotonic() + TIMEOUT_S
            while not is_ready():
                assert tool.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            tool.terminate()
            assert tool.wait(TIMEOUT_S) == 0, log.read_text()


def read_log(log):
    """jemalloc's JSON ends in no newline."""
    text = log.read_text().replace("}}}}", "}}}}\n")
    assert "INCOMPLETE" not in text
    return text


def jemalloc_counts(text):
    """For each process, the blocks that jemalloc gave and those that it took back."""
    kind = r'{"allocated":\d+,"nmalloc":(\d+),"ndalloc":(\d+)[^}]*}'
    found = [list(map(int, numbers)) for numbers in re.findall(f'"small":{kind},"large":{kind}', text)]
    return [(small + large, small_back + large_back) for small, small_back, large, large_back in found]


def calls(text, thread=""):
    """All calls, and those of realloc(), which jemalloc counts only if the block moves."""
    rows = re.findall(rf"(?m)^\d+ bytes in (\d+) allocations from\n(.*)\n(?:    .*\n)*?{thread}\n", text)
    return sum(int(count) for count, _ in rows), sum(int(count) for count, leaf in rows if "realloc" in leaf)


def load_redis(options, log):
    port = free_port()
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with traced([*options, "-x", f"setenv={STATISTICS}"], server,
                lambda: run("redis-cli", "-p", port, "ping").stdout == "PONG\n", log):
        run("redis-benchmark", "-p", port, "-q", "-n", 5000, "-r", 100000, "-t", "set,lpush,hset,zadd", status=0)
    return read_log(log)


def test_redis_allocations(tmp_path):
    text = load_redis(["--top", 100000], tmp_path / "log")
    [(given, _)] = jemalloc_counts(text)
    total, resizes = calls(text)
    assert f" in {total} allocations in all" in text
    assert total - resizes <= given <= total and given > 100000


def test_redis_live_blocks(tmp_path):
    text = load_redis(["--leaks"], tmp_path / "log")
    [(given, taken_back)] = jemalloc_counts(text)
    live = given - taken_back - 1  # jemalloc counts the buffer in which it prints.
    assert f" in {live} blocks are not freed" in text and live > 10000


@pytest.fixture
def cluster():
    """PostgreSQL refuses to run as root."""
    with tempfile.TemporaryDirectory() as name:
        shutil.chown(name, "nobody")
        run(*AS_NOBODY, POSTGRES / "initdb", "--no-sync", "--no-locale", "-Utester", "-Atrust", "-D", f"{name}/data",
            cwd=name, status=0)
        yield Path(name)


def test_postgresql_under_pgbench(cluster):
    """heaptrack does not follow a fork, so the server gets jemalloc. A backend inherits the postmaster's counts."""
    port = free_port()
    client = ["-h", "127.0.0.1", "-p", port, "-U", "tester"]
    server = [*AS_NOBODY, "env", "LD_PRELOAD=libjemalloc.so.2", STATISTICS, POSTGRES / "postgres", "-D", "data", "-F",
              "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "autovacuum=off"]
    with traced(["--children", "--tid", "--top", 1000000], server,
                lambda: run(POSTGRES / "pg_isready", *client).returncode == 0, cluster / "log"):
        run(POSTGRES / "pgbench", *client, "-i", "-Idtgp", "postgres", status=0)
        run(POSTGRES / "pgbench", *client, "-n", "-t", 3000, "postgres", status=0)
    text = read_log(cluster / "log")
    *backends, (postmaster, _) = jemalloc_counts(text)
    threads = set(re.findall(r"(?m)^    postgres-\d+/\d+$", text))
    total, resizes = max(calls(text, thread) for thread in threads)
    assert max(backends)[0] - postmaster == pytest.approx(total, rel=0.01) and total > 20000


def test_postgresql_against_heaptrack(cluster):
    """One process with glibc's allocator runs the same statements, once under each."""
    statements = "create table t (n int primary key);\n" + "".join(
        f"insert into t values ({n});\nupdate t set n = -n where n = {n};\n" for n in range(1, 2000))
    shutil.copytree(cluster / "data", cluster / "copy")
    run("chown", "-R", "nobody", cluster / "copy", status=0)
    single = [POSTGRES / "postgres", "--single", "-F", "-D"]
    run(*AS_NOBODY, "heaptrack", "-o", "recording", *single, "copy", "postgres", input=statements, cwd=cluster,
        status=0)
    summary = run("heaptrack_print", *cluster.glob("recording.*"), status=0).stdout
    expected = int(re.search(r"calls to allocation functions: (\d+)", summary)[1])
    text = dowse("allocs", "--tid", "--top", 1000000, "--", *AS_NOBODY, *single, "data", "postgres", input=statements,
                 cwd=cluster).stdout.replace("backend> ", "")
    total, _ = calls(text, r"    postgres-\d+/\d+")
    assert "INCOMPLETE" not in text and total == pytest.approx(expected, rel=0.01)


def test_a_million_live_blocks():
    text = dowse("allocs", "--leaks", "--", FIXTURES / "allocs-lives", "many", 1000000).stdout
    assert re.findall(r"(?m)^\S.*", text) == ["16 bytes in 1 blocks from", "16 bytes in 1 blocks are not freed"]
