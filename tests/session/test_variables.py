"""Thread-local variables and associative arrays: whose they are, when they go, and how many fit."""
import re

import pytest
from support import DOWSE, FIXTURES, IN_GUEST, dowse, needs_bpf, run

pytestmark = needs_bpf

PROGRAM = FIXTURES / "session-variables"


def step(number, body, condition="1"):
    """A clause for one of the program's steps. arg1 counts from 1, and arg2 is the thread's index."""
    return f"syscall::getppid:entry /pid == $target && arg0 == {number} && ({condition})/ {{ {body} }}\n"


def tally(script, *arguments, flags=()):
    """What the script has counted in @, by name. Nothing may be dropped."""
    done = dowse(*flags, "-qn", script + r'END { printa("%s %@d\n", @); }',
                 "-c", " ".join(map(str, (PROGRAM, *arguments))))
    assert done.stderr == ""
    return {name: int(count) for name, count in map(str.split, filter(None, done.stdout.splitlines()))}


OWN = "struct pair { long a; long b; }; self struct pair p; self string s; self long n, a[long]; self string t[string];"
SET_OWN = 'self->n = self->p.b = self->a[7] = arg2 + 1; self->s = self->t["key"] = lltostr(arg2 + 1);'
ANY_OWN = '(self->n || self->p.b || self->a[7] || self->s != "" || self->t["key"] != "")'
ALL_OWN = ('(self->n && self->p.b == self->n && self->a[7] == self->n && self->s == lltostr(self->n) && '
           'self->t["key"] == self->s)')


def check_new_threads(threads):
    script = (OWN + step(0, f'@[{ANY_OWN} ? "stale" : "fresh"] = count(); {SET_OWN}') +
              f'proc:::lwp-exit /pid == $target && tid != pid/ {{ @[{ALL_OWN} ? "kept" : "lost"] = count(); }}')
    assert tally(script, threads, 1, 1) == {"fresh": threads, "kept": threads}


@pytest.mark.guest
def test_a_new_thread_has_no_values_and_a_dying_one_has_its_own():
    check_new_threads(300 if IN_GUEST else 3000)


@pytest.mark.parametrize("flags", [[], ["-x", "dynvarsize=64k"]], ids=["cleared", "freed"])
def test_a_new_thread_has_no_values_where_all_are_numbers(flags):
    script = "self long n;" + step(0, '@[self->n == arg1 - 1 ? "right" : "wrong"] = count(); self->n = arg1;')
    assert tally(script, 3000, 1, 3, 2000, flags=flags) == {"right": 9000}


def test_values_last_until_a_thread_leaves_its_cpu_for_good():
    script = (OWN + step(0, SET_OWN) + "proc:::lwp-exit /pid == $target && tid != pid/ { exiting[curthread] = tid; }"
              "sched:::off-cpu /exiting[curthread] && curthread->__state == 0x80 /* TASK_DEAD */ /"
              f'{{ @[{ALL_OWN} ? "kept" : "lost"] = count(); exiting[curthread] = 0; }}')
    assert tally(script, 200, 1, 1, 100000) == {"kept": 200}


def test_values_follow_a_thread_that_execs():
    script = OWN + step(0, SET_OWN) + step(1, f'@["index"] = sum({ALL_OWN} ? self->n - 1 : -1);')
    assert tally(script, "exec") == {"index": 1}


def test_the_values_of_dead_threads_are_freed():
    """Together they are twice the limit."""
    script = "self char big[1000];" + step(0, 'self->n = self->big[5] = self->a[arg1] = 1; @["set"] = count();')
    assert tally(script, 2000, 1, 25, 20000, flags=["-x", "dynvarsize=2m"]) == {"set": 50000}


@pytest.mark.parametrize("kind, value, is_own", [
    ("long", "this->key", "this->seen == 0 || this->seen == this->key"),
    ("string", "lltostr(this->key)", 'this->seen == "" || this->seen == lltostr(this->key)'),
    ("struct wide", "this->mine", "this->seen.first == this->seen.last && "
                                  "(this->seen.last == 0 || this->seen.last == this->key)"),
], ids=["number", "string", "struct"])
def test_one_key_never_has_the_value_of_another(kind, value, is_own):
    """Four threads set, read and free the same few keys, so that entries are reused all the time."""
    script = (f"struct wide {{ long first; char gap[500]; long last; }}; this struct wide mine; {kind} a[long];" +
              step(0, f"""this->key = this->mine.first = this->mine.last = (arg1 + arg2) % 3 + 1;
                          a[this->key] = {value}; this->seen = a[this->key]; a[this->key] = 0;
                          @[{is_own} ? "own" : "other"] = count();"""))
    assert tally(script, 4, 1, 50000) == {"own": 200000}


@pytest.mark.parametrize("members", ["long first; char gap[2000]; long last;", "int first, gap[5], last;"],
                         ids=["large", "small"])
def test_a_value_is_stored_whole_and_is_never_absent_meanwhile(members):
    script = (f"struct wide {{ {members} }}; this struct wide mine, seen;"
              "struct wide a[long];" +
              step(0, """this->mine.first = this->mine.last = arg1; a[1] = this->mine; this->seen = a[1];
                         @[this->seen.first == this->seen.last && this->seen.last ? "whole" : "torn"] = count();"""))
    assert tally(script, 4, 1, 50000, flags=["-x", "dynvarsize=1m"]) == {"whole": 200000}


def test_threads_that_make_the_same_entries_lose_no_member():
    script = ("struct four { long by[4]; }; struct four a[long];" +
              "".join(step(0, f"a[arg1].by[{i}] = arg1;", f"arg2 == {i}") for i in range(4)) +
              step(1, '@[a[arg1].by[arg2] == arg1 ? "kept" : "lost"] = count();'))
    assert tally(script, 4, 2, 50000) == {"kept": 200000}


def test_an_interrupt_may_change_the_variables_that_a_probe_is_using():
    script = (OWN + step(0, '@[self->a[arg1 - 1] == arg1 - 1 ? "right" : "wrong"] = count();'
                            "self->a[arg1] = arg1; self->a[arg1 - 1] = 0;") +
              "profile-4999 /pid == $target/ { self->a[-1 - self->n] = 0; self->a[-1 - ++self->n] = 1; }")
    assert tally(script, 2, 1, 200000) == {"right": 400000}


def check_filling(entry, value, threads, numbers):
    """Sets them all, then checks and frees each, then finds them gone."""
    script = (step(0, f"{entry} = {value};") +
              step(1, f'@[{entry} == {value} ? "kept" : "lost"] = count(); {entry} = 0;') +
              step(2, f'@[{entry} == {value} ? "left" : "gone"] = count();'))
    assert tally(script, threads, 3, numbers) == {"kept": threads * numbers, "gone": threads * numbers}


@pytest.mark.guest
def test_a_thread_has_room_for_a_deep_recursion():
    """These are more than the first block of memory holds."""
    check_filling("self->a[arg1 * 48]", "arg1", 1, 100000)


def test_a_thread_whose_variables_come_after_the_first_block_of_memory():
    script = ("self long n;" + step(0, "a[arg1, arg2] = 1;") +
              step(1, '@[self->n == arg1 - 1 ? "right" : "wrong"] = count(); self->n = arg1;'))
    assert tally(script, 2, 2, 120000) == {"right": 240000}


def test_long_keys_that_differ_only_at_their_ends():
    check_filling(f'a[strjoin("{"x" * 200}", lltostr(arg1)), arg2]', "arg1", 2, 20000)


def test_a_size_that_is_set_is_a_limit():
    done = dowse("-x", "dynvarsize=5m", "-qn", "long kept;" + step(0, "a[arg1] = 1;") + step(1, "kept += a[arg1];") +
                 'END { printf("%d", kept); }', "-c", f"{PROGRAM} 1 2 200000")
    kept, drops = int(done.stdout), sum(map(int, re.findall(r"(\d+) dynamic variable drop", done.stderr)))
    assert kept + drops == 200000
    # An entry takes 40 bytes, and the table 8 more.
    assert (5 << 20) // 48 <= kept <= (5 << 20) // 40


def test_a_string_can_be_changed_when_there_is_no_room():
    done = dowse("-x", "dynvarsize=64k", "-qn", step(0, 'a[arg1] = "old";') + step(1, 'a[1] = "new";') +
                 'END { printf("%s", a[1]); }', "-c", f"{PROGRAM} 1 2 1000")
    assert done.stdout.strip() == "new"
    assert "dynamic variable drops" in done.stderr


@pytest.mark.guest_only
def test_a_runaway_script_stops_at_a_quarter_of_its_cgroup():
    """24 MB hold a few less than 384 of these."""
    script = """struct big { char bytes[65000]; }; struct big a[long]; long n, kept, later;
                tick-1ms { a[++n].bytes[0] = 1; kept += a[n].bytes[0]; }
                tick-1ms /kept >= 370 && ++later == 100/ { printf("%d", kept); exit(0); }"""
    shell = ("mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && "
             'mkdir -p small && echo 104M >small/memory.max && echo $$ >small/cgroup.procs && exec "$@"')
    done = run("unshare", "-m", "sh", "-c", shell, "sh", DOWSE, "-qn", script, status=0)
    assert 370 <= int(done.stdout) < 384
    assert "dynamic variables reached their limit of 24 MB" in done.stderr
    assert "dynamic variable drops" in done.stderr
