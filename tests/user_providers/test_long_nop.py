"""USDT probes on the second of x86-64's two nops, which some kernels turn into a call."""
import errno
import platform
import re
import shutil
import signal
import sys
import time

import pytest

from support import DOWSE, FIXTURES, TIMEOUT_S, needs_bpf, run
from tracing import counts, finish, lines, running, started, tell, tracer

pytestmark = [needs_bpf, pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the long nop")]
PROGRAM = FIXTURES / "user-long-nop"
COUNT = "nops$target:::state { @ = count(); }"
PRINT_STATE = 'nops$target:::state { printf("%d %d %d %d %d %d\\n", arg0, arg1, arg2, arg3, arg4, arg5); }'
STATES = [f"{100 + n} {200 + n} {300 + n} {n} {n} 20" for n in (1, 2, 3)]


@pytest.fixture(scope="module")
def probed():
    """What the long nop is after a firing. The kernel is asked in a child, as a filter may kill for that."""
    ask = "import ctypes; ctypes.CDLL(None, use_errno=True).syscall(336); exit(ctypes.get_errno())"
    return "call" if run(sys.executable, "-c", ask).returncode == errno.EPROTO else "nop"


def wait_for(answer, program, order=""):
    deadline = time.monotonic() + TIMEOUT_S
    while (latest := tell(program, order)) != answer:
        assert latest and time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.guest
def test_arguments_are_right_and_registers_and_red_zone_are_kept_under_a_seccomp_filter(probed):
    result = run(PROGRAM, "under", DOWSE, "-qn", PRINT_STATE, "-c", f"{PROGRAM} fire", status=0)
    assert (sorted(result.stdout.strip().splitlines()), result.stderr) == ([f"1 {probed}", *STATES], "")


def test_a_target_in_seccomps_strict_mode(probed):
    with running(PROGRAM) as program, tracer(COUNT, "-p", program.pid) as tracing:
        tell(program, "strict")
        assert tell(program, "fire") == f"1 {probed}"
        assert finish(tracing) == ["3"]


def test_each_probe_fires_as_at_its_note_also_if_its_long_nop_is_in_two_pages_or_is_jumped_to():
    notes = dict(re.findall(r"Name: (\w+)\s+Location: (\w+)", run("readelf", "-n", PROGRAM, status=0).stdout))
    fired = counts("nops$target:::", f"{PROGRAM} fire", key="probename, lltostr(uregs[R_PC] % 4096)")
    assert fired == {f"{name} {int(address, 16) % 4096}": 2 if name == "odd" else 3 for name, address in notes.items()}


def test_the_system_calls_of_firings_are_not_the_programs(probed):
    script = "nops$target:::aligned, syscall:::entry /pid == $target/"
    assert "uprobe entry" not in counts(script, f"{PROGRAM} fire")
    assert counts(script.replace(":::entry", "::uprobe:entry"), f"{PROGRAM} fire").get("uprobe entry") == \
        (2 if probed == "call" else None)


def test_stacks_and_registers_are_those_of_the_first_nop():
    script = ("pid$target::keep_state:entry { self->sp = uregs[R_SP]; }"
              "nops$target:::state { @[uregs[R_SP] - self->sp, uregs[R_RAX] - arg0, uregs[R_R11] - arg2,"
              "                        uregs[R_RFL] & 1, ufunc(ucaller), ustack()] = count(); }"
              'END { printa("= %d %d %d %d %A %k %@d", @); }')
    with running(PROGRAM) as program, tracer(script, "-p", program.pid) as tracing:
        tell(program, "fire")
        printed = [re.sub(r".*`|\+0x\w+", "", word) for word in finish(tracing)]
    assert printed[:8] == ["=", "0", "0", "0", "1", "fire", "keep_state", "fire"]
    assert printed[-2:] == ["_start", "3"] and printed.count("=") == 1


def test_a_probe_fires_between_the_entry_and_the_return_that_are_moved_to_it():
    script = ("pid$target::like_padding:entry, nops$target:::aligned, pid$target::like_padding:return"
              '{ printf("%s\\n", probename); }')
    assert [line for line in lines(script, f"{PROGRAM} fire") if line.isalpha()] == ["entry", "aligned", "return"] * 3


def test_a_string_is_faulted_in():
    assert lines('nops$target:::text { printf("%s\\n", copyinstr(arg0)); }', f"{PROGRAM} fire").count("untouched") == 3


@pytest.mark.parametrize("options, firings", [([], 6), (["-xfollowchildren"], 12)])
def test_children_of_a_process_whose_probes_are_calls(options, firings):
    assert counts("nops$target:::state", f"{PROGRAM} fire fork exec fire", *options, key="probename") == \
        {"state": firings}


def test_threads_run_on_when_tracers_leave_or_are_killed(probed):
    with running(PROGRAM) as program:
        tell(program, "threads")
        for ending in signal.SIGTERM, signal.SIGKILL, signal.SIGTERM:
            with tracer(COUNT, "-p", program.pid) as tracing:
                wait_for(f"1 {probed}", program)
                tracing.send_signal(ending)
                tracing.wait(TIMEOUT_S)
            wait_for("0 nop", program, "fork")


def test_bpftrace_and_a_pid_probe_on_the_first_nop_share_the_semaphore(probed, tmp_path):
    # A copy, since bpftrace's probes are in every process that runs the file.
    copy = shutil.copy(PROGRAM, tmp_path)
    symbols = {name: int(address, 16) for address, name in re.findall(r"(\w+) \w (\S+)", run("nm", copy).stdout)}
    offset = symbols["state_site"] - symbols["keep_state"]
    script = f'nops$target:::state, pid$target::keep_state:{offset:x} {{ printf("%s\\n", probename); }}'
    peer_script = f'usdt:{copy}:nops:state {{ printf("%d\\n", arg0); }} i:ms:10 /!@told/ {{ @told = 1; print(0); }}'
    with running(copy) as program:
        with started("bpftrace", "-qB", "none", "-p", program.pid, "-e", peer_script) as peer:
            assert peer.stdout.readline() == "0\n"
            wait_for("1 nop", program)
            with tracer(script, "-p", program.pid) as tracing:
                # The kernel raises it once for each place.
                assert tell(program, "fire") == ("2 call" if probed == "call" else "1 nop")
                assert finish(tracing) == [f"{offset:x}", "state"] * 3
            assert [peer.stdout.readline() for _ in range(3)] == ["101\n", "102\n", "103\n"]
            wait_for("1 nop", program)
        wait_for("0 nop", program)
