"""Probes made in each way, and with each linker, as other tracers see them."""
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from making import (CRATE, HERE, INCLUDE, LIBRARY_FOLDER, LINKERS, TWELVE, WAYS, build, compile_c, notes, rustc,
                    section_address, section_shift)
from support import BUILD, CAP_SYS_ADMIN, FIXTURES, ROOT, dowse, has_capability, needs_bpf, run

EVERYTHING = [*map(str, TWELVE), "hello", "end"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("made")


@pytest.fixture(scope="module", params=WAYS)
def program(request, folder):
    return build(request.param, folder)


def assert_sound_notes(program):
    found = [note for note in notes(program) if note.provider == "made"]
    assert {note.name for note in found} == {"twelve", "text", "no__arguments"}
    assert len({(note.name, note.semaphore) for note in found}) == len({note.semaphore for note in found}) == 3
    assert section_address(program, ".probes") % 4096 == 0
    # perf finds a probe in the file by its distance from the base.
    assert section_shift(program, ".stapsdt.base") == section_shift(program, ".text")
    for note in found:
        assert note.base == section_address(program, ".stapsdt.base")
        code = run("objdump", "-d", f"--start-address={note.address}", f"--stop-address={note.address + 4}", program)
        assert re.search(rf"{note.address:x}:.*\tnop$", code.stdout, re.MULTILINE)


def test_gdb_reads_the_arguments(program):
    twelve = ", ".join(f"(long)$_probe_arg{n}" for n in range(12))
    commands = ["set language c", "set breakpoint pending on", "break -probe-stap made:twelve",
                "break -probe-stap made:text", "run", f'printf "{"%ld " * 12}\\n", {twelve}', "continue",
                'printf "<%s>\\n", $_probe_arg0']
    output = run("gdb", "-nx", "-batch", "-readnever", *(f"-ex={command}" for command in commands), program).stdout
    assert " ".join(map(str, TWELVE)) in output
    assert "<hello>" in output


@pytest.fixture
def target(program, tmp_path):
    """A running copy, since other tracers' probes are in every process that runs the file."""
    with subprocess.Popen([shutil.copy(program, tmp_path), "repeat"]) as process:
        try:
            while "nanosleep" not in Path(f"/proc/{process.pid}/wchan").read_text() and process.poll() is None:
                time.sleep(0.01)
            yield process
        finally:
            process.kill()


def probed_file(target):
    in_memory = [link for link in Path(f"/proc/{target.pid}/fd").iterdir() if "memfd:made" in str(link.readlink())]
    return in_memory[0] if in_memory else Path(target.args[0])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has the long nop")
def test_a_note_names_a_short_nop_before_a_long_one(target, tmp_path):
    file = shutil.copy(probed_file(target), tmp_path / "probed")
    assert notes(file)
    for note in notes(file):
        code = run("objdump", "-dw", f"--start-address={note.address}", f"--stop-address={note.address + 11}", file)
        assert re.findall(r":\t(.*?) *\t", code.stdout) == ["90", "66 2e 0f 1f 84 00 00 00 00 00"]


@pytest.mark.skipif(not has_capability(CAP_SYS_ADMIN), reason="needs CAP_SYS_ADMIN, to mount tracefs")
def test_perf_reads_the_arguments(target, tmp_path):
    # perf cannot open a file that is only in memory, so it reads a copy, and its definition is pointed at the real one.
    script = """set -e; mount -t tracefs tracefs /sys/kernel/tracing; events=/sys/kernel/tracing/uprobe_events
        cp "$1" copy; perf buildid-cache --add copy
        perf probe -x ./copy -D sdt_made:twelve | sed "s|sdt_made/twelve [^:]*|made$2/twelve $1|" >> $events
        trap 'echo "-:made$2/twelve" >> $events' EXIT
        timeout 60 perf trace --no-syscalls --libtraceevent_print -e "made$2:twelve" --max-events 1 -p "$2" 2>&1"""
    output = run("unshare", "--mount", "sh", "-c", script, "sh", probed_file(target), target.pid, status=0,
                 cwd=tmp_path, env={**os.environ, "HOME": str(tmp_path)}).stdout
    # It leaves out constants, as the last four may be, and shows a char or a short unsigned.
    sizes = [1, 1, 2, 2, 4, 4, 8, 8]
    values = map(int, re.findall(r"arg\d+=(-?\d+)", output))
    assert [(seen - sent) % 256**size for seen, sent, size in zip(values, TWELVE, sizes)] == [0] * 8, output


@needs_bpf
def test_bpftrace_reads_the_arguments(target):
    # Debian 12's bpftrace reads six arguments at most, and shows them unsigned.
    script = ("usdt:*:made:twelve { @a = (arg0, arg1, arg2, arg3, arg4, arg5); @seen = 1 }"
              "usdt:*:made:text /@seen/ { @b = str(arg0); exit() }")
    output = run("bpftrace", "-p", target.pid, "-e", script, status=0).stdout
    assert f"@a: {tuple(value % 2**64 for value in TWELVE[:6])}" in output
    assert "@b: hello" in output


def seen_by_dowse(command, *options):
    script = (f'made$target:::twelve {{ printf("{"%d " * 12}", {", ".join(f"arg{n}" for n in range(12))}); }}'
              'made$target:::text { printf("%s ", copyinstr(arg0)); } made$target:::no-arguments { printf("end"); }')
    return dowse("-q", *options, "-n", script, "-c", command).stdout.split()


@needs_bpf
def test_dowse_reads_the_arguments(program):
    assert seen_by_dowse(program, "-Z") == EVERYTHING


@needs_bpf
def test_the_python_example():
    script = 'shop$target:::sale { printf("%s: %d\\n", copyinstr(arg0), arg1); }'
    result = dowse("-Zqn", script, "-c", f"{sys.executable} {ROOT}/probe/examples/provider.py",
                   env={"LD_LIBRARY_PATH": str(LIBRARY_FOLDER)})
    assert result.stdout.strip().splitlines() == ["tea: 350", "cake: 425", "refund: -350"]


@needs_bpf
def test_the_rust_example_of_a_provider_made_at_run_time(folder):
    program = rustc(CRATE / "examples/runtime.rs", folder / "runtime")
    script = 'shop$target::: { printf("%s %s %d\\n", probename, copyinstr(arg0), arg1); }'
    assert dowse("-Zqn", script, "-c", f"{program} sale refund").stdout.split() == "sale tea 350 refund tea 350".split()


@needs_bpf
def test_the_rust_example_of_channels_and_tasks(folder):
    output = dowse("-s", CRATE / "examples/tasks.d", "-c", rustc(CRATE / "examples/tasks.rs", folder / "tasks")).stdout
    assert sum(map(int, re.findall(r"\|[@ ]*(\d+)", output))) == 200
    tasks = {name: (int(polls), int(cpu)) for name, polls, cpu in re.findall(r"(client|server) +(\d+) +(\d+)", output)}
    assert (tasks["client"][0], tasks["server"][0]) == (101, 100)
    assert tasks["server"][1] > 0


@needs_bpf
def test_a_stack_from_a_run_time_probe_reaches_its_caller():
    output = dowse("-Zqn", "made$target:::text { ustack(3); }", "-c", FIXTURES / "made-runtime").stdout
    assert re.findall(r"`(\w+)", output) == ["text", "dowse_probe_fire", "main"]


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("compiler, flags",
                         [("gcc", "-std=gnu99 -O0"), ("g++", "-xc++ -shared -fPIC"), ("clang", "-flto")])
def test_c_probes_survive_the_linker(compiler, flags, linker, tmp_path):
    assert_sound_notes(compile_c(tmp_path / "made", *flags.split(), HERE / "static.c", "-ffunction-sections",
                                 "-Wl,--gc-sections", f"-fuse-ld={linker}", compiler=compiler))


@pytest.mark.parametrize("linker", LINKERS)
def test_rust_probes_survive_the_linker(linker, folder):
    program = rustc(HERE / "made.rs", folder / f"made-{linker}", f"-Clink-arg=-fuse-ld={linker}")
    assert_sound_notes(program)
    run(program, status=0)


@needs_bpf
@pytest.mark.parametrize("linker", LINKERS)
def test_semaphores_work_from_the_start_with_each_linker(linker, tmp_path):
    program = compile_c(tmp_path / "made", HERE / "static.c", f"-fuse-ld={linker}")
    assert seen_by_dowse(f"/bin/sh -c {program}", "-x", "followchildren") == EVERYTHING


def test_rust_probes_in_a_cdylib_with_lto(folder):
    assert_sound_notes(rustc(HERE / "made.rs", folder / "libmade.so", "--crate-type=cdylib", "-Clto"))


def test_the_examples_in_the_crates_documentation(folder):
    rustc(CRATE / "examples/runtime.rs", folder / "runtime")
    result = run("env", f"LD_LIBRARY_PATH={LIBRARY_FOLDER}", "rustdoc", "--edition=2021", "--test",
                 CRATE / "src/lib.rs", '--cfg=feature="runtime"', f"--extern=dowse_probe={folder}/libdowse_probe.rlib",
                 f"-L{LIBRARY_FOLDER}", status=0)
    assert "6 passed" in result.stdout


def test_a_probe_that_is_off_is_nops_and_a_guard_is_a_test_and_a_branch(tmp_path):
    source = tmp_path / "off.c"
    source.write_text("#include <dowse/probe.h>\nlong costly(void);\n"
                      "void plain(long a, char *b) { DOWSE_PROBE(p, plain, a, b, 7); }\n"
                      "void guarded(void) { if (DOWSE_PROBE_ENABLED(p, g)) DOWSE_PROBE(p, g, costly()); }\n")
    code = run("objdump", "-d", "--no-show-raw-insn", compile_c(tmp_path / "off.o", "-c", source)).stdout
    plain, guarded = (re.findall(r":\t(\S+)", re.search(rf"<{name}>:.*?ret", code, re.DOTALL)[0])
                      for name in ("plain", "guarded"))
    assert plain in (["nop", "cs", "ret"], ["nop", "ret"])  # The long nop shows as `cs nopw`.
    assert guarded in (["cmpw", "jne", "ret"], ["adrp", "ldrh", "cbnz", "ret"])


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("arguments, sizes", [
    ("s->bits, s->text, s, main, RED, (char *)0, s->flag", [-1, 8, 8, 8, -4, 8, 1]),
    ("1.5", None), ("*s", None), (", ".join("1" * 13), None)])
def test_argument_types(language, arguments, sizes, tmp_path):
    source = tmp_path / "types.c"
    source.write_text("#include <stdbool.h>\n#include <dowse/probe.h>\nenum colour { RED = -1 };\n"
                      "struct s { signed char bits : 3; char text[3]; bool flag; } *s;\n"
                      f"int main(void) {{ DOWSE_PROBE(linux, unix, {arguments}); }}\n")
    result = run("gcc", f"-x{language}", INCLUDE, source, "-o", tmp_path / "types")
    assert (result.returncode == 0) == bool(sizes), result.stderr
    if sizes:
        [note] = notes(tmp_path / "types")
        assert (note.provider, note.name) == ("linux", "unix")
        assert [int(size) for size in re.findall(r"(-?\d)@", note.arguments)] == sizes


def test_probes_can_be_compiled_out(tmp_path):
    assert notes(compile_c(tmp_path / "made", "-DDOWSE_NO_PROBES", HERE / "static.c")) == []


@pytest.mark.guest
def test_the_library_keeps_its_promises():
    run(FIXTURES / "probe-library", status=0)


@pytest.mark.parametrize("static", [False, True])
def test_the_installed_library_is_found_by_pkg_config(static, tmp_path):
    run("cmake", f"-DCMAKE_INSTALL_PREFIX={tmp_path}", "-P", BUILD / "probe/cmake_install.cmake", status=0, cwd=ROOT)
    [description] = tmp_path.rglob("dowse-probe.pc")
    if static:
        for shared in tmp_path.rglob("*.so*"):
            shared.unlink()
    flags = run("pkg-config", "--cflags", "--libs", *["--static"] * static, description, status=0).stdout.split()
    run("gcc", HERE / "runtime.c", *flags, "-o", tmp_path / "made", status=0)
    run(tmp_path / "made", env={"LD_LIBRARY_PATH": str(description.parent.parent)}, status=0)
