"""A saved recording gives what the run itself gave, and whatever ends the run leaves a file that opens."""
import gzip
import os
import re
import resource
import signal
import subprocess
import time

import pytest
from recordings import ENVIRONMENT, HERE, SUBJECT, chunk_ends, convert, total
from stacks.profiles import each_sampler
from support import DOWSE, TIMEOUT_S, dowse, needs_bpf, run

FORMATS = {"folded": "folded", "svg": "svg", "html": "html", "speedscope": "speedscope.json", "pprof": "pb.gz",
           "top": "top", "tree": "tree"}


def outputs(stem):
    return [word for ending in FORMATS.values() for word in ("-o", f"{stem}.{ending}")]


def contents(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.guest
@each_sampler
def test_the_file_gives_every_output_that_the_run_gave(sampler, tmp_path):
    saved = tmp_path / "run.dowse"
    dowse("flame", "--sampler", sampler, "-F", 499, "-o", saved, *outputs(tmp_path / "live"), "--", SUBJECT, 300)
    assert convert(saved, *outputs(tmp_path / "later"), "-q").stderr == ""
    for ending in FORMATS.values():
        assert contents(tmp_path / f"later.{ending}") == contents(tmp_path / f"live.{ending}"), ending
    assert total((tmp_path / "later.folded").read_text(), r";main;outer;inlined_\[i\]") > 0


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "run.dowse"
    dowse("flame", "--no-inline", "-o", path, "--",
          "sh", "-c", f"{SUBJECT} 100 & {SUBJECT} 100 & {SUBJECT} paths 50; wait")
    return path


def test_options_that_the_run_lacked_are_honoured(saved):
    whole = convert(saved).stdout
    inside = total(whole, r";outer;inlined_\[i\]")
    assert inside > 0
    assert total(convert(saved, "--lines").stdout, r";outer \(subject.c:25\);inlined \(subject.c:1[89]\)") == inside
    assert "_[i]" not in convert(saved, "--no-inline").stdout
    assert total(convert(saved, "--focus", "^outer$").stdout) == total(whole, ";outer[; ]")
    assert total(convert(saved, "--ignore", "^outer$").stdout) == total(whole) - total(whole, ";outer[; ]")
    threads = {line.split(";")[0] for line in convert(saved, "--tid").stdout.splitlines() if ";outer" in line}
    assert len(threads) == 2 and all(name.startswith("recordings-subj-") for name in threads)


def test_it_is_read_from_a_pipe_and_through_gzip(saved):
    whole = convert(saved, text=False).stdout
    assert convert("-", input=saved.read_bytes(), text=False).stdout == whole
    assert convert("-", input=gzip.compress(saved.read_bytes()), text=False).stdout == whole


def test_two_are_merged(saved):
    assert total(convert(saved, saved).stdout) == 2 * total(convert(saved).stdout)


@needs_bpf
@pytest.mark.parametrize("words, title", [
    (["flame", "--wall"], "Wall-Clock Flame Graph"),
    (["flame", "--off-cpu"], "Off-CPU Flame Graph"),
    (["flame", "--probe", "syscall::*nanosleep:entry"], None),
    (["offcpu", "--wakers"], "Off-CPU Flame Graph"),
], ids=["wall", "off-cpu", "probe", "tool"])
def test_waits_and_probes_are_saved_too(words, title, tmp_path):
    saved, live = tmp_path / "run.dowse", tmp_path / "run.folded"
    dowse(*words, "-o", saved, "-o", live, "--", SUBJECT, "nap")
    assert convert(saved).stdout == live.read_text()
    assert total(live.read_text(), ";main;nap;") > 0
    assert not title or f">{title}<" in convert(saved, "--format", "svg", "-o", "-").stdout


@needs_bpf
def test_the_kernels_addresses_are_not_in_it(tmp_path):
    saved = tmp_path / "run.dowse"
    dowse("flame", "--off-cpu", "-o", saved, "--", SUBJECT, "nap")
    assert total(convert(saved).stdout, r"nanosleep_\[k\]") > 0
    data = saved.read_bytes()
    ends = chunk_ends(data)
    frames = b"".join(data[start + 20:end] for start, end in zip([12] + ends, ends))
    plain = subprocess.run(["zstd", "-d"], input=frames, capture_output=True, check=True).stdout
    # Such an address is nine or ten bytes long, and its high bits are set.
    assert b"nanosleep" in plain and b"\xff\xff\xff" not in plain.replace(b"\xff\xff\x03", b"")


def test_after_kill_9_it_opens_and_says_so(tmp_path):
    saved = tmp_path / "run.dowse"
    with subprocess.Popen([SUBJECT, "forever"]) as target:
        try:
            with subprocess.Popen([DOWSE, "flame", "-p", str(target.pid), "-o", saved], env=ENVIRONMENT) as profiler:
                deadline = time.monotonic() + TIMEOUT_S
                while not saved.exists() or len(chunk_ends(saved.read_bytes())) < 3:
                    assert profiler.poll() is None and time.monotonic() < deadline
                    time.sleep(0.01)
                profiler.send_signal(signal.SIGKILL)
        finally:
            target.kill()
    result = convert(saved)
    assert f"is cut short, as by kill -9 or a full disk; read its {len(chunk_ends(saved.read_bytes()))} whole" \
        in result.stderr
    assert total(result.stdout, ";main;outer") > 0
    assert os.listdir(tmp_path) == ["run.dowse"]


def test_a_full_disk_leaves_a_file_that_opens_and_costs_no_other_output(tmp_path):
    saved, room = tmp_path / "run.dowse", 6000
    result = dowse("flame", "-o", saved, "-o", "-", "--", SUBJECT, "paths", 1500, status=1,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert "File too large" in result.stderr and "opens up to its last whole chunk" in result.stderr
    later = convert(saved)
    assert saved.stat().st_size == room and "is cut short" in later.stderr
    assert 0 < total(later.stdout) < total(result.stdout)


def test_a_run_that_fails_keeps_the_old_file(tmp_path):
    saved = tmp_path / "run.dowse"
    saved.write_text("precious")
    dowse("flame", "-o", saved, "--", tmp_path / "missing", status=None)
    assert saved.read_text() == "precious" and os.listdir(tmp_path) == ["run.dowse"]


@pytest.mark.parametrize("words, message", [
    (["convert", "in.folded", "-o", "out.dowse"], "convert cannot write a recording"),
    (["flame", "--perfdata", "perf.data", "-o", "out.dowse"], "--perfdata cannot write a recording"),
    (["flame", "--sampler", "dtrace", "-o", "out.dowse", "--", "true"], "sampler cannot write a recording"),
    (["flame", "--focus", "main", "-o", "out.dowse", "--", "true"], "takes no filters"),
    (["flame", "-o", "out.dowse.gz", "--", "true"], "compressed already"),
])
def test_what_cannot_be_saved_is_refused_at_once(words, message, tmp_path):
    assert message in dowse(*words, status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == []


def test_pprof_has_the_whole_duration_and_the_time(tmp_path):
    saved, live, later = tmp_path / "run.dowse", tmp_path / "live.pb.gz", tmp_path / "later.pb.gz"
    result = dowse("flame", "-F", 500, "-o", saved, "-o", live, "--", "sh", "-c", f"sleep 0.3; {SUBJECT} 50; sleep 0.3")
    convert(saved, "-o", later)
    elapsed = float(re.search(r" over ([\d.]+) s", result.stderr)[1])
    for path in live, later:
        raw = run("go", "tool", "pprof", "-top", path, status=0).stdout
        number, unit = re.search(r"Duration: ([\d.]+)(m?s)", raw).groups()
        assert float(number) / (1000 if unit == "ms" else 1) == pytest.approx(elapsed, abs=0.011)
        assert total(convert(path, "--event", "time").stdout) == 2_000_000 * total(convert(saved).stdout)


@pytest.mark.parametrize("flags", [[], ["--diff"]])
def test_kinds_of_time_are_not_mixed(flags):
    result = convert(*flags, HERE / "version-1/cpu.dowse", HERE / "version-1/wall.dowse", status=1)
    assert "one recording is of time on a CPU and the other of wall-clock time" in result.stderr
