"""Frames are named by build id once the program is gone, and never from a file that only has its path."""
import re
import shutil
import sys

import pytest
from recordings import ENVIRONMENT, HERE, convert, total
from support import dowse, run

sys.path.append(str(HERE.parent / "symbols"))
from servers import debuginfod, download_settings  # noqa: E402

NAMED = r";main \(subject.c:\d+\);outer \(subject.c:25\);inlined \(subject.c:1[89]\)_\[i\]"


def build(program, *flags):
    run("gcc", "-O2", "-g", *flags, HERE / "subject.c", "-o", program, status=0)


def record(program):
    saved = program.with_suffix(".dowse")
    dowse("flame", "-o", saved, "--", program, 100, env=ENVIRONMENT)
    return saved


@pytest.fixture(scope="module", params=["-pie", "-no-pie"])
def gone(request, tmp_path_factory):
    """The recording of a stripped program that has been deleted, its debug file, its build id, and the right answer."""
    folder = tmp_path_factory.mktemp("gone")
    program, debug, whole = folder / "subject", folder / "kept", folder / "whole"
    build(program, "-Wl,--build-id", request.param)
    identity = re.search(r"Build ID: (\w+)", run("readelf", "-n", program, status=0).stdout)[1]
    run("objcopy", "--only-keep-debug", program, debug, status=0)
    shutil.copy(program, whole)
    run("strip", program, status=0)
    saved = record(program)
    shutil.move(whole, program)
    right = convert(saved, "--lines").stdout
    assert total(right, NAMED) > 0
    program.unlink()
    return saved, debug, identity, right


def test_without_a_debug_file_functions_are_still_told_apart(gone):
    saved, _, identity, right = gone
    result = convert(saved, "--lines")
    assert identity in result.stderr and "DOWSE_DEBUG_DIRS" in result.stderr
    assert total(result.stdout) == total(right)
    assert total(result.stdout, r";subject`0x\w+;subject`0x\w+[; ]") >= total(right, NAMED)


def test_a_debug_folder_names_it(gone, tmp_path):
    saved, debug, identity, right = gone
    place = tmp_path / ".build-id" / identity[:2] / f"{identity[2:]}.debug"
    place.parent.mkdir(parents=True)
    shutil.copy(debug, place)
    result = convert(saved, "--lines", env=ENVIRONMENT | {"DOWSE_DEBUG_DIRS": str(tmp_path)})
    assert (result.stdout, result.stderr) == (right, "")


def test_debuginfod_names_it(gone, tmp_path):
    saved, debug, identity, right = gone
    with debuginfod({f"/buildid/{identity}/debuginfo": debug.read_bytes()}.get) as url:
        result = convert(saved, "--lines", env=ENVIRONMENT | download_settings(tmp_path) | {"DEBUGINFOD_URLS": url})
    assert (result.stdout, result.stderr) == (right, "")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_rebuilt_program_is_not_believed_and_the_symbols_travel(build_id, tmp_path):
    program = tmp_path / "subject"
    build(program, f"-Wl,--build-id={build_id}")
    saved = record(program)
    before = convert(saved).stdout
    assert total(before, r";main;outer;inlined_\[i\]") > 0
    build(program, f"-Wl,--build-id={build_id}", "-Douter=other", "-Dinlined=another")
    after = convert(saved)
    assert f"{program} is gone or has changed" in after.stderr
    assert not re.search(r"\b(an)?other(\b|_\[i)", after.stdout)
    assert total(after.stdout, ";main;outer[; ]") == total(before, ";main;outer[; ]")
