"""Tracing real programs: exact counts, order, losses, and how a run ends."""
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import DOWSE, FIXTURES, IN_GUEST, TIMEOUT_S, dowse, needs_bpf, run, without_stalls

pytestmark = needs_bpf
WORKLOAD = FIXTURES / "session-workload"
WRITE = "syscall::write:entry /pid == $target && arg0 == 12345/"


def trace(script, job, *flags, **options):
    return dowse("-q", *flags, "-n", script, "-c", f"{WORKLOAD} {job}", **options)


def stacks_in(text):
    """{function names, leaf first: count}"""
    assert "[truncated]" not in text
    blocks = [block.split() for block in text.split("\n\n") if block.strip()]
    return {tuple(re.sub(r".*`|\+0x.*", "", frame) for frame in block[:-1]): int(block[-1]) for block in blocks}


@contextmanager
def started(*command, **options):
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.guest
def test_writes_from_two_call_paths_give_two_exact_stacks():
    count = 1000 if IN_GUEST else 100_000
    done = dowse("-n", "syscall::write*:entry /pid == $target && arg1/ { @traces[ustack()] = count(); }",
                 "-c", f"{WORKLOAD} paths {count}")
    stacks = stacks_in(done.stdout)
    assert {frames[1:5]: n for frames, n in stacks.items()} == {
        ("emit", "first_path", "two_paths", "main"): count * 3 // 10,
        ("emit", "second_path", "two_paths", "main"): count * 7 // 10,
    }
    assert [frames[-1] for frames in stacks] == ["_start", "_start"]
    assert re.fullmatch(r"dowse: description 'syscall::write\*:entry ' matched 2 probes\ndowse: pid \d+ has exited\n",
                        done.stderr)


def test_attaching_to_a_running_process():
    with started(WORKLOAD, "wait", 1000) as target:
        pid = target.stdout.readline().strip()
        script = 'BEGIN { printf("ready\\n"); }' + WRITE + "{ @[ustack()] = count(); }"
        with started(DOWSE, "-q", "-p", pid, "-n", script) as tracer:
            assert tracer.stdout.readline() == "ready\n"
            target.communicate("\n", TIMEOUT_S)
            stacks = stacks_in(tracer.communicate(timeout=TIMEOUT_S)[0])
    assert {frames[2]: n for frames, n in stacks.items()} == {"first_path": 300, "second_path": 700}
    assert (target.returncode, tracer.returncode) == (0, 0)


@pytest.mark.guest
def test_totals_are_exact_and_strings_unmixed_while_a_timer_interrupts():
    count = 5000 if IN_GUEST else 1_000_000
    done = trace(WRITE + """{
            this->text = strjoin(copyinstr(arg1), "!");
            @calls[this->text] = count(); @sizes[this->text] = sum(arg2); @largest[this->text] = max(arg2);
            @all = count();
        }
        profile-4999 /pid == $target/ { this->text = strjoin("timer", "!"); @timer[this->text] = min(1); }
        END { printa("%s %@d %@d %@d\\n", @calls, @sizes, @largest); printa("%@d\\n", @all); printa("%s\\n", @timer); }
        """, f"threads {count}", "-x", "aggsortkey")
    numbers = f"{count} {count * (count + 1) // 2} {count}"
    assert done.stdout.split("\n")[:4] == [f"{'a' * 40}! {numbers}", f"{'b' * 40}! {numbers}", str(2 * count), "timer!"]
    assert without_stalls(done.stderr) == ""


def test_printing_and_truncating_on_a_timer_loses_no_update():
    done = trace(WRITE + '{ @[arg2 % 50] = count(); } tick-2ms, END { printa("%@d\\n", @); trunc(@); }',
                 "threads 200000")
    assert sum(map(int, done.stdout.split())) == 400_000


def test_a_timer_that_interrupts_a_count_of_the_same_key_loses_nothing():
    done = trace(WRITE + """{ @both = count(); @buckets = quantize(1); }
        profile-4999 /pid == $target/ { @both = count(); @buckets = quantize(1); @timer = count(); }
        tick-3ms, END { printa("both %@d\\n", @both); trunc(@both); }
        END { printa("timer %@d\\n", @timer); printa(@buckets); }""", "threads 500000")
    both, timer, bucket = (sum(map(int, re.findall(pattern, done.stdout)))
                           for pattern in (r"both (\d+)", r"timer (\d+)", r"\|@+ (\d+)"))
    assert timer > 0 and both == bucket == 1_000_000 + timer


@pytest.mark.parametrize("length, strsize", [(7, 256), (8, 256), (15, 16), (15, 12), (15, 9), (15, 8), (9, 3)])
def test_execname_is_the_same_key_as_its_text(tmp_path, length, strsize):
    program = tmp_path / "abcdefghijklmno"[:length]
    program.symlink_to(WORKLOAD)
    name = program.name[:strsize - 1]
    counts = "".join(f"@[{key}, 7] = count();" for key in ("execname", "this->name", f'"{name}"'))
    script = f"{WRITE} {{ this->name = execname; {counts} }}"
    done = dowse("-x", f"strsize={strsize}", "-qn", script, "-c", f"{program} threads 5")
    assert done.stdout.split() == [name, "7", "30"]


def test_many_keys_outgrow_the_buffer_without_loss_or_with_a_count():
    done = trace(WRITE + '{ @[arg2] = count(); } END { printa("%@d\\n", @); }', "threads 50000", "-x", "aggsize=64k")
    dropped = sum(map(int, re.findall(r"(\d+) aggregation drops? on CPU", done.stderr)))
    assert sum(map(int, done.stdout.split())) + dropped == 100_000


def test_records_that_do_not_fit_are_counted():
    done = trace(WRITE + '{ printf("%s\\n", copyinstr(arg1)); }', "threads 200000", "-x", "bufsize=4k")
    dropped = sum(map(int, re.findall(r"(\d+) drops? on CPU", done.stderr)))
    assert dropped > 0
    assert len(done.stdout.split()) + dropped == 400_000


def test_output_of_different_cpus_is_in_time_order():
    done = trace(WRITE + '{ printf("%d\\n", timestamp); }', "threads 30000", "-x", "bufsize=16m")
    times = list(map(int, done.stdout.split()))
    assert len(times) == 60_000
    assert times == sorted(times)


def test_thread_local_variables_belong_to_their_thread():
    done = trace("self int last;" + WRITE + "{ @[arg2 - self->last] = count(); self->last = arg2; }", "threads 20000")
    assert done.stdout.split() == ["1", "40000"]


@pytest.mark.guest
def test_a_long_path_prints_whole_with_a_large_strsize():
    done = trace('syscall::openat:entry /pid == $target && arg0 == 12345/ { printf("%s\\n", copyinstr(arg1)); }',
                 "open 3000", "-x", "strsize=4096")
    assert done.stdout.split() == ["p" * 3000]


def test_copyin_and_copyinto():
    done = trace(WRITE + """{
        this->room = (char *)alloca(4); copyinto(arg1 + 2, 3, this->room);
        printf("%s %s %s\\n", stringof(copyin(arg1, 4)), stringof(this->room), copyinstr(arg1, 2)); }""", "buffer")
    assert sorted(done.stdout.split("\n")[:2]) == ["unto tou un", "untouched"]


@pytest.mark.guest_only
def test_copyout_changes_the_target():
    """The kernel logs a warning for each program that can write to user memory."""
    done = trace(WRITE + '{ copyoutstr("changed", arg1, 16); copyout("C", arg1, 1); }', "buffer", "-w")
    assert done.stdout.split() == ["Changed"]


def test_raise_signals_the_target():
    done = trace(WRITE + f"{{ raise({signal.SIGKILL:d}); @ = count(); }}", "paths 100", "-w")
    assert done.stdout.split() == ["1"]


def test_stop_stops_the_target_until_it_is_continued():
    wait = "until grep 'State.*stopped' /proc/%d/status; do sleep 0.01; done; kill -CONT %d"
    script = WRITE + f'{{ stop(); system("{wait}", pid, pid); }}'
    assert re.fullmatch(r"State:\s+T \(stopped\)\s+untouched\s+", trace(script, "buffer", "-w").stdout)


@pytest.mark.guest
def test_pids_are_those_of_the_tracers_namespace():
    done = run("unshare", "-p", "-f", "--mount-proc", DOWSE, "-q", "-c", f"{WORKLOAD} wait", "-n",
               'syscall::getpid:return /pid == $target/ { printf("%d %d %d %d\\n", arg1, pid, tid, ppid); }', status=0)
    numbers = done.stdout.split()
    assert len(numbers) == 5
    assert sorted(numbers) == ["1"] + [max(numbers)] * 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_tracing_with_end_and_the_aggregations(number):
    with started(DOWSE, "-qn", 'BEGIN { @ = sum(7); printf("ready\\n"); } END { printf("end\\n"); }') as tracer:
        assert tracer.stdout.readline() == "ready\n"
        tracer.send_signal(number)
        assert tracer.communicate(timeout=TIMEOUT_S)[0].split() == ["end", "7"]
    assert tracer.returncode == 0


@pytest.mark.parametrize("script, message", [
    ("syscall::wirte:entry { }", r"does not match any probes(.|\n)*did you mean syscall::write:entry\?"),
    ("BEGIN { x = ; }", r"syntax error(.|\n)*1:13(.|\n)*\n.* \^"),
])
def test_a_bad_script_leaves_no_child(script, message):
    with started(DOWSE, "-n", script, "-c", f"{WORKLOAD} wait", stderr=subprocess.PIPE) as tracer:
        output, errors = tracer.communicate(timeout=TIMEOUT_S)
        with pytest.raises(ProcessLookupError):
            os.killpg(tracer.pid, 0)
    assert (tracer.returncode, output) == (1, "")
    assert re.search(message, errors)


def test_a_missing_program_is_one_message():
    done = dowse("-n", "BEGIN { }", "-c", "./no-such-program", status=1)
    assert re.fullmatch(r"dowse: .*no-such-program.*\n", done.stderr)


def with_capabilities(names, *arguments, status):
    kept = "".join(f",+{name}" for name in names)
    return run("setpriv", f"--bounding-set=-all{kept}", "--inh-caps=-all", DOWSE, *arguments, status=status)


@pytest.mark.parametrize("kept, missing", [([], "CAP_BPF and CAP_PERFMON"), (["bpf"], "CAP_PERFMON"),
                                           (["perfmon"], "CAP_BPF")])
def test_missing_privileges_are_named(kept, missing):
    done = with_capabilities(kept, "-n", "BEGIN { }", "-c", f"{WORKLOAD} buffer", status=1)
    assert done.stderr.splitlines()[0].endswith(f"lacks {missing}")
    assert (done.stdout, done.stderr.count("dowse: ")) == ("", 1)


def test_two_capabilities_are_enough():
    done = with_capabilities(["bpf", "perfmon"], "-qn", WRITE + "{ @[ustack()] = count(); } tick-1ms { n++; }",
                             "-c", f"{WORKLOAD} paths 10", status=0)
    assert {frames[2:4]: n for frames, n in stacks_in(done.stdout).items()} == {
        ("first_path", "two_paths"): 3, ("second_path", "two_paths"): 7}


def test_a_script_that_needs_no_kernel_data_reads_none(tmp_path):
    log = tmp_path / "calls"
    run("strace", "-f", "-e", "trace=%file", "-o", log, DOWSE, "-qn", "BEGIN { exit(0); }", status=0,
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    calls = Path(log).read_text()
    assert "execve" in calls
    assert not re.search("kallsyms|btf/vmlinux", calls)


def test_text_from_a_target_stays_text_in_a_shell_command(tmp_path):
    name = """a b'"; echo $(echo x) `echo y` \\ *"""
    script = r"""syscall::execve:entry /progenyof($target) && pid != $target/ {
        own = "echo one; "; self->path = strjoin(copyinstr(arg0), "");
        system("%s printf '[%%s]\n' %s '<%s>' \"(%s)\"", strjoin(own, "echo two;"), self->path, self->path, self->path);
    }"""
    (tmp_path / "start").write_text('("./$(cat name)") 2>/dev/null; true')
    (tmp_path / "name").write_text(name)
    done = dowse("-qw", "-n", script, "-c", "sh start", cwd=tmp_path)
    assert f"one\ntwo\n[./{name}]\n[<./{name}>]\n[(./{name})]\n" in done.stdout


@pytest.mark.guest_only
def test_firings_of_a_throttled_timer_are_counted():
    limit = Path("/proc/sys/kernel/perf_event_max_sample_rate")
    before = limit.read_text()
    limit.write_text("1")
    try:
        done = dowse("-qn", """BEGIN { start = timestamp; } tick-2000 { fired++; } tick-3s { exit(0); }
                               END { printf("%d %d", fired, timestamp - start); }""")
    finally:
        limit.write_text(before)
    fired, elapsed_ns = map(int, done.stdout.split())
    missed = int(re.search(r"(\d+) missed firings", done.stderr)[1])
    assert 0.95 * 2000 * 3 <= fired + missed <= 1.05 * 2000 * elapsed_ns / 1e9


def test_a_race_on_a_global_array_does_not_reach_thread_local_variables():
    done = trace("int64_t shared[int]; self int64_t own;" + WRITE + """{
        shared[1] = 5; shared[1] = 0; self->own = 7; @[self->own] = count(); self->own = 0; }""", "threads 500000")
    assert (done.stdout.split(), done.stderr) == (["7", "1000000"], "")


def test_a_fault_at_a_user_address_is_explained_once():
    done = dowse("-n", WRITE + "{ trace(*(char *)arg1); }", "-c", f"{WORKLOAD} paths 3")
    assert (done.stderr.count("invalid address"), done.stderr.count("copyinstr()")) == (3, 1)
