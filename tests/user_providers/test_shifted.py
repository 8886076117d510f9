"""Probes that move to cheaper instructions. The truth is a second dowse in the same process, with probeshift=none."""
import os
import platform
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import random_shapes
from support import DOWSE, TIMEOUT_S, needs_bpf, run
from tracing import started, tell, trace, tracer

pytestmark = needs_bpf
HERE = Path(__file__).parent
PLACE = 'printf("%s %s %x %x\\n", probefunc, probename, uregs[R_PC], uregs[R_SP]);'
ARGUMENTS = f'printf("{"%x " * 8}\\n", {", ".join(f"arg{n}" for n in range(8))});'
RESULT = 'printf("%x %x\\n", arg0, arg1);'
# What a clause reads decides how far its probe can go.
SCRIPTS = {
    "places": f"FUNCTIONS:entry, FUNCTIONS:return {{ {PLACE} }}",
    "values": f"FUNCTIONS:entry {{ {PLACE} {ARGUMENTS} }} FUNCTIONS:return {{ {PLACE} {RESULT} }}",
    "stacks": "FUNCTIONS:entry, FUNCTIONS:return { @[probename, ustack()] = count(); }",
}
PYTHON_WORK = """
import ctypes, grp, locale, os, pwd, socket, time
libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(400)
print(flush=True)
input()
libc.snprintf(text, 400, b"%s %5d %ls %g", b"text", 5, "wide", ctypes.c_double(2.5))
libc.sscanf(b"12 ab", b"%d %s", text, text)
libc.regcomp(text, b"a(b|c)*d", 1), libc.regexec(text, b"abcd", 0, None, 0), libc.fnmatch(b"*.c", b"a.c", 0)
locale.setlocale(locale.LC_ALL, "C.UTF-8"), locale.strxfrm("text"), time.strftime("%c")
pwd.getpwuid(0), grp.getgrgid(0), os.listdir("/usr"), ctypes.CDLL("libm.so.6")
socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, "::1"))
os._exit(0)
"""


def wait_until_it_reads(program):
    program.stdout.readline()
    while Path(f"/proc/{program.pid}/stat").read_text().rpartition(") ")[2][0] != "S":
        os.sched_yield()


def assert_moving_changes_nothing(folder, command, script, reach="safe"):
    """The command writes a line, and then waits for one before it works. Returns what the tracers print."""
    outputs = {"none": folder / "unmoved", reach: folder / "moved"}
    with started(*command) as program, ExitStack() as stack:
        wait_until_it_reads(program)
        tracers = [stack.enter_context(started(DOWSE, "-q", "-x", f"probeshift={shift}", "-o", output,
                                               "-p", program.pid, "-n", 'BEGIN { printf("ready\\n"); }', "-n", script,
                                               stderr=subprocess.PIPE)) for shift, output in outputs.items()]
        while not all(output.exists() and output.stat().st_size for output in outputs.values()):
            assert all(process.poll() is None for process in tracers), [process.stderr.read() for process in tracers]
            time.sleep(0.01)
        tell(program, "")
        assert [process.wait(TIMEOUT_S) for process in [program, *tracers]] == [0, 0, 0]
        assert tracers[0].stderr.read() == tracers[1].stderr.read()
    unmoved, moved = (output.read_text().splitlines() for output in outputs.values())
    assert [pair for pair in zip(moved, unmoved) if pair[0] != pair[1]][:5] == []
    assert len(moved) == len(unmoved)
    return "\n".join(moved)


@pytest.mark.parametrize("kind, reach", [("places", "far"), ("values", "safe"), ("stacks", "safe")])
def test_every_function_of_libc_that_python_calls(tmp_path, kind, reach):
    printed = assert_moving_changes_nothing(tmp_path, ["/usr/bin/python3", "-I", "-S", "-c", PYTHON_WORK],
                                            SCRIPTS[kind].replace("FUNCTIONS", "pid$target:libc:"), reach)
    assert len(set(re.findall(r"^(\w+) entry|^ *libc\.so\.6`(\w+)$", printed, re.MULTILINE))) > 100


def build(folder, assembly):
    run("cc", "-O2", "-o", folder / "shapes", HERE / "shapes.c", assembly, status=0)
    return folder / "shapes"


def probed_instructions(program, script):
    """The mnemonics under the breakpoints of each function, as the process's memory shows them."""
    listing = run("objdump", "-d", "-M", "intel", "--no-show-raw-insn", program, status=0).stdout
    probed = {}
    with started(program) as process:
        wait_until_it_reads(process)
        base = int(Path(f"/proc/{process.pid}/maps").read_text().partition("-")[0], 16)
        with tracer(script, "-p", process.pid), open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
            for name, code in re.findall(r"^\w+ <(\w+)>:\n(.*?)\n\n", listing, re.MULTILINE | re.DOTALL):
                for address, mnemonic in re.findall(r"^ *(\w+):\t(?!int3)(\w+)", code, re.MULTILINE):
                    if os.pread(memory.fileno(), 1, base + int(address, 16)) == b"\xcc":
                        probed[name] = f"{probed.get(name, '')} {mnemonic}".strip()
    return probed


if platform.machine() == "x86_64":
    @pytest.fixture(scope="module")
    def shapes(tmp_path_factory):
        return build(tmp_path_factory.mktemp("shapes"), HERE / "shapes.s")

    @pytest.mark.parametrize("kind", SCRIPTS)
    def test_functions_that_loop_share_code_or_fault(tmp_path, shapes, kind):
        script = SCRIPTS[kind].replace("FUNCTIONS", "pid$target:a.out:")
        printed = assert_moving_changes_nothing(tmp_path, [shapes], script)
        if kind != "stacks":
            fired = {name: [printed.count(f"\n{name} {end}") for end in ("entry", "return")]
                     for name in ("loads_first", "stores_last", "loops_to_start", "is_jumped_into_far")}
            assert fired == {"loads_first": [5, 4], "stores_last": [5, 4], "loops_to_start": [5, 5],
                             "is_jumped_into_far": [5, 10]}

    @pytest.mark.parametrize("reach", ["safe", "far"])
    def test_a_return_probe_sees_the_last_store(tmp_path, shapes, reach):
        script = ('pid$target:a.out:fills_global:return, pid$target:a.out:stores_last:return'
                  '{ printf("%d\\n", *(long *)copyin(arg1, 8)); }')
        printed = assert_moving_changes_nothing(tmp_path, [shapes], script, reach)
        assert printed.split() == ["ready", *"0 1 5 -4294967296".split() * 2, "2"]

    @pytest.mark.parametrize("function", ["pushes_late", "follows_breakpoints"])
    def test_a_sample_at_a_breakpoint_is_of_the_probed_instruction(tmp_path, function):
        """Until the kernel has found the probe, pc is past the push, which has not been made."""
        source = tmp_path / "loop.c"
        source.write_text(f"void {function}(void); int main(void) {{ for (int i = 0; i < 300000; i++) {function}(); }}")
        run("cc", "-O2", "-o", tmp_path / "loop", source, HERE / "shapes.s", status=0)
        script = f"pid$target:a.out:{function}:entry" + """{ calls++; }
                    profile-4999 /pid == $target && calls > 1 && calls < 300000/ { @[ustack()] = count(); }"""
        folded = trace(script, tmp_path / "loop", "-x", "oformat=folded").stdout
        callers = {name: int(count) for name, count in re.findall(rf"([^;\n]*);{function} (\d+)", folded)}
        # That is a fifth of a firing. The kernel also moves sp a few instructions before pc, which cannot be told.
        assert callers.pop("[truncated]", 0) < callers.pop("main") / 20 and not callers, folded

    def test_random_instructions(tmp_path):
        (tmp_path / "random.s").write_text(random_shapes.assembly(1000, seed=1))
        program = build(tmp_path, tmp_path / "random.s")
        script = SCRIPTS["values"].replace("FUNCTIONS", "pid$target:a.out:random_*")
        assert assert_moving_changes_nothing(tmp_path, [program], script).count(" return ") == 5000
        probed = probed_instructions(program, script).values()
        assert sum(not found.startswith("sub") for found in probed) > 200
        assert sum(not found.endswith("ret") for found in probed) > 500

    @pytest.mark.parametrize("script, expected", [
        ("pid$target:a.out::entry { @ = sum(arg0); }",
         {"shuffles": "je", "loses_argument": "mov", "loops_near_start": "xor", "is_jumped_into_near": "mov",
          "switches_to_start": "mov", "loads_first": "mov", "calls_on_one_way": "je"}),
        ("pid$target:a.out::return { @ = sum(arg1); }",
         {"shuffles": "je", "loops_near_start": "ret", "stores_last": "ret", "fills_global": "jne",
          "has_no_jump": "ret", "calls_on_one_way": "je add"}),
        ("pid$target:a.out::entry, pid$target:a.out::return { @ = count(); }",
         {"loses_argument": "jne", "has_no_jump": "lea", "leaves": "push je"}),
        ("#pragma D option probeshift=far\npid$target:a.out::entry, pid$target:a.out::return { @ = count(); }",
         {"loads_first": "jne", "stores_last": "jne"}),
        ("pid$target:a.out::entry, pid$target:a.out::return { @ = sum(uregs[R_RAX]); }", {"shuffles": "mov ret ret"}),
        ("pid$target:a.out::entry, pid$target:a.out:shuffles:3 { @ = count(); }", {"shuffles": "mov mov"}),
        ("#pragma D option destructive\npid$target:a.out::entry /arg0 == 99/ { stop(); }", {"shuffles": "mov"})])
    def test_where_the_probes_go(shapes, script, expected):
        probed = probed_instructions(shapes, script)
        assert {name: probed[name] for name in expected} == expected
