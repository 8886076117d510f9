"""`dowse locks` at scale, and on Debian's programs."""
import os
import re
import subprocess

from support import DOWSE, FIXTURES, dowse, needs_bpf, run
from tools.test_locks import rows, stacks_of, started, until

pytestmark = needs_bpf


def storm(sleeps):
    """Returns dowse's peak memory in KiB."""
    with subprocess.Popen([DOWSE, "locks", "--", FIXTURES / "locks-storm", str(sleeps)], stdout=subprocess.PIPE,
                          text=True) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    slept, ns = map(int, output.split()[:2])
    hot = rows(output)["hot"]
    assert "INCOMPLETE" not in output
    # A thread that is woken on its way to sleep has waited, but the kernel counts no switch.
    assert slept <= hot.waits <= slept * 1.05 and hot.us <= ns // 1000
    return usage.ru_maxrss


def test_memory_is_flat_over_ten_times_the_waits():
    assert storm(500000) <= storm(50000) * 1.25


def test_redis_parks_its_io_threads_on_mutexes_that_the_main_thread_holds(tmp_path):
    path = tmp_path / "socket"
    with started("redis-server", "--port", 0, "--unixsocket", path, "--io-threads", 3, "--save", "", "--dir", tmp_path,
                 "--logfile", "log") as server:
        until(lambda: "PONG" in run("redis-cli", "-s", path, "ping").stdout)
        idle = dowse("locks", "-p", server.pid, "-d", "200ms").stdout
        run("redis-benchmark", "-s", path, "-n", 1000, "-t", "get", status=0)
    assert len(re.findall(rf"\(io_thd_\d\) has waited over .* held by thread {server.pid} ", idle)) == 2
    assert rows(idle)["condition variable"].waiting >= 3 and "Deadlock" not in idle


def test_the_workers_of_xz_are_idle_and_not_contended(tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(8 << 20))
    report = dowse("locks", "--idle", "--", "xz", "-T2", "-0", tmp_path / "data").stdout
    assert {row.kind for row in rows(report).values()} <= {"condition variable", "pthread mutex", "join"}
    assert any("lzma_code" in stack for _, stack in stacks_of(report, "variable (idle)"))
