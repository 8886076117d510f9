"""The unwind rules, and the stacks that they give, against other tools' and on real programs."""
import functools
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from profiles import MAIN, TRUNCATED, WORK_MS, assert_frames, assert_whole, each_sampler, flame
from support import FIXTURES, needs_bpf, run


def system_library(name):
    return next(Path("/usr/lib").glob(f"*-linux-gnu/{name}"))


@pytest.mark.parametrize("file", ["libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "threaded", "shapes"])
def test_every_row_agrees_with_libdw(file):
    path = system_library(file) if file.startswith("lib") else FIXTURES / file
    output = run(FIXTURES / "against-libdw", path, status=0).stdout
    tally = {name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", output)}
    assert tally["wrong"] == 0 and not tally["corrupt"], output[-2000:]
    assert tally["rows"] > (50 if file == "shapes" else 2000)
    assert tally["complex"] <= max(5, tally["rows"] / 1000)


GDB_SCRIPT = """
set backtrace past-main on
set debuginfod enabled off
set breakpoint pending on
break {function}
run
python
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        print("frame", frame.pc())
    frame = frame.older()
end
info proc mappings
"""


@functools.cache
def gdb_backtrace(function, *command):
    """The real frames at a breakpoint, from the root, as (file name, offset in the file)."""
    with tempfile.NamedTemporaryFile("w") as script:
        print(GDB_SCRIPT.format(function=function), file=script, flush=True)
        output = run("gdb", "-nx", "-batch", "-x", script.name, "--args", *command, status=0).stdout
    mappings = [([int(field, 16) for field in fields], Path(path)) for *fields, path in
                re.findall(r"^ *0x(\w+) +0x(\w+) +\w+ +0x(\w+) +(?:\S{4} +)?(/.*)$", output, re.M)]
    return [next((path, pc - start + offset) for (start, end, offset), path in mappings if start <= pc < end)
            for pc in map(int, reversed(re.findall(r"^frame (\d+)$", output, re.M)))]


@functools.cache
def symbols_at(path, offset):
    """The names that binutils finds in the file's own symbols."""
    segments = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", path, status=0).stdout)
    address = next(offset - int(start, 16) + int(base, 16) for start, base, size in segments
                   if 0 <= offset - int(start, 16) < int(size, 16))
    symbols = re.findall(r"^(\w+) (\w+) [tTwW] (.*)$", run("nm", "-SC", path).stdout, re.M)
    return [name for start, size, name in symbols if 0 <= address - int(start, 16) < int(size, 16)]


def last_word(name):
    return re.findall(r"\w+", re.sub(r"::h[0-9a-f]{16}.*|\.llvm\.\d+|\[[0-9a-f]{8,}\]", "", name))[-1]


@each_sampler
@pytest.mark.parametrize("command, breakpoint, leaf", [
    (["shapes", "callback"], "compare", "compare"),
    (["threaded"], "stacks_rust::churn", "stacks_rust::churn"),
], ids=["c", "rust"])
def test_every_sample_has_the_frames_that_gdb_shows(tmp_path, sampler, command, breakpoint, leaf):
    command = [FIXTURES / command[0], *command[1:], WORK_MS]
    expected = [symbols_at(path, offset - 1) for path, offset in gdb_backtrace(breakpoint, *command)]
    profile = flame(tmp_path, sampler, *command)
    assert_whole(profile)
    (stack,) = {stack for stack in profile.stacks if stack[-1] == leaf}
    assert len(stack) == len(expected) >= 6, profile.describe()
    for name, known in zip(stack[:-1], expected):
        assert not known or last_word(name) in map(last_word, known), (stack, expected)


@each_sampler
def test_c_that_calls_rust_that_calls_libc(tmp_path, sampler):
    profile = flame(tmp_path, sampler, FIXTURES / "calls-rust", WORK_MS)
    assert_frames(profile, MAIN, "shape_rust library_format stacks_rust::format_all *")
    formatting = [stack for stack in profile.stacks if "core::fmt::write" in stack]
    assert formatting and all("alloc::fmt::format" in " ".join(stack) for stack in formatting), profile.describe()
    assert profile.share(lambda stack: re.search("malloc|realloc|free|memcmp|memcpy|memmove", stack[-1]))


REAL_WORK = {
    "xz": ["xz", "-k", "-c", "-1", FIXTURES / "shapes-static"],
    "python": ["/usr/bin/python3", "-c", "import json; [json.loads(json.dumps([*range(i)])) for i in range(1500)]"],
    "openssl": ["openssl", "prime", "-checks", "300", str(2 ** 1279 - 1)],
    "node": ["node", "-e", "let s = 0; for (let i = 0; i < 3e5; i++) s += JSON.stringify([i, {i}]).length"],
}


@needs_bpf
@pytest.mark.parametrize("name", REAL_WORK)
def test_real_programs_reach_their_entry_points(tmp_path, name):
    profile = flame(tmp_path, "bpf", *REAL_WORK[name], stdout=subprocess.DEVNULL)
    assert_whole(profile)
    program = Path(shutil.which(REAL_WORK[name][0])).resolve().name
    roots = "_start", "_dl_start_user", "clone", "__clone", TRUNCATED, f"{program}`", "ld-", "libc.so.6`"
    assert profile.share(lambda stack: stack[0].startswith(roots)) == 1, profile.describe()
    assert len({stack[0] for stack in profile.stacks}) <= 5


def library_with_rows(folder, count):
    """Builds the first plugin behind functions that have `count` unwind rows between them, 1,000 each."""
    library = folder / "rows.so"
    (folder / "filler.s").write_text(f".text\nfiller: .skip {count}\n.section .note.GNU-stack\n")
    run("cc", "-shared", "-fPIC", "-O2", "-DNAME=first", "-DSIZE=200", folder / "filler.s",
        Path(__file__).with_name("plugin.c"), "-o", library, status=0)
    start = int(re.search(r"(\w+) t filler", run("nm", library, status=0).stdout)[1], 16)
    advance, set_cfa_offset = 0x41, 0x0e
    common = bytes([0xff] * 4 + [1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0])
    rows = bytes([set_cfa_offset, 16, advance, set_cfa_offset, 32, advance]) * 500
    entries = [common] + [struct.pack("<IQQ", 0, start + at, 1000) + rows for at in range(0, count, 1000)]
    (folder / "frames").write_bytes(b"".join(struct.pack("<I", len(entry)) + entry for entry in entries))
    run("objcopy", "--add-section", f".debug_frame={folder / 'frames'}", library, status=0)
    (folder / "frames").unlink()
    return library


@needs_bpf
@pytest.mark.parametrize("count, message", [
    (3_000_000, r"loaded 300\d{4} unwind rows of \S*/rows.so"),
    (13_000_000, r"/rows.so: it has more unwind rows than the limit of 12582912"),
], ids=["3 million", "past the limit"])
def test_a_file_with_very_many_rows(tmp_path, count, message):
    library = library_with_rows(tmp_path, count)
    # It works until dowse has said what became of the table.
    script = 'work() { "$0" reload 4 "$library" "$library"; }; library=$1\n'
    script += 'until grep -q "unwind rows.*rows.so\\|rows.so.*unwind rows" "$2"; do work; done; work'
    with open(tmp_path / "messages", "w") as messages:
        profile = flame(tmp_path, "bpf", "sh", "-c", script, FIXTURES / "lives", library, messages.name,
                        options=["-v"], rate=499, stderr=messages)
    profile.result.stderr = Path(messages.name).read_text()
    assert re.search(message, profile.result.stderr)
    assert_frames(profile, f"{MAIN} reload", "shape_reload call_first|call_second first_outer first_hot")
