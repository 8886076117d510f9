"""The result probe: once for each call, at its real return, whatever jump the function ends in."""
import os
import re
import shutil
import signal

import pytest

from support import FIXTURES, needs_bpf
from tracing import CALLS, counts, finish, lines, started, tell, trace, tracer

pytestmark = needs_bpf
PROGRAM = FIXTURES / "user-tail-calls"
NAP_NS = 1000000


def timing(description):
    """An outer call takes in what its thread waits for the probes of an inner one, and the first call does not."""
    return f"""
        {description}:entry {{ self->start[uregs[R_SP], probefunc] = timestamp - pausetime; }}
        {description}:result {{
            printf("fired %s %d %d\\n", probefunc, arg1,
                   timestamp - pausetime - self->start[uregs[R_SP], probefunc]); }}"""


def rows(word, text):
    return [(name, int(value), int(ns)) for name, value, ns in re.findall(rf"{word} (\w+) (-?\d+) (\d+)", text)]


def assert_same_calls(fired, called):
    """tail_chain jumps to tail_pointer, of which the program says nothing."""
    inner = [row for row in fired if row[:2] == ("tail_pointer", 116)]
    assert len(inner) == sum(name == "tail_chain" for name, _, _ in called)
    fired = [row for row in fired if row not in inner]
    assert [row[:2] for row in fired] == [row[:2] for row in called] != []
    for (name, value, ns), (_, _, outer_ns) in zip(fired, called):
        assert NAP_NS * (name == "tail_plt" or value > 100) <= ns <= outer_ns, name


def check(description, command, *options):
    done = trace(timing(description), command, *options)
    assert "dowse:" not in done.stderr, done.stderr
    assert_same_calls(rows("fired", done.stdout), rows("called", done.stdout + done.stderr))


@pytest.mark.guest
def test_every_kind_of_tail_call():
    check("pid$target:a.out:tail_*", f"{PROGRAM} shapes")


def test_children_and_a_program_that_comes_later():
    check("pid$target:user-tail-calls:tail_*", f"env {PROGRAM} fork", "-x", "followchildren")


def test_every_process_that_runs_a_file(tmp_path):
    program = shutil.copy(PROGRAM, tmp_path)
    check(f"pid:{program}:tail_*", f"{program} fork")


def run_shapes(process):
    return rows("called", tell(process, "") + "".join(iter(process.stdout.readline, "done\n")))


def test_a_running_process():
    with started(PROGRAM) as process:
        run_shapes(process)
        with tracer(timing("pid$target:a.out:tail_*"), "-p", process.pid) as tracing:
            called = run_shapes(process)
            assert_same_calls(rows("fired", " ".join(finish(tracing))), called)
        assert [row[:2] for row in run_shapes(process)] == [row[:2] for row in called]


def test_no_result_is_lost_while_probes_go_into_busy_processes():
    script = """pid$target:a.out:*:entry /probefunc == "tail_chain" || probefunc == "tail_sometimes"/ {
            self->is_open[probefunc] = 1; open++; }
        pid$target:a.out:*:result /self->is_open[probefunc]/ { self->is_open[probefunc] = 0; open--; }
        pid$target:a.out:tail_chain:result /pid != $target && !is_seen++/ { printf("child\\n"); }
        END { printf("open %d lost %d\\n", open, lost()); }"""
    with started(PROGRAM, "busy") as process, tracer(script, "-x", "followchildren", "-p", process.pid) as tracing:
        print(file=process.stdin, flush=True)
        assert tracing.stdout.readline() == "child\n"
        assert tell(process, "") == "done"
        # The one loss is of the child's first calls.
        assert tracing.stdout.read().split() == ["open", "0", "lost", "1"] and tracing.wait() == 0


def test_a_program_goes_on_while_dowse_is_stopped():
    script = "pid$target:a.out:tail_plt:result, pid$target:a.out:tail_plt:unseen { printf(\"%s\\n\", probename); }"
    with started(PROGRAM) as process, tracer(script, "-p", process.pid) as tracing:
        tracing.send_signal(signal.SIGSTOP)
        os.waitpid(tracing.pid, os.WUNTRACED)
        run_shapes(process)
        tracing.send_signal(signal.SIGCONT)
        assert tracing.stdout.readline() == "unseen\n"
        run_shapes(process)
        assert finish(tracing) == ["result"]


def test_calloc_ends_in_memset():
    done = trace("""pid$target:libc:calloc:entry /arg1 == 4321/ { self->sp = uregs[R_SP]; }
        pid$target:libc:calloc:result /uregs[R_SP] == self->sp/ { printf("fired calloc %d 0\\n", arg1); }""",
                 f"{PROGRAM} calloc")
    blocks = [value for _, value, _ in rows("called", done.stdout + done.stderr)]
    assert [value for _, value, _ in rows("fired", done.stdout)] == blocks and len(blocks) == 3


# The time that dowse takes to attach probes once the program runs. 28 is BPF_LINK_CREATE.
ATTACHING = """uint64_t attaching; pid$target:a.out:main:entry { is_running = 1; }
    syscall::bpf:entry /progenyof($pid) && arg0 == 28 && is_running/ { self->since = timestamp; }
    syscall::bpf:return /self->since/ { attaching += timestamp - self->since; self->since = 0; }"""


def test_the_wait_for_a_probe_comes_before_the_entry():
    script = ATTACHING + """pid$target:a.out:tail_plt:entry { printf("= %d %d\\n", attaching, pausetime); }
        pid$target:a.out:tail_plt:result { calls++; }"""
    first = next(line for line in lines(script, f"{PROGRAM} shapes") if line[0] == "=")
    attaching, paused = map(int, first.split()[1:])
    assert 0 < attaching < paused


@pytest.mark.parametrize("function, waits", [("tail_direct", 0), ("tail_shared", 1)])
def test_the_return_address_is_probed_in_place_of_a_callee_that_others_call(function, waits):
    script = ATTACHING + f'pid$target:a.out:{function}:result {{ printf("= %d\\n", attaching > 0); }}'
    assert [line for line in lines(script, f"{PROGRAM} shapes") if line[0] == "="] == [f"= {waits}"]


@pytest.mark.parametrize("function", ["tail_plt", "tail_direct"])
def test_the_stack_is_that_of_the_entry(function):
    script = f"""pid$target:a.out:{function}:entry, pid$target:a.out:{function}:result {{
        @[ustack(), ucaller, uregs[R_SP]] = count(); }} END {{ printa("= %k %x %x %@d.", @); }}"""
    assert re.findall(r"= \s*\S+`(\w+)[^=]*`main[^=]* (\d+)\.", trace(script, f"{PROGRAM} shapes").stdout) == [
        (function, "2")]


def test_a_function_that_is_in_a_chain_several_times():
    assert counts("pid$target:a.out:tail_*:entry, pid$target:a.out:tail_*:result", f"{PROGRAM} cycles") == {
        f"{name} {probe}": count for name, count in {"tail_even": 5, "tail_odd": 5, "tail_again": 6}.items()
        for probe in ("entry", "result")}


def test_a_call_that_throws_has_no_result():
    script = 'pid$target:a.out:tail_*:result { printf("%s %d\\n", probefunc, arg1); }'
    assert lines(script, f"{PROGRAM} throws") == ["tail_throws_direct 2", "tail_throws_pointer 2"]


def test_return_addresses_in_awkward_places():
    assert counts("pid$target:a.out:tail_pointer:result", f"{PROGRAM} crowded") == {"tail_pointer result": 4}


def test_a_return_that_cannot_be_seen_is_counted():
    done = trace('pid$target:a.out:tail_*:result, pid$target:a.out:tail_*:unseen { printf("%s\\n", probename); }',
                 f"{PROGRAM} signal")
    assert done.stdout.split() == ["unseen"]
    assert "the return of 1 call was not seen" in done.stderr


@pytest.mark.parametrize("options, forwards", [((), 10), (("-x", "resultonce"), 0)])
def test_resultonce_leaves_a_jump_to_the_callee_that_has_a_result(options, forwards):
    fired = counts("pid$target:a.out:forward:result, pid$target:a.out:square:result", CALLS, *options)
    assert (fired.get("forward result", 0), fired["square result"]) == (forwards, 29)
    assert counts("pid$target:a.out:forward:result", CALLS, *options) == {"forward result": 10}
