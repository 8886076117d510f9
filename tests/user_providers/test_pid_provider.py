"""The pid provider: exact counts and values, for functions of every shape."""
import os
import platform
import pty
import re
import shutil
from pathlib import Path

import pytest

from support import DOWSE, FIXTURES, GUEST_LINUX, dowse, needs_bpf, run
from tracing import CALLS, NOTES, PLUGIN, PUPPET, counts, finish, lines, running, tell, trace, tracer

pytestmark = needs_bpf
guest = pytest.mark.guest
HERE = Path(__file__).parent


def returns(function, program=CALLS):
    """For each call, its argument and what the return probe gave."""
    script = (f"pid$target:a.out:{function}:entry {{ self->argument = arg0; }}"
              f'pid$target:a.out:{function}:return {{ printf("%d %d\\n", self->argument, arg1); }}')
    return [tuple(map(int, line.split())) for line in lines(script, program)]


def offsets(function):
    listing = dowse("-ln", f"pid:{CALLS}:{function}:").stdout
    return [int(name, 16) for name in re.findall(r" ([0-9a-f]+)$", listing, re.MULTILINE)]


@guest
def test_arguments_in_registers_and_on_the_stack():
    arguments = ", ".join(f"arg{n}" for n in range(12))
    script = (f'pid$target:a.out:twelve:entry {{ printf("{"%d " * 12}\\n", {arguments}); }}'
              'pid$target:a.out:twelve:return { printf("%s %s %d\\n", probemod, probefunc, arg1); }')
    assert lines(script, CALLS) == ["1 2 3 4 5 6 7 8 9 10 11 -12", "user-calls twelve 54"]


@guest
def test_every_call_enters_once_and_returns_once():
    expected = {"twelve": 1, "square": 29, "forward": 10, "forward_by_pointer": 10, "with_cold_part": 10, "rarely": 4,
                "with_switch": 10, "square_if_odd": 10, "square_if_large": 10, "count_down": 10, "in_thread": 3}
    descriptions = ",".join(f"pid$target:a.out:{name}:{end}" for name in expected for end in ("entry", "return"))
    assert counts(descriptions, CALLS) == {f"{name} {end}": count for name, count in expected.items()
                                           for end in ("entry", "return")}


@guest
@pytest.mark.parametrize("function, values", [
    ("forward", [0] * 10),
    ("square_if_odd", [-1, 0] * 5),
    ("square_if_large", [-1] * 7 + [0] * 3),
    ("with_switch", [14, 39, 18, -16, 24, 0, 67, 0, 0, 0]),
    ("with_cold_part", [1000, 2, 3, 4, 5, 1030, 7, 8, 9, 10])])
def test_return_values_are_zero_only_at_tail_calls(function, values):
    assert returns(function) == list(enumerate(values))


def test_the_result_probe_follows_tail_calls():
    script = ("pid$target:a.out:square_if_odd:entry { self->sp = uregs[R_SP]; }"
              'pid$target:a.out:square_if_odd:result /uregs[R_SP] == self->sp/'
              '{ printf("%d\\n", arg1); self->sp = 0; }')
    assert lines(script, CALLS) == "-1 1 -1 9 -1 25 -1 49 -1 81".split()
    assert lines('pid$target:a.out:forward_by_pointer:return { printf("%d\\n", arg2); }', CALLS) == list("0123456789")


def test_the_start_up_code_returns_too():
    fired = counts("pid$target:a.out:_[fi]*:entry, pid$target:a.out:_[fi]*:return", CALLS)
    assert fired == {"_init entry": 1, "_init return": 1, "_fini entry": 1, "_fini return": 1}


def test_a_cold_part_is_found_without_its_symbol(tmp_path):
    program = tmp_path / "calls"
    assert "with_cold_part.cold" in run("nm", CALLS).stdout
    run("objcopy", "--strip-symbol=with_cold_part.cold", CALLS, program, status=0)
    assert returns("with_cold_part", program) == returns("with_cold_part")


@guest
def test_probes_at_one_address_fire_in_order():
    script = ("pid$target:a.out:begins_with_probe:return, left$target:::first-thing,"
              "pid$target:a.out:begins_with_probe:0,"
              'pid$target:a.out:begins_with_probe:entry { printf("%s\\n", probename); }')
    assert lines(script, NOTES) == ["entry", "0", "first-thing", "return"]


@guest
def test_offsets():
    *_, last = starts = offsets("square")
    script = 'pid$target:a.out:square:return { @[arg0] = count(); } END { printa("%d %@d\\n", @); }'
    assert lines(script, CALLS) == [f"{last} 29"]
    assert counts("pid$target:a.out:square:", CALLS, key="probename") == {
        name: 29 for name in ["entry", "return", *(f"{start:x}" for start in starts)]}


@pytest.mark.parametrize("offset, message", [("1", "is not an instruction boundary"), ("fff", "is outside square")])
def test_a_bad_offset_is_refused(offset, message):
    result = trace(f"pid$target:a.out:square:{offset}", CALLS, status=1)
    assert message in result.stderr
    assert "total" not in result.stderr


def test_an_alias_fires_once_and_keeps_the_name_that_was_asked_for():
    assert counts("pid$target:a.out:square_alias:entry", CALLS) == {"square_alias entry": 29}
    assert counts("pid$target:a.out:sq*[es]:entry", CALLS) == {"square entry": 29, "square_if_large entry": 10}


@guest
@pytest.mark.parametrize("options", [[], ["-x", "followchildren"]])
def test_an_ifunc_is_the_code_that_runs(options):
    script = ('pid$target:libc:strlen:entry { self->ours = copyinstr(arg0, 8) == "a string"; }'
              'pid$target:libc:strlen:return /self->ours/ { printf("%s %d\\n", probefunc, arg1); }')
    assert lines(script, CALLS, *options) == ["strlen 40"] * 7


@guest
def test_a_string_that_is_not_resident_is_read():
    assert lines("pid$target::takes_text:entry { trace(copyinstr(arg0)); }", CALLS) == ["cold"]


@guest
def test_a_site_that_cannot_be_probed_is_named():
    alone = trace("pid$target:a.out:unprobeable:entry", CALLS, status=1)
    assert re.search(r"cannot enable pid\d+:user-calls:unprobeable:entry: .*(lock prefix|atomic)", alone.stderr)
    with_others = trace('pid$target::unprobeable:entry, pid$target::twelve:entry { trace(probefunc); }', CALLS)
    assert "unprobeable:entry" in with_others.stderr
    assert with_others.stdout.split() == ["twelve"]


@guest
def test_threads_start_although_every_instruction_of_clone_is_probed():
    script = "pid$target:a.out:__clone*: {} pid$target:a.out:shape_thread:entry { @ = count(); }"
    result = trace(script, f"{FIXTURES / 'shapes-static'} thread 2")
    # It starts 50 at a time.
    assert int(result.stdout) % 50 == 0 and re.search("a (system call|trap) instruction", result.stderr)


@guest
def test_a_site_that_the_kernel_refuses_does_not_take_the_others_with_it():
    probes = ",".join(f"pid$target:a.out:{name}:entry" for name in ("twelve", "forward", "privileged", "in_thread"))
    result = trace(probes + '{ @ = count(); } END { printa("%@d", @); }', CALLS)
    assert re.search(r"cannot enable \S+:privileged:entry: the kernel refused", result.stderr)
    assert result.stdout.split() == ["14"]


@pytest.mark.skipif(" avx " not in Path("/proc/cpuinfo").read_text(), reason="needs a processor with AVX")
def test_an_entry_moves_past_a_vector_instruction():
    assert lines("pid$target::starts_with_vector:entry { trace(arg0); }", CALLS) == ["5"]
    assert "cannot read arg1" in trace("pid$target::starts_with_vector:entry { trace(arg1); }", CALLS, status=1).stderr


if platform.machine() == "x86_64":
    def test_an_entry_moves_past_an_atomic_count():
        probe = "pid$target::starts_with_count:entry"
        assert lines(probe + " { trace(arg0); }", CALLS) == ["5"]
        assert "cannot read arg1" in trace(probe + " { trace(arg1); }", CALLS, status=1).stderr


def test_every_function_of_libc_leaves_the_program_unharmed():
    script = ('pid$target:libc.so.6::entry, pid$target:libc.so.6::return /probefunc == "pthread_create"/'
              '{ @[probename] = count(); } END { printa("%s %@d\\n", @); }')
    result = trace(script, CALLS)
    assert result.stdout.split() == ["entry", "3", "return", "3"]
    assert run(CALLS).stderr in result.stderr


@pytest.mark.parametrize("description, message", [
    ("pid$target:a.out:sqare:entry", r"did you mean pid\$target:a.out:square:entry"),
    ("pid$target:libnone::entry", r"has no module libnone, but .*libc.so.6"),
    ("python$target:::gc-start", r"has no provider python; -Z waits"),
    ("pid2000000000:::entry", r"there is no process 2000000000"),
    ("pid*:::entry", r"write pid\$target"),
    ("pid:/etc/passwd::entry", r"/etc/passwd"),
    ("pid99999999999:::entry", r"not a provider's name followed by a process id")])
def test_a_description_that_matches_nothing_says_why(description, message):
    assert re.search(message, trace(description, CALLS, status=1).stderr)


@guest
def test_only_the_named_process_fires():
    with running(PUPPET) as traced, running(PUPPET) as other:
        with tracer('pid$target::tick:entry { printf("%d\\n", pid); }', "-p", traced.pid) as tracing:
            for process, order in (other, "tick"), (traced, "fork"), (traced, "spawn"), (traced, "tick"):
                tell(process, order)
            assert finish(tracing) == [str(traced.pid)]


@guest
def test_a_library_that_is_loaded_later_is_probed_before_it_runs():
    script = 'pid$target:libuser-plugin:plugin_work:entry { printf("%d\\n", (int)arg0); }'
    assert lines(script, f"{PUPPET} load={PLUGIN}", "-Z") == ["-1", "5"]


def test_a_file_is_probed_in_every_process_that_runs_it(tmp_path):
    program = shutil.copy(CALLS, tmp_path)
    with tracer(f'pid:{program}:forward:entry {{ @ = count(); }} END {{ printa("%@d", @); }}') as tracing:
        run(program, status=0)
        run(program, status=0)
        assert finish(tracing) == ["20"]


@pytest.mark.guest_only
def test_progress_is_shown_where_each_probe_is_slow_to_remove():
    terminal, its_other_end = pty.openpty()
    run(DOWSE, "-qn", "pid$target:libc.so.6:pthread_a*:entry {}", "-c", CALLS, stderr=its_other_end, status=0)
    os.close(its_other_end)
    assert bool(re.search(rb"removing probes: \d+ of \d+", os.read(terminal, 65536))) == (GUEST_LINUX == "6.1")


class TestOtherLanguages:
    @pytest.fixture(scope="class")
    def unwinding(self, tmp_path_factory):
        program = tmp_path_factory.mktemp("cxx") / "unwinding"
        run("g++", "-O2", HERE / "unwinding.cpp", "-o", program, status=0)
        return program

    @pytest.mark.parametrize("function, expected", [
        ("shop.price", {"shop::price": 2}),
        ("shop::price", {"shop::price": 2}),
        ("_ZN4shop5priceEi", {"shop::price": 1}),
        ("shop.Cart.total", {"shop::Cart<int>::total": 1, "shop::Cart<long>::total": 1}),
        ("*long*total", {"shop::Cart<long>::total": 1})])
    def test_cxx_names(self, unwinding, function, expected):
        assert counts(f"pid$target:a.out:{function}:entry", unwinding, key="probefunc") == expected

    def test_exceptions_longjmp_and_swapcontext_behave_as_untraced(self, unwinding):
        assert lines("pid$target:a.out::return { @ = count(); } END { trunc(@); }", unwinding) == \
            run(unwinding, status=0).stdout.splitlines()
        assert counts("pid$target:a.out:middle:entry, pid$target:a.out:middle:return, pid$target:a.out:catching:return",
                      unwinding) == {"middle entry": 5, "middle return": 3, "catching return": 2}

    def test_a_stack_below_return_probes_reaches_main(self, unwinding):
        script = ("pid$target:a.out::return { this->unused = 1; }"
                  "pid$target:a.out:leave:entry /!seen++/ { ustack(4); }"
                  "pid$target:a.out:leave:return /seen == 1/ { ustack(4); }")
        frames = re.findall(r"unwinding`(\w+)", trace(script, unwinding).stdout)
        assert frames == ["leave", "middle", "catching", "main"] * 2

    @pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
    def test_rust_names_and_panics(self, mangling, tmp_path):
        run("rustc", "--edition=2021", "-O", *mangling, HERE / "shop.rs", "-o", tmp_path / "shop", status=0)
        script = "".join(f'pid$target:a.out:shop.cart.{function}:{name} {{ @["{function} {name}"] = count(); }}'
                         for function in ("widen", "Cart.total", "check") for name in ("entry", "return"))
        output = lines(script + 'END { printa("%s %@d\\n", @); }', tmp_path / "shop")
        assert sorted(output) == sorted(["7", "Some(6)", "None", "widen entry 2", "widen return 2",
                                         "Cart.total entry 2", "Cart.total return 2",
                                         "check entry 2", "check return 1"])

    def test_go_moves_its_stacks(self, tmp_path):
        run("go", "build", "-o", tmp_path / "stacks", HERE / "stacks.go", status=0)
        script = ("pid$target:a.out:main.descend:entry { @calls = count(); @steps = sum(arg1); }"
                  "pid$target:a.out:main.descend:return { @returns = count(); @most = max(arg1); }"
                  'END { printa("%@d %@d %@d %@d\\n", @calls, @steps, @returns, @most); }')
        assert lines(script, tmp_path / "stacks") == ["6000", "2001 6003 2001 6000"]
        assert counts("pid$target:a.out:main.same:entry", tmp_path / "stacks", key="probename") == {"entry": 2}
