"""Holding and releasing a program, through a small driver of src/system/process/launch.h."""
import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import FIXTURES, TIMEOUT_S, run

HERE = Path(__file__).parent
LAUNCHER = FIXTURES / "launcher"
PROGRAM = FIXTURES / "launch-dynamic"


def launch(*arguments, **options):
    return [line.split() for line in run(LAUNCHER, *arguments, status=0, **options).stdout.splitlines()]


def kinds(lines):
    return " ".join(line[0] for line in lines)


def script(path, text):
    path.write_bytes(text)
    path.chmod(0o755)
    return path


@contextmanager
def started(*arguments):
    """The running launcher, and a pidfd of the program that it holds."""
    with subprocess.Popen([LAUNCHER, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        pidfd = os.pidfd_open(int(process.stdout.readline().split()[1]))
        try:
            yield process, pidfd
        finally:
            process.kill()
            os.close(pidfd)


@pytest.mark.guest
def test_a_program_is_held_with_its_libraries_mapped_and_none_of_them_run():
    lines = launch(PROGRAM)
    assert kinds(lines) == "held constructor main done exited"
    assert {"launch-dynamic", "liblaunch-library.so", "libc.so.6"} <= set(lines[0])


@pytest.mark.guest
@pytest.mark.parametrize("name", ["launch-static", "launch-static-pie"])
def test_a_static_program_is_held(name):
    lines = launch(FIXTURES / name)
    assert kinds(lines) == "held constructor main done exited"
    assert name in lines[0]


def test_a_musl_program_is_held(tmp_path):
    run("musl-gcc", "-shared", "-fPIC", HERE / "library.c", "-o", tmp_path / "libown.so", status=0)
    run("musl-gcc", HERE / "program.c", tmp_path / "libown.so", "-o", tmp_path / "program", status=0)
    lines = launch(tmp_path / "program")
    assert kinds(lines) == "held constructor main done exited"
    assert "libown.so" in lines[0]


def test_the_loader_can_be_the_command():
    loader = next(name for name in run("ldd", PROGRAM, status=0).stdout.split() if "/ld-linux" in name)
    lines = launch(f"{loader} {PROGRAM}")
    assert kinds(lines) == "held constructor main done exited"
    assert "liblaunch-library.so" in lines[0]


@pytest.mark.parametrize("first_line", [b"#!/bin/sh\n", b""])
def test_a_script_is_held_in_its_interpreter(tmp_path, first_line):
    lines = launch(f"{script(tmp_path / 'script', first_line + b'echo $1; exit 3')} word")
    assert lines[1:] == [["word"], ["exited", str(3 << 8)]]
    assert "libc.so.6" in lines[0]


def test_words_are_split_as_by_a_shell_but_not_expanded():
    output = run(LAUNCHER, r"""printf [%s] 'x y' "" \" a\ b "q\"\n" $HOME *""", status=0).stdout
    assert r'[x y][]["][a b][q"\n][$HOME][*]' in output


@pytest.mark.parametrize("hold", ["at-libraries", "before-exec"])
@pytest.mark.parametrize("command, message", [
    ("", "the command is empty"),
    ("echo 'x", "' that is never closed"),
    ("no-such-program", "failed to execute no-such-program: No such file or directory"),
    ("crlf", "Did you mean ./crlf?"),
    ("./plain", "chmod +x ./plain"),
    ("/", "Is a directory"),
    ("./crlf", "ends in CRLF"),
    ("./orphan", "its interpreter /no/such/shell does not exist"),
    ("./foreign", "It is built for s390."),
])
def test_a_program_that_cannot_run_is_explained(tmp_path, hold, command, message):
    (tmp_path / "plain").touch()
    script(tmp_path / "crlf", b"#!/bin/sh\r\n")
    script(tmp_path / "orphan", b"#! /no/such/shell -e\n")
    program = PROGRAM.read_bytes()
    script(tmp_path / "foreign", program[:18] + b"\x16\0" + program[20:])
    assert message in run(LAUNCHER, hold, command, cwd=tmp_path, status=1).stderr


def test_a_missing_library_is_reported(tmp_path):
    stderr = run(LAUNCHER, shutil.copy(PROGRAM, tmp_path), status=1).stderr
    assert "liblaunch-library.so" in stderr
    assert "exited with status 127 before it could start" in stderr


@pytest.mark.parametrize("hold", ["at-libraries", "before-exec"])
def test_a_held_program_dies_with_its_launcher(hold):
    with started("pause", hold, PROGRAM) as (launcher, program):
        launcher.kill()
        assert select.select([program], [], [], TIMEOUT_S)[0]
        assert launcher.stdout.read() == ""
