"""What traced data looks like: as text, on a terminal, as JSON and as a profile."""
import ctypes
import itertools
import json
import os
import pty
import re
import tty
import xml.etree.ElementTree

import pytest
from support import FIXTURES, dowse, needs_bpf

pytestmark = needs_bpf

WRITER = FIXTURES / "cli-writer"
WRITE = "syscall::write:entry /pid == $target/"


def begin(actions, *flags, **options):
    return dowse("-q", *flags, "-n", f"BEGIN {{ {actions} exit(0); }}", **options)


def test_default_columns():
    output = dowse("-n", 'BEGIN { trace(1); trace(2ULL); trace("three"); } BEGIN { exit(0); }').stdout
    assert re.sub(r"(?m)^ *\d+(?=      1 )", "  N", output).splitlines() == [
        "CPU     ID                    FUNCTION:NAME",
        "  N      1                           :BEGIN         1                2  " + "three".ljust(33),
        "  N      1                           :BEGIN ",
        "",
    ]


def test_integer_formats_agree_with_c():
    snprintf = ctypes.CDLL(None).snprintf
    cases = [(f"%{flags}{size}{letter}", number) for flags, size, letter, number in itertools.product(
        ["", "-", "0", "+", " ", "#", "-0", "+0", "#0"], ["", "1", "12", ".5", "12.5"], "duxXo", [0, 7, -123456])]
    for start in range(0, len(cases), 225):
        batch = cases[start:start + 225]
        expected = []
        for spec, number in batch:
            text = ctypes.create_string_buffer(64)
            snprintf(text, len(text), spec.encode(), ctypes.c_int(number))
            expected.append((spec, f"[{text.value.decode()}]"))
        lines = begin("".join(f'printf("[{spec}]\\n", {number});' for spec, number in batch)).stdout.splitlines()
        assert list(zip((spec for spec, _ in batch), lines)) == expected


def test_flow_indent_nests_clauses_inside_the_call():
    clauses = ("syscall::openat:entry /pid == $target && arg2 == 1/ { self->on = 1; trace(1); }"
               "syscall::openat:entry /self->on/ { trace(2); }"
               "syscall::openat:return /self->on/ { trace(3); }"
               "syscall::openat:return /self->on/ { trace(4); self->on = 0; }")
    lines = dowse("-F", "-n", clauses, "-c", WRITER).stdout.splitlines()
    assert lines[0].split() == ["CPU", "FUNCTION"]
    assert [(line[4:45].rstrip(), line.split()[-1]) for line in lines[1:-1]] == [
        (" => openat", "1"), ("  | openat:entry", "2"), ("  | openat:return", "3"), (" <= openat", "4")]


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    try:
        tty.setraw(theirs)
        dowse(*arguments, stdout=theirs)
        os.write(theirs, b"<end>")
        output = b""
        while not output.endswith(b"<end>"):
            output += os.read(ours, 4096)
        return output.removesuffix(b"<end>").decode()
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_target_cannot_drive_the_terminal_but_the_script_can():
    program = (WRITE + ' { @[execname] = count(); name = execname; } END { printf("\\033[1m%s%s|%c|", '
               '1 ? "\\033[0m" : "", name, name[0]); trace(name); }')
    arguments = ("-qn", program, "-c", f"{WRITER} \033]0;x\a")
    shown = r"\x1b]0;x\x07"
    assert on_terminal(*arguments) == f"\033[1m\033[0m{shown}|\\x1b|{shown}\n  {shown:50} {10:16}\n"
    assert "|\033|\033]0;x\a\n" in dowse(*arguments).stdout


def test_stacks_with_equal_names_merge_across_processes():
    program = 'syscall::write:entry /progenyof($target)/ { @[ustack()] = count(); } END { printa("%k%@d\\n", @); }'
    blocks = dowse("-qn", program, "-c", f"sh -c '{WRITER}; {WRITER}; true'").stdout.strip().split("\n\n")
    assert [(re.findall(r"cli-writer`(few_small|many_large|main|_start)\+0x", block), block.split()[-1])
            for block in blocks] == [(["few_small", "main", "_start"], "6"), (["many_large", "main", "_start"], "14")]


def test_symbol_keys_merge_by_function_and_module():
    program = (WRITE + " { @f[ufunc(ucaller + arg2 / 100 - 2)] = count(); @m[umod(ucaller)] = count(); }"
               " END { printa(\"%A %@d\\n\", @f); printa(\"%A %@d\\n\", @m); }")
    assert dowse("-qn", program, "-c", WRITER).stdout.split("\n") == [
        "cli-writer`few_small 3", "cli-writer`many_large 7", "cli-writer 10", "", ""]


def test_system_and_freopen_keep_the_order_of_output(tmp_path):
    log = tmp_path / "log"
    actions = (f'printf("a"); system("printf b"); freopen("{log}"); printf("lost"); ftruncate(); printf("c");'
               'system("printf d"); freopen(""); printf("e"); freopen("/nonexistent/x"); printf("f");')
    result = begin(actions, "-w")
    assert (result.stdout, log.read_text()) == ("abef\n", "cd")
    assert result.stderr == ("dowse: error on enabled probe ID 1 (ID 1: dtrace:::BEGIN): "
                             "couldn't freopen() \"/nonexistent/x\": No such file or directory\n")


def test_setopt_refuses_what_cannot_change_and_tracing_goes_on():
    result = begin('setopt("bufsize", "1m"); trace("still");')
    assert result.stdout == "still\n"
    assert "failed to set option 'bufsize' to '1m': Operation illegal when tracing is active" in result.stderr


def probes_of(result):
    return json.loads(result.stdout)["dtrace"]["probes"]


@pytest.mark.parametrize("oformat", ["json", "json,pretty"])
def test_json(oformat):
    actions = ('trace(-1); trace(-1ULL); printf("%s=%d", "</a>\\033\\377", 3); tracemem("AB", 3); print((short)5);'
               '@n["k", 2] = count(); printa("%s %d %@d", @n); @h = lquantize(9, 0, 2); system("echo aside");')
    result = begin(actions, "-w", "-x", f"oformat={oformat}")
    first, last = probes_of(result)
    assert (first["id"], first["provider"], first["name"]) == (1, "dtrace", "BEGIN")
    assert first["output"] == [
        {"value": -1}, {"value": 2**64 - 1},
        {"message": "</a>\033\\xff=3"}, {"value": "</a>\033\\xff"}, {"value": 3},
        {"tracemem": "0x414200"},
        {"type": [{"name": "short", "value": "0x5"}]},
        {"aggregation-data": [{"keys": ["k", 2], "count": 1, "message": "k 2 1"}], "aggregation-name": "n"},
    ]
    assert last["name"] == "EXIT"
    assert last["output"] == [{"aggregation-name": "h", "aggregation-data": [
        {"keys": [], "buckets": [{"value": 1, "count": 0}, {"value": 2, "operator": ">=", "count": 1}]}]}]
    assert result.stderr == "aside\n"


def test_json_with_nothing_traced_is_still_a_document():
    assert probes_of(dowse("-x", "oformat=json", "-n", "BEGIN /0/ { }", "-c", WRITER)) == []


def test_json_stacks():
    result = dowse("-x", "oformat=json", "-n", WRITE + " { ustack(); }", "-c", WRITER)
    frames = [probe["output"][0]["ustack-frames"][1] for probe in probes_of(result)]
    assert [frame["name"] for frame in frames] == ["few_small"] * 3 + ["many_large"] * 7
    assert all(frame["symbol"] == "{module}`{name}+{offset}".format(**frame) for frame in frames)


def test_json_reports_drops():
    result = begin("a[1] = 1; a[2] = 1; a[3] = 1; a[4] = 1;", "-x", "oformat=json", "-x", "dynvarsize=1")
    drops = [probe for probe in probes_of(result) if probe["name"] == "DROP"]
    assert drops and drops[-1]["total"] == sum(drop["count"] for drop in drops) > 0


def callers(folded):
    """From the root frame and the function that main() calls, to the weight."""
    assert "[truncated]" not in folded
    found = re.findall(r"(?m)^([^;]+);.*;main;(\w+);.* (\d+)$", folded)
    return {(root, function): int(weight) for root, function, weight in found}


def test_stack_aggregations_become_a_profile_and_other_output_moves_aside():
    program = WRITE + ' { @bytes[ustack(), execname] = sum(arg2); @calls = count(); } END { printf("done"); }'
    result = dowse("-q", "-x", "oformat=folded", "-n", program, "-c", WRITER)
    assert callers(result.stdout) == {("cli-writer", "few_small"): 30, ("cli-writer", "many_large"): 700}
    assert result.stderr.split() == ["done", "10"]


@pytest.mark.parametrize("after", ["printa(@);", "printa(@); clear(@);", "printa(@); trunc(@);"])
def test_periodic_reports_count_each_event_once(after):
    program = WRITE + f" {{ @[execname, ustack()] = count(); {after} }}"
    result = dowse("-q", "-x", "oformat=folded", "-n", program, "-c", WRITER)
    assert callers(result.stdout) == {("cli-writer", "few_small"): 3, ("cli-writer", "many_large"): 7}


def test_a_pragma_can_ask_for_a_flame_graph(tmp_path):
    script, picture = tmp_path / "a.d", tmp_path / "out.svg"
    script.write_text("#pragma D option oformat=svg\n" + WRITE + " { @bytes[ustack()] = sum(arg2); }")
    picture.write_text("replaced, not appended to")
    dowse("-s", script, "-o", picture, "-c", WRITER)
    text = "".join(xml.etree.ElementTree.parse(picture).getroot().itertext())
    assert re.search(r"many_large \(700 (B|bytes)", text)


def test_a_profile_needs_a_stack_aggregation():
    result = begin("@ = count();", "-x", "oformat=svg", status=1)
    assert result.stdout == "" and "needs an aggregation that has a stack among its keys" in result.stderr
