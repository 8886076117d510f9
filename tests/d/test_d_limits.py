"""Programs that are too large to write out, and files as editors really save them."""
import re

import pytest
from support import dowse, needs_bpf

HELLO = 'BEGIN\n{\n#pragma D option quiet\n\tprintf("é\\n");\n\texit(0);\n}\n'


def run_script(tmp_path, text, *flags, status=0):
    script = tmp_path / "test.d"
    script.write_bytes(text if isinstance(text, bytes) else text.encode())
    return dowse("-q", "-s", script, *flags, status=status)


@needs_bpf
@pytest.mark.parametrize("flags", [[], ["-C"]])
@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_script_runs_however_it_was_saved(tmp_path, encoding, newline, flags):
    text = ("#!/usr/bin/dowse -s\n" + HELLO).replace("\n", newline).encode(encoding)
    assert run_script(tmp_path, text, *flags).stdout.strip() == "é"


def test_a_binary_file_is_refused(tmp_path):
    assert "not a D program" in run_script(tmp_path, b"\x7fELF\0\0", status=1).stderr


def test_a_script_over_16_mb_is_refused(tmp_path):
    assert "limit of 16 MB" in run_script(tmp_path, HELLO + " " * (16 << 20), status=1).stderr


@pytest.mark.parametrize("start, part, end", [("BEGIN { x = 0;", "x++;", "}"), ("", "BEGIN{}", "")],
                         ids=["statements", "clauses"])
def test_a_program_that_no_kernel_could_load_is_refused_early(tmp_path, start, part, end):
    message = run_script(tmp_path, start + f"{part}\n" * 1_900_000 + end, "-e", status=1).stderr
    assert "larger than the kernel can verify" in message
    assert 100_000 <= int(re.search(r"line (\d+)", message)[1]) <= 500_000


DEEP = 50_000
TOO_DEEP = {
    "parentheses": "BEGIN { x = " + "(" * DEEP + "1" + ")" * DEEP + "; }",
    "a chain": "BEGIN { x = pid" + " + 1" * DEEP + "; }",
    "prefixes": "BEGIN { x = " + "!" * DEEP + "1; }",
    "postfixes": "BEGIN { x" + ".a" * DEEP + "; }",
    "assignments": "BEGIN { " + "x = " * DEEP + "1; }",
    "ifs": "BEGIN { " + "if (1) " * DEEP + "x = 1; }",
    "pointers": "int " + "*" * DEEP + "p;",
    "declarators": "int " + "(" * DEEP + "p" + ")" * DEEP + ";",
    "structs": "struct { " * DEEP,
    "typedefs": "typedef int t0;" + "".join(f"typedef struct {{ t{i} m; }} t{i + 1};" for i in range(2000)),
    "inlines that double": "inline int i0 = pid;" + "".join(f"inline int i{i + 1} = i{i} + i{i};" for i in range(60)),
}


@pytest.mark.parametrize("text", TOO_DEEP.values(), ids=TOO_DEEP)
def test_deep_nesting_is_refused_in_a_short_message(tmp_path, text):
    message = run_script(tmp_path, text, "-e", "-xerrtags", status=1).stderr
    assert "[D_NESTING]" in message and len(message) < 1000


def test_source_text_cannot_drive_the_terminal(tmp_path):
    message = run_script(tmp_path, 'BEGIN { x = "\x1b[2J" 1; }', status=1).stderr
    assert "\x1b" not in message
    line, caret = message.splitlines()[2:4]
    assert line[caret.index("^")] == "1"


def test_an_error_on_the_command_line_quotes_the_specifier():
    first = dowse("-n", "BEGIN { x = ; }", status=1).stderr.splitlines()[0]
    assert first == 'dowse: invalid probe specifier BEGIN { x = ; }: syntax error near ";"'


@needs_bpf
def test_several_programs_share_their_declarations(tmp_path):
    done = run_script(tmp_path, "inline int N = 4; BEGIN { x = N; }", "-n", 'BEGIN { printf("%d", x + N); exit(0); }')
    assert done.stdout.strip() == "8"


@needs_bpf
@pytest.mark.guest
def test_one_printf_of_eight_full_strings(tmp_path):
    words = [letter * 255 for letter in "abcdefgh"]
    arguments = ", ".join(f'strjoin("{word[:100]}", "{word[100:]}")' for word in words)
    done = run_script(tmp_path, f'BEGIN {{ printf("{"%s " * 8}", {arguments}); exit(0); }}')
    assert done.stdout.split() == words


@needs_bpf
@pytest.mark.guest
def test_a_hundred_histograms(tmp_path):
    updates = "".join(f"@h{i} = quantize(pid * 0 + {i + 1});" for i in range(100))
    assert run_script(tmp_path, f"BEGIN {{ {updates} exit(0); }}").stdout.count("@" * 40 + " 1") == 100


@needs_bpf
@pytest.mark.guest
@pytest.mark.parametrize("depth", [100, 450])
def test_a_deep_expression_keeps_every_operand(tmp_path, depth):
    expression, value = "x", 3
    for level in range(depth):
        expression, value = f"(x * {level}) - ({expression})", 3 * level - value
    done = run_script(tmp_path, f'BEGIN {{ x = 3; printf("%d", {expression}); exit(0); }}')
    assert int(done.stdout) == value


@needs_bpf
@pytest.mark.guest
def test_a_long_path_prints_whole(tmp_path):
    path = "/folder" * 428 + "/end"
    done = run_script(tmp_path, f'BEGIN {{ s = "{path}"; printf("%s %s", cleanpath(s), basename(s)); exit(0); }}',
                      "-x", "strsize=4096")
    assert done.stdout.split() == [path, "end"] and len(path) == 3000
