"""Builds programs, and asks a small driver of src/binary/symbol/symbolizer.h and other tools for their names."""
import os
import re
from pathlib import Path

from support import FIXTURES, run

HERE = Path(__file__).parent
NAMER = FIXTURES / "namer"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DEBUGINFOD")}


def build(path, *flags, compiler="gcc"):
    run(compiler, "-O2", "-g", *flags, HERE / "subject.c", "-o", path, status=0)
    return path


def functions(path):
    """The addresses that each function covers, by nm."""
    rows = [line.split() for line in run("llvm-nm", "-S", "--defined-only", path, status=0).stdout.splitlines()]
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + max(int(row[1], 16), 1))
            for row in rows if len(row) == 4 and row[2] in "tTW"}


def ask(path, addresses, **variables):
    return run(NAMER, path, input="".join(f"{address:x}\n" for address in addresses), env=ENVIRONMENT | variables)


def names(path, addresses, **variables):
    """For each address: function+offset, then each frame as function@file:line."""
    result = ask(path, addresses, **variables)
    assert (result.returncode, result.stderr) == (0, "")
    return [line.split("\t") for line in result.stdout.splitlines()]


def chains(path, addresses, **variables):
    return {";".join(frame.rsplit("@", 1)[0] for frame in row[1:]) for row in names(path, addresses, **variables)}


def llvm_frames(path, addresses):
    result = run("llvm-symbolizer", "--obj", path, "--basenames", "--no-demangle", *map(hex, addresses), status=0)
    blocks = [block.splitlines() for block in result.stdout.strip().split("\n\n")]
    return [[f"{name}@{place.rsplit(':', 1)[0]}" for name, place in zip(lines[::2], lines[1::2])][::-1]
            for lines in blocks]


def split_off_debug_file(program, folder):
    stripped, debug = folder / "stripped", folder / "stripped.debug"
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug, status=0)
    run("strip", program, "-o", stripped, status=0)
    return stripped, debug


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path, status=0).stdout)[1]
