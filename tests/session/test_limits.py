"""D that compiles, loads: large programs run, and one that is too large is refused by its clause."""
import pytest
from support import FIXTURES, dowse, needs_bpf

pytestmark = needs_bpf


def run_script(folder, text, *flags, status=0):
    (folder / "large.d").write_text(text)
    return dowse("-q", *flags, "-s", "large.d", cwd=folder, status=status)


@pytest.mark.guest
def test_one_printf_of_eight_full_strings(tmp_path):
    names = "abcdefgh"
    assignments = "".join(f'{name} = "{name * 255}";' for name in names)
    done = run_script(tmp_path, f'BEGIN {{ {assignments} printf("{"%s " * 8}", {", ".join(names)}); exit(0); }}')
    assert done.stdout.split() == [name * 255 for name in names]


@pytest.mark.guest
def test_a_hundred_histograms(tmp_path):
    updates = "".join(f"@h{i}[execname] = quantize(pid * 0 + {i});" for i in range(100))
    done = run_script(tmp_path, f"BEGIN {{ {updates} exit(0); }}")
    assert done.stdout.count("|" + "@" * 40 + " 1") == 100


@pytest.mark.guest
def test_an_expression_nested_deeply_with_every_level_live(tmp_path):
    expression, value = "x", 3
    for level in range(300):
        expression, value = f"(x * {level} - {expression})", 3 * level - value
    # The first clause takes every register, and the next must still run.
    done = run_script(tmp_path, f'BEGIN {{ x = 3; y = {expression}; }} BEGIN {{ printf("%d", y); exit(0); }}')
    assert int(done.stdout) == value


@pytest.mark.guest
def test_many_independent_tests_feeding_one_branch(tmp_path):
    bits = " | ".join(f"((uint64_t)(a[{i}] > 0) << {i})" for i in range(60))
    done = run_script(tmp_path, f'BEGIN {{ a[2] = 1; a[59] = 1; printf("%s", ({bits}) == {1 << 59 | 4} ? "yes" : "no");'
                                "exit(0); }")
    assert done.stdout.strip() == "yes"


@pytest.mark.guest
def test_a_clause_longer_than_a_jump_can_reach(tmp_path):
    body = "x += 3;" * 12000
    done = run_script(tmp_path, f'int x; BEGIN /pid/ {{ if (tid) {{ {body} }} printf("%d", x); exit(0); }}')
    assert int(done.stdout) == 36000


@pytest.mark.guest
@pytest.mark.parametrize("on_error", ["n++;", "self->where = ustack(); n += stackdepth * 0 + 1;"])
def test_thousands_of_clauses_with_a_fault_among_them(tmp_path, on_error):
    clauses = "".join(f"BEGIN /n == {i}/ {{ n++; }}\n" for i in range(2000))
    done = run_script(tmp_path, "int n;" + clauses + 'BEGIN { n = *(int *)0; } BEGIN { printf("%d", n); exit(0); }'
                      f'ERROR {{ {on_error} }}')
    assert int(done.stdout) == 2001


def test_associative_arrays_of_many_sizes(tmp_path):
    keys = [", ".join(["1"] * count) for count in range(1, 80)]
    stores = "".join(f"a{i}[{key}] = {i};" for i, key in enumerate(keys))
    total = " + ".join(f"a{i}[{key}]" for i, key in enumerate(keys))
    done = run_script(tmp_path, f'BEGIN {{ {stores} printf("%d", {total}); exit(0); }}', "-x", "dynvarsize=256k")
    assert int(done.stdout) == sum(range(79))


@pytest.mark.parametrize("body, flags, reason", [
    ("if (pid == 1) { x++; }" * 7000, [], "split it in two"),
    ("trace(execname);" * 200, ["-x", "strsize=32k"], "bytes of scratch memory"),
], ids=["branches", "memory"])
def test_a_real_limit_names_the_clause(tmp_path, body, flags, reason):
    done = run_script(tmp_path, f"BEGIN {{ x = 0; exit(0); }}\n\nEND {{ {body} }}", *flags, status=1)
    assert "line 3" in done.stderr.splitlines()[0]
    assert reason in done.stderr


SUBROUTINES = """strlen(S) strjoin(S,S) strchr(S,'a') strrchr(S,'a') strstr(S,S) strtok(S,S) substr(S,1) index(S,S)
    rindex(S,S) toupper(S) basename(S) dirname(S) cleanpath(S) json(S,S) lltostr(pid) strtoll(S) inet_ntoa(alloca(4))
    inet_ntoa6(alloca(16)) inet_ntop(pid,alloca(16)) copyin(arg0,8) copyinstr(arg0) cwd execargs fds[0].fi_pathname
    progenyof(1) speculation() vtimestamp ppid uregs[0] strescape(S) ustrlen(arg0)
    mmsghdr_bytes[arg0,1]""".replace("S", "execname").split()
USER_STACKS = "ustack() ufunc(arg0) ucaller ustackdepth".split()
STACKS = USER_STACKS + "stack() caller stackdepth".split()


@pytest.mark.guest
@pytest.mark.parametrize("probe", ["BEGIN", "profile-97", "syscall::write:entry", "io:::done",
                                   "pid$target::emit:return, pid$target:libc:calloc:result"])
@pytest.mark.parametrize("in_clause, in_error", [(STACKS, SUBROUTINES + USER_STACKS), ([], STACKS)],
                         ids=["subroutines", "stacks"])
def test_built_ins_load_where_calls_nest_deepest(tmp_path, probe, in_clause, in_error,
                                                 command=f"{FIXTURES}/session-workload paths"):
    """That is in a long script, which is cut into functions, and in ERROR, which those functions call."""
    def clause(description, body):
        return f"{description} /pid == $target && never/ {{ {body} }}\n"

    def traces(values):
        return "".join(f"trace({value});" for value in values)

    script = ("int never;" + clause(probe, "if (tid == 1) { never++; }" * 500) +
              clause(probe, traces([*in_clause, "*(int *)arg0"])) +
              clause("ERROR", traces(in_error) + "@[execname, probefunc] = stddev(pid); self->name = execname;") +
              'END { printf("loaded"); }')
    assert run_script(tmp_path, script, "-c", command).stdout.strip() == "loaded"
