"""dtrace(1)'s flags, messages and exit statuses."""
import contextlib
import re
import signal
import subprocess

import pytest
from support import DOWSE, FIXTURES, ROOT, dowse, needs_bpf, run

WRITER = FIXTURES / "cli-writer"
HELLO = 'BEGIN { printf("hello"); exit(0); }'


def test_no_arguments_gives_the_usage_on_stderr():
    result = dowse(status=2)
    assert result.stdout == ""
    assert result.stderr == dowse("--help").stdout


def test_every_subcommand_in_the_help_exists():
    section = dowse("--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in section.splitlines()]
    assert names == re.findall(r'\{ "(\w+)", command_', (ROOT / "src/command/cli/subcommands.c").read_text())


@pytest.mark.parametrize("flag", ["-V", "--version"])
def test_version(flag):
    assert re.fullmatch(r"dowse: dowse \d+\.\d+\.\d+, D 1\.19\n", dowse(flag).stdout)


@pytest.mark.parametrize("arguments, status, message", [
    (["-y"], 2, "illegal option -- y"),
    (["-33"], 2, "illegal option -- 33"),
    (["--frob"], 2, "illegal option --frob"),
    (["-n"], 2, "option requires an argument -- n"),
    (["-l", "-V"], 2, "only one of -G, -h, -l and -V"),
    (["-h"], 2, "-h needs one or more scripts"),
    (["flmae"], 2, "did you mean 'flame'?"),
    (["-q", "flame"], 2, "must be the first argument"),
    (["script.d"], 2, "did you mean '-s script.d'?"),
    (["-q"], 1, "no probes specified"),
    (["-A", "-n", "BEGIN"], 1, "anonymous tracing"),
    (["-p", "12x", "-n", "BEGIN"], 1, "invalid pid: 12x"),
    (["-e", "-s", "/nonexistent.d"], 1, "/nonexistent.d: No such file"),
    (["-x", "bufsiz=1m"], 1, "Invalid option name (did you mean 'bufsize'?)"),
    (["-b", "lots"], 1, "failed to set option 'bufsize' to 'lots'"),
    (["-b", "99999999999t"], 1, "expected a size"),
    (["-x", "switchrate=0.5hz"], 1, "expected a rate"),
    (["-x", "bufpolicy=fifo"], 1, "expected switch|fill|ring"),
    (["-x", "quiet=maybe"], 1, "expected yes or no"),
    (["-x", "ustackframes=0"], 1, "expected a number from 1"),
    (["-x", "version=2.0"], 1, "version is not supported"),
    (["-e", "-x", "oformat=xml", "-n", "BEGIN"], 1, "oformat can also be text or json"),
    (["-l", "-n", "BEGNI"], 1, "BEGIN"),
])
def test_refusals(arguments, status, message):
    result = dowse(*arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.startswith("dowse: ") and message in result.stderr


def test_every_option_is_documented():
    page = (ROOT / "docs/command-line.md").read_text()
    names = re.findall(r'^\t\{ "(\w+)", ', (ROOT / "src/d/option/options.c").read_text(), re.MULTILINE)
    assert len(names) > 50
    assert [name for name in names if f"`{name}`" not in page] == []


def test_listing():
    assert dowse("-l", "-n", "BEGIN", "-n", "BEGIN, END").stdout == (
        "   ID   PROVIDER            MODULE                          FUNCTION NAME\n"
        "    1     dtrace                                                     BEGIN\n"
        "    2     dtrace                                                     END\n")


@pytest.mark.parametrize("flag, description, names", [
    ("-P", "dtrace", [["BEGIN"], ["END"], ["ERROR"]]),
    ("-i", "2", [["END"]]),
    ("-f", "syscall::getppid", [["getppid", "entry"], ["getppid", "return"]]),
    ("-n", "syscall::getpp*:ent?y", [["getppid", "entry"]]),
])
def test_each_flag_names_another_last_field(flag, description, names):
    rows = [line.split() for line in dowse("-l", flag, description).stdout.splitlines()[1:]]
    assert [row[-len(names[0]):] for row in rows] == names


def test_verbose_listing_gives_argument_types():
    assert dowse("-lv", "-n", "BEGIN").stdout.endswith("BEGIN\n\n\tArgument Types\n\t\tNone\n\n")


def test_compiling_only_prints_nothing_and_can_show_the_code():
    result = dowse("-e", "-n", HELLO)
    assert (result.stdout, result.stderr) == ("", "")
    assert len(dowse("-eS", "-n", HELLO).stderr.splitlines()) > 3


@needs_bpf
def test_messages_are_dtraces(tmp_path):
    script = tmp_path / "a.d"
    script.write_text("END { } syscall::getppid: /pid == $target/ { }")
    result = dowse("-w", "-n", "BEGIN /0/ { }", "-s", script, "-n", "BEGIN /0/ { }", "-c", WRITER)
    assert re.sub(r"pid \d+", "pid N", result.stderr).splitlines() == [
        "dowse: description 'BEGIN ' matched 1 probe",
        f"dowse: script '{script}' matched 3 probes",
        "dowse: description 'BEGIN ' matched 1 probe",
        "dowse: allowing destructive actions",
        "dowse: pid N has exited",
    ]


@needs_bpf
def test_a_link_named_dtrace_signs_its_messages_so(tmp_path):
    (tmp_path / "dtrace").symlink_to(DOWSE)
    assert run(tmp_path / "dtrace", "-n", HELLO, status=0).stderr == "dtrace: description 'BEGIN ' matched 1 probe\n"


@needs_bpf
def test_exit_gives_the_status():
    assert dowse("-qn", "BEGIN { exit(42); }", status=42).stderr == ""


@needs_bpf
def test_flags_may_follow_operands_until_two_dashes():
    program = 'BEGIN { printf("%d %s %d", $1, $$2, $3); exit(0); }'
    assert dowse("7", "-n", program, "a b", "-q", "--", "-5").stdout == "7 a b -5\n"


@needs_bpf
@pytest.mark.parametrize("flags, line_end", [("-qs", "\n"), ("-q -x strsize=1k -s", "\n"), ("-qs", "\r\n")])
def test_interpreter_scripts(tmp_path, flags, line_end):
    script = tmp_path / "greet"
    script.write_bytes(f'#!{DOWSE} {flags}{line_end}BEGIN {{ printf("%s", $$1); exit(0); }}{line_end}'.encode())
    script.chmod(0o755)
    assert run(script, "world", status=0).stdout == "world\n"


@needs_bpf
@pytest.mark.parametrize("flag, size", [("-32", "4"), ("-64", "8")])
def test_data_model(flag, size):
    assert dowse(flag, "-qn", "BEGIN { trace(sizeof(long)); exit(0); }").stdout == size + "\n"


@needs_bpf
def test_the_environment_of_a_command(monkeypatch):
    monkeypatch.setenv("GONE", "here")
    arguments = ("-x", "setenv=NEW=a=b", "-x", "unsetenv=GONE", "-c", "sh -c 'echo $NEW,$GONE'")
    assert dowse("-qn", "BEGIN", *arguments).stdout == "a=b,\n\n"
    assert "give it with -x" in dowse("-e", "-s", "-", input="#pragma D option setenv=A=b\nBEGIN {}", status=1).stderr


@needs_bpf
def test_output_file_is_appended_to(tmp_path):
    out = tmp_path / "out"
    out.write_text("before\n")
    assert dowse("-qn", HELLO, "-o", out).stdout == ""
    assert out.read_text() == "before\nhello\n"


@needs_bpf
def test_a_full_disk_is_an_error():
    result = dowse("-qn", 'tick-1ms { trace("x"); }', "-o", "/dev/full", status=1)
    assert result.stderr == "dowse: failed to write /dev/full: No space left on device\n"


@needs_bpf
def test_a_closed_pipe_ends_tracing_quietly():
    with subprocess.Popen(["true"], stdin=subprocess.PIPE) as reader:
        reader.wait()
        assert dowse("-qn", 'tick-1ms { trace("x"); }', stdout=reader.stdin).stderr == ""


@needs_bpf
def test_a_later_signal_ends_a_dowse_whose_output_is_not_read():
    script = 'BEGIN { printf("%60000d%60000d", 1, 2); }'
    with subprocess.Popen([DOWSE, "-qn", script], stdout=subprocess.PIPE) as tracer:
        assert tracer.stdout.read(1) == b" "
        for _ in range(100):
            tracer.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                tracer.wait(0.4)
        assert tracer.returncode == -signal.SIGTERM
