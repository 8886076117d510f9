"""`dowse locks` on programs that wait an exact number of times, and bound each time by their own clock."""
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, TIMEOUT_S, dowse, needs_bpf, run

pytestmark = needs_bpf

SOURCES = Path(__file__).parent / "locks"
CONTEND = FIXTURES / "locks-contend"
DEADLOCK = FIXTURES / "locks-deadlock"

Row = namedtuple("Row", "us waits waiting kind")
Truth = namedtuple("Truth", "waits least most")
Cast = namedtuple("Cast", "philosophers deserter bystander wants_busy wants_abandoned main")


def rows(report):
    """From each lock's name without its module, or from a kind of idle wait, to its row."""
    found = re.findall(r"(?m)^ +(\d+) +(\d+) +(\d+)  (\S+(?: \S+)?)(?:  +(.*))?$", report)
    table = {re.sub(r".*`(contend::)?", "", lock) or kind: Row(int(us), int(waits), int(waiting), kind)
             for us, waits, waiting, kind, lock in found}
    # The C library's own locks are contended by chance, as threads start and end.
    return {name: row for name, row in table.items() if row.kind not in ("libc lock", "parking_lot bucket")}


def truths(output):
    sums = {}
    for name, *numbers in re.findall(r"(?m)^(\S+) (\d+) (\d+) (\d+)$", output):
        sums[name] = Truth(*(a + int(b) for a, b in zip(sums.get(name, (0, 0, 0)), numbers)))
    return sums


def check(row, truth, kind):
    assert (row.kind, row.waits) == (kind, truth.waits)
    assert truth.least // 1000 <= row.us <= truth.most // 1000


def stacks_of(report, lock):
    """The title and the functions of each stack under a lock."""
    block = re.search(rf"(?m)^\S.*[ `]{re.escape(lock)}: .*\n((?:  .*\n)+)", report)[1]
    return [(re.sub(r"\d+ us in ", "", title), re.findall(r"`(.*?)(?:\+0x\w+)?\n", frames))
            for title, frames in re.findall(r"(?m)^  (\S.*)\n((?:      .*\n)*)", block)]


def check_pthreads(output):
    table, truth = rows(output), truths(output)
    on_heap = [name for name in truth if name.startswith("0x")]
    for name in ("plain", "timed", "recursive", "inheriting", "robust", "account+0x40"):
        check(table[name], truth[name], "pthread mutex")
    check(table["rwlock"], truth["rwlock"], "pthread rwlock")
    check(table["home_made"], truth["home_made"], "unclassified futex")
    retaken = ("retaken", "retaken_inheriting", "retaken_robust")
    assert [(table[name].kind, table[name].waits) for name in retaken] == [("pthread mutex", n) for n in (4, 3, 2)]
    assert table["condition variable"].waits == 9
    assert table["condition variable"].us + sum(table[name].us for name in retaken) <= sum(
        truth[name].most for name in retaken) // 1000
    check(table["semaphore"], truth["semaphore"], "semaphore")
    assert "uncontended" not in table
    return table, truth, on_heap[0]


@pytest.mark.guest
def test_each_kind_of_pthread_wait_on_a_stripped_c_library(tmp_path):
    """A copy of the library with another build id has no debug file."""
    libc = Path(re.search(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text())[0]).read_bytes()
    at = libc.index(b"\x14\0\0\0\3\0\0\0GNU\0") + 12
    (tmp_path / "libc.so.6").write_bytes(libc[:at] + bytes(20) + libc[at + 20:])
    result = dowse("locks", "-n", 20, "-x", f"setenv=LD_LIBRARY_PATH={tmp_path}", "--", CONTEND)
    assert result.stderr == "" and "__lll_lock_wait+" not in result.stdout

    table, truth, on_heap = check_pthreads(result.stdout)
    check(table[on_heap], truth[on_heap], "pthread mutex")
    check(table["barrier"], truth["barrier"], "barrier")
    check(table["join"], truth["join"], "join")
    assert len(table) == 16
    ranked = [row.us for row in table.values() if row.kind.startswith("pthread")]
    assert ranked == sorted(ranked, reverse=True)
    (waited, waiter), (released, releaser) = stacks_of(result.stdout, "plain")
    assert (waited, released) == ("12 waits at", "12 waits released by")
    assert waiter[1:4] == ["pthread_mutex_lock", "take_mutex", "waiter"]
    assert releaser[2:5] == ["release_mutex", "holder", "main"]


@pytest.mark.parametrize("compiler", ["musl-gcc", "gcc -static"])
def test_other_c_libraries(compiler, tmp_path):
    program = tmp_path / "contend"
    run(*compiler.split(), "-O1", "-D_GNU_SOURCE", SOURCES / "contend.c", "-o", program, status=0)
    check_pthreads(dowse("locks", "-n", 20, "--", program).stdout)


def test_cpp():
    output = dowse("locks", "--", FIXTURES / "locks-contend-cpp").stdout
    table, truth = rows(output), truths(output)
    kinds = {"shop::orders": "pthread mutex", "shop::stock": "pthread mutex", "shop::prices": "pthread rwlock",
             "future": "future", "barrier": "barrier", "semaphore": "semaphore"}
    assert table.keys() == kinds.keys()
    for name, kind in kinds.items():
        check(table[name], truth[name], kind)


def check_rust(output):
    table, truth = rows(output), truths(output)
    check(table["STD_MUTEX"], truth["STD_MUTEX"], "Rust Mutex")
    check(table["STD_RETAKEN"], truth["STD_RETAKEN"], "Rust Mutex")
    check(table["STD_RWLOCK"], truth["STD_RWLOCK"], "Rust RwLock")
    check(table["LOT_MUTEX"], truth["LOT_MUTEX"], "parking_lot Mutex")
    check(table["parked thread"], truth["channel"], "parked thread")
    assert table["condition variable"].waits == 10
    return table, truth


def test_rust():
    output = dowse("locks", "--", FIXTURES / "locks-contend-rust-release").stdout
    table, truth = check_rust(output)
    check(table["LOT_RWLOCK"], truth["LOT_RWLOCK"], "parking_lot RwLock")
    check(table["LOT_RETAKEN"], truth["LOT_RETAKEN"], "parking_lot Mutex")
    assert len(table) == 8
    (_, waiter), (released, releaser) = stacks_of(output, "contend::LOT_MUTEX")
    assert "contend::waiter" in waiter and released == "8 waits released by" and "contend::holder" in releaser


def test_rust_with_lto_gets_no_invented_address():
    """The program's one RwLock of parking_lot is built into the slow paths, and the idle waits are inlined."""
    table, truth = check_rust(dowse("locks", "--", FIXTURES / "locks-contend-rust-lto").stdout)
    rwlocks = {name: row.waits for name, row in table.items() if row.kind == "parking_lot RwLock"}
    assert rwlocks.keys() <= {"LOT_RWLOCK", "(address unknown)"}
    assert sum(rwlocks.values()) == truth["LOT_RWLOCK"].waits


def test_a_queue_of_waiters_is_laid_to_the_long_hold():
    output = dowse("locks", "--", FIXTURES / "locks-convoy").stdout
    hold_ns, rest_ns = map(int, output.split()[:2])
    releasers = stacks_of(output, "queue")[1:]
    assert rows(output)["queue"].waits == 4 and "hold_long" in "".join(sum((stack for _, stack in releasers), []))
    assert [title for title, _ in releasers] == ["4 waits released by"] or rest_ns >= hold_ns


def test_profile_has_the_waiters_under_their_locks(tmp_path):
    truth = truths(dowse("locks", "-o", tmp_path / "locks.folded", "--", CONTEND).stdout)
    lines = [line.rsplit(" ", 1) for line in (tmp_path / "locks.folded").read_text().splitlines()]
    (stack, ns), = [line for line in lines if line[0].startswith("pthread mutex locks-contend`plain;")]
    assert ";waiter;take_mutex;" in stack
    assert truth["plain"].least <= int(ns) <= truth["plain"].most
    assert not any("await_post" in stack for stack, _ in lines)


def test_options_choose_and_trim():
    output = dowse("locks", "--idle", "--focus", "take_timed|await_post", "--skip-after", "waiter", "--tid", "--",
                   CONTEND).stdout
    assert {name: row.waits for name, row in rows(output).items()} == {"timed": 2, "semaphore": 5}
    (title, waiter), (_, waker) = stacks_of(output, "(idle)")
    assert re.fullmatch(r"5 waits of locks-contend-\d+/\d+ at", title)
    assert waiter[-2:] == ["await_post", "waiter"] and "post" in waker


def test_top_adds_up_the_rest_and_json_has_the_values(tmp_path):
    with open(tmp_path / "out", "w") as out:
        dowse("locks", "-n", 1, "-x", "oformat=json", "--focus", "take_mutex", "--", "sh", "-c",
              f"{CONTEND} > /dev/null; true", stdout=out)
    items = json.loads((tmp_path / "out").read_text())["dtrace"]["probes"][-1]["output"]
    text = "".join(item.get("message", "") for item in items)
    (name, row), = rows(text).items()
    assert re.search(r" in pid \d+$", name)
    assert row.waits + int(re.search(r"(\d+) +in 5 others", text)[1]) == 12 + 3 + 4 + 5 + 6 + 7
    assert {"value": row.us} in items and any("ustack-frames" in item for item in items)


def test_the_script_runs_alone(tmp_path):
    (tmp_path / "locks.d").write_text(dowse("locks", "--show").stdout)
    output = dowse("-s", tmp_path / "locks.d", "-c", CONTEND).stdout
    assert re.search(r"\(locks-contend`plain\).* ns in 12 waits at", output)


def cast_of(line):
    ids = [int(word) for word in line.split()]
    return Cast(ids[:-5], *ids[-5:])


@contextmanager
def started(*command):
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def waiters(text):
    """From each thread to its lock, what is said of the owner, and its stack."""
    pattern = (r"(?m)^  thread (\d+) .* us for pthread mutex (?:\S*`)?([^,\n]*)(?:, held by thread (.*))?\n"
               r"((?:      .*\n)+)")
    return {int(tid): (lock, re.sub(r" \(.*\)", "", owner), stack)
            for tid, lock, owner, stack in re.findall(pattern, text)}


def check_deadlock(report, cast):
    count = len(cast.philosophers)
    (title, cycle), = re.findall(r"(?m)^(Deadlock.*)\n((?:  .*\n)+)", report)
    assert title == f"Deadlock of {count} thread{'s' * (count > 1)}:"
    assert waiters(cycle).keys() == set(cast.philosophers)
    for place, tid in enumerate(cast.philosophers):
        lock, owner, stack = waiters(cycle)[tid]
        wanted = (place + 1) % count
        assert re.fullmatch(r"forks\+0x\w+" if wanted else "forks", lock)
        assert owner == str(cast.philosophers[wanted])
        assert "`philosopher+" in stack and "[truncated]" not in stack


def switches(pid):
    return {path: re.findall(r"ctxt_switches.*", path.read_text())
            for path in Path(f"/proc/{pid}").glob("task/*/status") if path.parent.name != str(pid)}


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_process_that_is_already_deadlocked(count):
    with started(DEADLOCK, count) as process:
        cast = cast_of(process.stdout.readline())
        before = switches(process.pid)
        result = dowse("locks", "-p", process.pid, "-d", "50ms")
        assert switches(process.pid) == before
    report = result.stdout
    assert result.stderr == ""
    check_deadlock(report, cast)
    rest = waiters(report.split("Still waiting at the end:")[1])
    assert {tid: found[:2] for tid, found in rest.items()} == {
        cast.bystander: ("forks", str(cast.philosophers[0])),
        cast.wants_busy: ("busy", str(cast.main)),
        cast.wants_abandoned: ("abandoned", f"{cast.deserter}, which has exited")}
    assert re.search(rf"thread {cast.main} .* which holds it, is asleep at\n(      .*\n)*.*`hold_until_told", report)
    table = rows(report)
    assert sum(row.waits for row in table.values()) == sum(row.waiting for row in table.values()) == count + 3
    assert report.count("has waited over ") == count + 3 and table["busy"].us >= 50000


def test_threads_have_the_ids_that_dowse_sees_in_a_container():
    with started("unshare", "--pid", "--kill-child", "--mount-proc", DEADLOCK, 2) as process:
        inner = cast_of(process.stdout.readline())
        child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip()
        outer = {int(re.search(r"NSpid:.*\t(\d+)", path.read_text())[1]): int(path.parent.name)
                 for path in Path(f"/proc/{child}").glob("task/*/status")}
        report = dowse("locks", "-p", process.pid, "-d", "10ms").stdout
    cycle = waiters(report.split("Contended locks:")[0])
    first, second = (outer[tid] for tid in inner.philosophers)
    assert {tid: found[1] for tid, found in cycle.items()} == {first: str(second), second: str(first)}


def test_a_process_that_may_not_be_read_is_not_called_free_of_deadlocks(public):
    with started(DEADLOCK, 2) as process:
        process.stdout.readline()
        result = run("setpriv", "--reuid=65534", "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon",
                     public / "dowse", "locks", "-p", process.pid, "-d", "10ms", status=0)
    assert "INCOMPLETE" in result.stdout and "Permission denied" in result.stderr


def test_names_do_not_drive_the_terminal(tmp_path):
    program = shutil.copy(DEADLOCK, tmp_path / "a\x1b[31mb")
    with started(program, 2) as process:
        process.stdout.readline()
        shown = run("script", "-qec", f"{DOWSE} locks -p {process.pid} -d 10ms", "/dev/null", status=0).stdout
    assert "\x1b[31m" not in shown and "\\x0a" not in shown
    assert re.search(r"\(a\\\w+\[31mb\) has waited .* a\\\w+\[31mb`forks", shown)


def end(tracer):
    tracer.send_signal(signal.SIGINT)
    return tracer.communicate(timeout=TIMEOUT_S)[0]


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_seen_the_sleepers(tracer):
    """It has loaded its iterator over threads, which is a tracing program, and has then gone back to waiting."""
    descriptors = run("sh", "-c", f"cat /proc/{tracer.pid}/fdinfo/*").stdout
    return "prog_type:\t26\n" in descriptors and "poll" in Path(f"/proc/{tracer.pid}/wchan").read_text()


def test_waits_from_before_tracing_that_end_or_are_killed():
    with started(DEADLOCK, 2) as process:
        cast = cast_of(process.stdout.readline())
        with started(DOWSE, "locks", "-p", process.pid) as tracer:
            until(lambda: has_seen_the_sleepers(tracer))
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "got it\n"
            process.kill()
            report = tracer.communicate(timeout=TIMEOUT_S)[0]
    check_deadlock(report, cast)
    assert report.count("ended after waiting over") == 4
    assert rows(report)["busy"][1:3] == (1, 0)
    released, releaser = stacks_of(report, "busy")[1]
    assert released == "1 waits released by" and "main" in releaser


@pytest.mark.parametrize("arguments", [[3], [2, "inheriting"]], ids=str)
def test_a_command_is_reported_before_it_is_terminated(arguments):
    """As with -d, tracing ends while the command lives: it blocks the first signal, which is its own."""
    with started(DOWSE, "locks", "--", "env", "--block-signal=INT", DEADLOCK, *arguments) as tracer:
        cast = cast_of(tracer.stdout.readline())
        tracer.send_signal(signal.SIGINT)
        until(lambda: re.search(r"ShdPnd:\t0+2\n", Path(f"/proc/{cast.main}/status").read_text()))
        report = end(tracer)
    check_deadlock(report, cast)
    assert report.count("has waited") == arguments[0] + 3 and "waited over" not in report


def test_a_deadlock_is_named_when_a_signal_ends_the_command():
    with started(DOWSE, "locks", "--", DEADLOCK, 2) as tracer:
        cast = cast_of(tracer.stdout.readline())
        report = end(tracer)
    check_deadlock(report, cast)
    assert report.count("ended after waiting") == 5


def test_a_stop_does_not_split_a_wait():
    with started(DOWSE, "locks", "--", DEADLOCK, 1) as tracer:
        cast = cast_of(tracer.stdout.readline())
        waiter = Path(f"/proc/{cast.main}/task/{cast.wants_busy}")
        os.kill(cast.main, signal.SIGSTOP)
        until(lambda: "State:\tT" in (waiter / "status").read_text())
        os.kill(cast.main, signal.SIGCONT)
        until(lambda: "futex" in (waiter / "wchan").read_text())
        print(file=tracer.stdin, flush=True)
        assert tracer.stdout.readline() == "got it\n"
        report = end(tracer)
    assert rows(report)["busy"][1:3] == (1, 0)
    assert stacks_of(report, "busy")[1][0] == "1 waits released by"


@pytest.mark.guest_only
def test_all_finds_a_deadlock_in_any_process():
    with started(DEADLOCK, 2) as process:
        cast = cast_of(process.stdout.readline())
        report = dowse("locks", "--all", "-d", "50ms").stdout
    assert rows(report)[f"busy in pid {cast.main}"][1:] == (1, 1, "pthread mutex")
    check_deadlock(report.replace(f" in pid {cast.main}", ""), cast)
