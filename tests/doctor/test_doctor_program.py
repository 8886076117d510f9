"""`dowse doctor PROGRAM` and `-p PID`, on what real compilers make."""
import contextlib
import os
import platform
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from examining import Report, as_nobody, doctor, needs_root
from support import FIXTURES, ROOT, dowse, run

SOURCE = Path(__file__).with_name("patient.c")
PATIENT = FIXTURES / "doctor-patient"


def build(path, *flags, compiler="gcc", source=SOURCE):
    run(compiler, "-O2", source, "-o", path, *flags, status=0)
    return path


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process.pid


@pytest.mark.guest
def test_frame_pointers():
    report = doctor(PATIENT)
    counts = report.file(PATIENT.name)
    assert report.status == 0 and report["frame-pointers"]["status"] == "warning"
    assert "-fno-omit-frame-pointer" in report["frame-pointers"]["fix"]
    assert "bpftrace" in report["frame-pointers"]["why"]
    assert counts["functions_with_frame"] >= 20 and counts["functions_with_frame_pointer"] <= 2
    assert report["unwind-data"]["status"] == "ok" and report.file("libc.so.6")["code_bytes_with_unwind_data"] > 500000

    report = doctor(FIXTURES / "doctor-patient-with-frame-pointers")
    counts = report.json["files"][0]
    assert report["frame-pointers"]["status"] == "ok"
    assert counts["functions_with_frame_pointer"] == counts["functions_with_frame"] >= 20


def test_rust_gets_its_own_flag(tmp_path):
    (tmp_path / "main.rs").write_text("fn main() { println!(\"{:?}\", std::env::args().collect::<Vec<_>>()); }")
    run("rustc", "-Cprefer-dynamic", "-Cforce-frame-pointers=no", "main.rs", cwd=tmp_path, status=0)
    assert "RUSTFLAGS=-Cforce-frame-pointers=yes" in doctor(tmp_path / "main")["frame-pointers"]["fix"]


def test_rusts_standard_library_does_not_hide_missing_frame_pointers(tmp_path):
    (tmp_path / "main.rs").write_text("fn main() { println!(\"{:?}\", std::env::args().collect::<Vec<_>>()); }")
    run("rustc", "-O", "-Cforce-frame-pointers=no", "main.rs", cwd=tmp_path, status=0)
    if platform.machine() == "x86_64":  # On arm64 they are kept all the same.
        assert doctor(tmp_path / "main")["frame-pointers"]["status"] == "warning"
        run("strip", "main", cwd=tmp_path, status=0)
        assert doctor(tmp_path / "main")["frame-pointers"]["status"] != "ok"
    run("rustc", "-O", "-Cforce-frame-pointers=yes", "main.rs", cwd=tmp_path, status=0)
    assert "standard library" not in doctor(tmp_path / "main")["frame-pointers"]["seen"]


@pytest.mark.parametrize("flag, status", [("-fomit-frame-pointer", "problem"), ("-fno-omit-frame-pointer", "warning")])
def test_no_unwind_data(tmp_path, flag, status):
    report = doctor(build(tmp_path / "bare", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", flag))
    counts = report.file("bare")
    assert report["unwind-data"]["status"] == status and "-fasynchronous-unwind-tables" in report["unwind-data"]["fix"]
    assert counts["code_bytes_with_unwind_data"] < counts["code_bytes"] / 5 and counts["functions_with_frame"] >= 20


def test_stripped_until_its_debug_file_is_there(tmp_path):
    program, debug = tmp_path / "stripped", tmp_path / "stripped.debug"
    run("objcopy", "--only-keep-debug", PATIENT, debug, status=0)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", PATIENT, program, status=0)
    report = doctor(program)
    assert report["symbols"]["status"] == "ok" and report.file("stripped")["debug_info"] == str(debug)
    assert report.file("stripped")["symbols"] > 20

    debug.unlink()
    report = doctor(program)
    assert report["symbols"]["status"] == "warning" and "is stripped" in report["symbols"]["seen"]
    assert report["debug-info"]["status"] == "note" and report.file("stripped")["debug_info"] is None


def test_split_dwarf_counts_only_while_its_parts_are_there(tmp_path):
    for name in "main", "other":
        (tmp_path / f"{name}.c").write_text(f"int {name}(void) {{ return 0; }}\n")
    run("gcc", "-g", "-gsplit-dwarf", "-c", "main.c", "other.c", cwd=tmp_path, status=0)
    run("gcc", "main.o", "other.o", "-o", "split", cwd=tmp_path, status=0)
    assert doctor(tmp_path / "split")["debug-info"]["status"] == "ok"
    for name, rest in ("other", ""), ("main", ", as is 1 more"):
        (tmp_path / f"{name}.dwo").unlink()
        finding = doctor(tmp_path / "split")["debug-info"]
        assert finding["status"] == "note"
        assert finding["seen"].endswith(f"{tmp_path}/{name}.dwo is missing or of another build{rest}")


def test_probes(tmp_path):
    source = tmp_path / "probes.c"
    source.write_text("#include <dowse/probe.h>\n"
                      "int main(int n, char **v) { DOWSE_PROBE(shop, open); DOWSE_PROBE(shop, sale, n); }\n")
    program = build(tmp_path / "shop", f"-I{ROOT}/probe/include", source=source)
    assert doctor(program)["probes"]["seen"] == "shop has 2 USDT probes, of shop"


def test_32_bit(tmp_path):
    target = {"x86_64": "i386-linux-gnu", "aarch64": "arm-linux-gnueabihf"}[platform.machine()]
    program = build(tmp_path / "small", f"--target={target}", "-nostdlib", "-shared", "-fPIC", "-fuse-ld=lld",
                    compiler="clang")
    (problem,) = doctor(program).problems
    assert problem["check"] == "architecture" and "32-bit" in problem["seen"] and "rebuild" in problem["fix"]
    assert "32-bit" in doctor("--chain", PATIENT, program).json["chain"][1]["remark"]


def test_qemu_user(tmp_path):
    if platform.machine() == "aarch64":
        program = build(tmp_path / "guest", "-static")
    else:
        program = build(tmp_path / "guest", "-static", compiler="aarch64-linux-gnu-gcc")
        (problem,) = doctor(program).problems
        assert "for arm64, and the host is x86_64" in problem["seen"] and "qemu-user" in problem["why"]
    assert doctor("--host", "linux-arm64", program).status == 0
    with running("qemu-aarch64", program) as pid:
        (problem,) = doctor("-p", pid).problems
    assert "runs through qemu-user" in problem["seen"]


def test_libraries_are_found_as_the_loader_finds_them(tmp_path):
    (tmp_path / "lib").mkdir()
    library = build(tmp_path / "lib/libpart.so", "-shared", "-fPIC", "-s", "-fno-asynchronous-unwind-tables")
    program = build(tmp_path / "user", "-Wl,--no-as-needed,-rpath,$ORIGIN/lib", f"-L{library.parent}", "-lpart")
    report = doctor(program)
    assert report.file("libpart.so")["stripped"]
    assert any("lack unwind data: libpart.so" in finding["seen"] for finding in report.json["findings"])

    library = library.rename(tmp_path / "libpart.so")
    assert [problem["seen"] for problem in doctor(program).problems] == ["cannot find libpart.so"]
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    assert doctor(program, env=environment).status == 0
    os.truncate(library, 3000)
    assert "libpart.so is cut or corrupt" in doctor(program, env=environment).problems[0]["seen"]


def test_a_process_is_judged_by_what_it_has_mapped(tmp_path):
    program = shutil.copy(PATIENT, tmp_path / "gone")
    library = build(tmp_path / "libextra.so", "-shared", "-fPIC")
    with running("env", f"LD_PRELOAD={library}", program) as pid:
        os.unlink(program)
        report = doctor("-p", pid)
    assert report.status == 0 and report.json["files"][0]["symbols"] > 20
    assert report.file("libextra.so") and report.file("libc.so.6")
    assert "No such process" in doctor("-p", pid).problems[0]["seen"]


def test_a_debugger_and_made_code():
    script = ("import ctypes, mmap; code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC); "
              "ctypes.CDLL(None).ptrace(0, 0, 0, 0); print(flush=True); open(0).read()")
    with running(sys.executable, "-c", script) as pid:
        debugger, made = (finding for finding in doctor("-p", pid).json["findings"] if finding["check"] == "process")
    assert debugger["seen"].endswith(f"traced by pid {threading.get_native_id()}") and "perf-PID.map" in made["why"]


@needs_root
def test_another_users_process():
    with running(PATIENT) as pid:
        (problem,) = Report(as_nobody("doctor", "--json", "-p", pid)).problems
    assert "cannot see which program" in problem["seen"] and "sudo" in problem["fix"]


@needs_root
def test_setuid_and_unreadable(public):
    program = Path(shutil.copy(PATIENT, public))
    program.chmod(0o4755)
    assert doctor(program)["setuid"]["status"] == "warning"
    assert Report(as_nobody("doctor", "--json", program))["setuid"]["status"] == "problem"
    program.chmod(0o711)
    assert "may be run, but not read" in Report(as_nobody("doctor", "--json", program)).problems[0]["seen"]


@pytest.mark.parametrize("line", [f"#!{PATIENT}", f"#! {PATIENT} -x", "#!/usr/bin/env -S A=1 doctor-patient -x"])
def test_a_script_is_its_interpreter(tmp_path, line):
    (tmp_path / "script").write_text(line + "\n")
    report = doctor("script", cwd=tmp_path, env={"PATH": str(FIXTURES)})
    assert report["script"]["seen"].endswith(str(PATIENT)) and report.json["files"][0]["path"] == str(PATIENT)


@pytest.mark.parametrize("contents, message", [
    (b"", "it is empty"), (b"\x7fELF", "cut or corrupt"), (b"\x7fELF" + b"\xff" * 200, "cut or corrupt"),
    (b"hello\n", "not ELF, Mach-O or a #! script"), (b"\xca\xfe\xba\xbe\0\0\0\x3d", "not ELF, Mach-O"),
    (b"#!/bin/sh\r\n", "carriage return"), (b"\xef\xbb\xbf#!/bin/sh\n", "byte-order mark"),
    (b"#!\n", "names no interpreter"), (b"#!/no/such\n", "cannot open /no/such"),
    (b"#!./bad\n", "only to more scripts")])
def test_files_that_are_no_programs(tmp_path, contents, message):
    (tmp_path / "bad").write_bytes(contents)
    (problem,) = doctor("./bad", cwd=tmp_path).problems
    assert message in problem["seen"]


@pytest.mark.parametrize("size", [30, 64, 1000, 9000, -1])
def test_cut_elf(tmp_path, size):
    (tmp_path / "cut").write_bytes(PATIENT.read_bytes()[:size])
    assert "cut is cut or corrupt" in doctor(tmp_path / "cut").problems[0]["seen"]


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    report = doctor(tmp_path / "fifo", tmp_path, tmp_path / "absent", "no-such-program")
    assert [problem["check"] for problem in report.problems] == ["file"] * 4


def test_a_name_stays_text(tmp_path):
    program = shutil.copy(PATIENT, os.fsdecode(bytes(tmp_path) + b'/a\x1b[2J"\xff'))
    text = dowse("doctor", program).stdout
    assert "\x1b" not in text and "a\\x1b[2J" in text
    assert '\x1b[2J"' in doctor(program).json["files"][0]["path"]
