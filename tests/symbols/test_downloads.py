"""Nothing that records waits for debuginfod. The servers here answer only once the test has seen that."""
import contextlib
import os
import re
import subprocess
import threading
import time
from pathlib import Path

import pytest
from servers import debuginfod, download_settings
from support import DOWSE, TIMEOUT_S, dowse, needs_bpf, run

HERE = Path(__file__).parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DEBUGINFOD")}
LIBRARY = "volatile int calls; void through_library(void (*function)(void)) { function(); calls++; }"
FOR_EVER = 10 ** 9
SAMPLERS = [pytest.param("bpf", marks=needs_bpf), pytest.param("perf", marks=needs_bpf), "ptrace"]
FOLDED = ["--format", "folded", "-o", "-"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A stripped program with a stripped library, and their debug files by the path that is asked for."""
    folder = tmp_path_factory.mktemp("spinner")
    program, library = folder / "spinner", folder / "libthrough.so"
    gcc = ["gcc", "-O2", "-g", "-Wl,--build-id"]
    run(*gcc, "-shared", "-fPIC", "-xc", "-", "-o", library, input=LIBRARY, status=0)
    run(*gcc, HERE / "spinner.c", library, "-o", program, status=0)
    files = {}
    for path in program, library:
        identity = re.search(r"Build ID: (\w+)", run("readelf", "-n", path, status=0).stdout)[1]
        files[f"/buildid/{identity}/debuginfo"] = path.read_bytes()
        run("strip", path, status=0)
    return program, files


@contextlib.contextmanager
def serving(files, home, is_ready, **settings):
    """Gives dowse's environment, and the list of requests."""
    requests, is_over = [], threading.Event()

    def answer(path):
        requests.append(path)
        while not is_ready() and not is_over.is_set():
            time.sleep(0.01)
        return files.get(path)

    with debuginfod(answer) as url:
        try:
            yield ENVIRONMENT | download_settings(home) | {"DEBUGINFOD_URLS": url} | settings, requests
        finally:
            is_over.set()


def samples(folded, pattern=""):
    return sum(int(line.split()[-1]) for line in folded.splitlines() if re.search(pattern, line))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_flame_ends_on_time_and_then_names_every_sample(built, home, tmp_path, sampler):
    program, files = built
    done = tmp_path / "done"
    with serving(files, home, done.exists) as (environment, requests):
        result = dowse("flame", "--sampler", sampler, "--lines", "-d", "0.5s", *FOLDED, "--", program, done, FOR_EVER,
                       env=environment)
    assert samples(result.stdout, r"main.*;through_library.*;hidden.*;inner.*spinner.c:\d+") > 0
    assert samples(result.stdout, "spinner`0x") == 0
    assert set(files) <= set(requests) and len(requests) == len(set(requests))
    assert "debuginfod" not in result.stderr


@pytest.mark.parametrize("sampler, settings", [("ptrace", {}), ("ptrace", {"DEBUGINFOD_TIMEOUT": "1"}),
                                               pytest.param("bpf", {"DEBUGINFOD_TIMEOUT": "1"}, marks=needs_bpf)])
def test_a_dead_server_is_asked_once(built, home, tmp_path, sampler, settings):
    program, files = built
    with serving(files, home, lambda: False, **settings) as (environment, requests):
        result = dowse("flame", "--sampler", sampler, "-d", "0.5s", *FOLDED, "--", program, tmp_path / "done", FOR_EVER,
                       env=environment)
    assert len(requests) == 1
    assert samples(result.stdout, "spinner`0x.*;through_library;spinner`0x") > 0
    assert result.stderr.count("debuginfod") == result.stderr.count("gave up waiting") == 1
    assert not [*home.rglob("debuginfo")], "the file is remembered as absent"


@needs_bpf
def test_d_prints_on_and_its_aggregations_get_the_names(built, home, tmp_path):
    program, files = built
    script = ('pid$target:libthrough:through_library:entry { ustack(2); printf("round\\n");'
              "@stacks[ustack(2)] = count(); @functions[ufunc(ucaller)] = count(); }")
    has_printed = threading.Event()
    with serving(files, home, has_printed.is_set) as (environment, _), subprocess.Popen(
            [DOWSE, "-qn", script, "-c", f"{program} {tmp_path}/done {FOR_EVER}"], env=environment, text=True,
            stdout=subprocess.PIPE) as tracer:
        watchdog = threading.Timer(TIMEOUT_S, tracer.terminate)
        watchdog.start()
        rounds = 0
        for line in tracer.stdout:
            rounds += line == "round\n"
            if rounds == 100:
                has_printed.set()
            if "spinner`main+" in line:
                break
        watchdog.cancel()
        tracer.terminate()
        rest = tracer.stdout.read()
    assert rounds >= 100
    total = rounds + rest.count("round\n")
    assert re.sub(r"\+0x\w+|\[truncated]", "", rest.rsplit("round\n", 1)[-1]).split() == [
        "libthrough.so`through_library", "spinner`main", str(total), "spinner`main", str(total)]


@needs_bpf
def test_a_tool_releases_its_target_and_names_its_stacks(built, home, tmp_path):
    program, files = built
    done = tmp_path / "done"
    with serving(files, home, done.exists) as (environment, requests):
        result = dowse("allocs", *FOLDED, "--", program, done, 20, env=environment)
    assert samples(result.stdout, "main;through_library;hidden") == 20 * 100
    assert len(requests) == len(set(requests))


@needs_bpf
def test_names_are_fetched_for_a_description_only_if_it_would_fail(built, home, tmp_path):
    program, files = built

    def count(function):
        script = f'pid$target::{function}:entry {{ @ = count(); }} END {{ printa("%@d", @); }}'
        return dowse("-qn", script, "-c", f"{program} {tmp_path}/done 3", env=environment).stdout.strip()

    with serving(files, home, lambda: True) as (environment, requests):
        assert (count("through_library"), len(requests)) == ("3", 0)
        assert (count("hidden"), len(requests)) == ("3", 1)
        assert (count("hid*"), len(requests)) == ("3", 1)


@needs_bpf
def test_a_file_that_was_searched_for_probes_gets_its_names_for_stacks(built, home, tmp_path):
    program, files = built
    script = "pid$target::through_library:entry { @[ustack(2)] = count(); }"
    with serving(files, home, lambda: True) as (environment, requests):
        result = dowse("-qn", script, "-c", f"{program} {tmp_path}/done 3", env=environment)
    assert "spinner`main+" in result.stdout
    assert len(requests) == len(set(requests))


def test_a_library_that_cannot_be_loaded_is_reported_once_in_its_own_words(built, home, tmp_path):
    program, files = built
    (tmp_path / "libdebuginfod.so.1").write_text("no library")
    with serving(files, home, lambda: True, LD_LIBRARY_PATH=str(tmp_path)) as (environment, requests):
        result = dowse("flame", "-d", "0.3s", *FOLDED, "--", program, tmp_path / "done", FOR_EVER, env=environment)
    assert [line for line in result.stderr.splitlines() if "debuginfod" in line] == [
        f"dowse: going on without debuginfod: {tmp_path}/libdebuginfod.so.1: file too short"]
    assert samples(result.stdout, "through_library") > 0 and not requests
