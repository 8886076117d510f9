"""The completions, found and run by the real shells from where `make install` puts them."""
import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager

import pytest
from installing import COMMANDS, SUBCOMMANDS, flags_of, make
from support import TIMEOUT_S, run

# In both shells Ctrl-O inserts every match, and Ctrl-T prints the line and clears it.
BASH_SETUP = r"""
source /usr/share/bash-completion/bash_completion
bind '"\C-o": insert-completions'
bind -x '"\C-t": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
PS1='ready> '
"""
ZSH_SETUP = r"""
fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath)
autoload -U compinit && compinit -u -D
zle -C all-matches complete-word _generic
zstyle ':completion:all-matches:*' completer _all_matches _complete
zstyle ':completion:all-matches:*' insert true
show() { print -r -- "<<$BUFFER>>"; BUFFER= }
zle -N show
bindkey -e '^O' all-matches '^T' show
PS1='ready> '
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    make("install", f"PREFIX={folder}/prefix")
    (folder / "work/folder").mkdir(parents=True)
    (folder / "work/file.d").touch()
    # What the machine is running is none of this test's business.
    (folder / "prefix/bin/ps").write_text("#!/bin/sh\necho '  PID COMMAND TTY'; echo ' 4242 server ?'\n")
    (folder / "prefix/bin/ps").chmod(0o755)
    (folder / ".bashrc").write_text(BASH_SETUP)
    (folder / ".zshrc").write_text(ZSH_SETUP)
    # Its presence keeps fish from starting to read every manual page of the machine.
    (folder / ".local/share/fish/generated_completions").mkdir(parents=True)
    return folder


def read_until(terminal, pattern):
    text = ""
    while not (match := re.search(pattern, text, re.S)):
        assert select.select([terminal], [], [], TIMEOUT_S)[0], text
        text += os.read(terminal, 65536).decode(errors="replace")
    return match


@contextmanager
def interactive(command, **options):
    terminal, inside = pty.openpty()
    # Without stty, the terminal itself would take Ctrl-O.
    run("stty", "-iexten", "columns", 10000, stdin=inside, status=0)
    with subprocess.Popen(["setsid", "--ctty", *command], stdin=inside, stdout=inside, stderr=inside,
                          **options) as shell:
        def complete(line):
            os.write(terminal, line.encode() + b"\x0f\x14")
            result = read_until(terminal, "<<(.*?)>>")[1]
            return [] if result == line else result[line.rindex(" "):].split()

        try:
            read_until(terminal, "ready> ")
            yield complete
        finally:
            shell.kill()
            os.close(terminal)
            os.close(inside)


@pytest.fixture(scope="module", params=["bash", "zsh", "fish"])
def offers(request, home):
    """A function from a line to the set of words that the shell offers at its end."""
    options = {"cwd": home / "work",
               "env": {"HOME": str(home), "PATH": f"{home}/prefix/bin:/usr/bin:/bin", "TERM": "vt100",
                       "XDG_DATA_DIRS": f"{home}/prefix/share"}}

    def in_fish(line):
        result = run("fish", "-c", "complete -C $argv[1]", line, status=0, **options)
        assert result.stderr == ""
        return [row.split("\t")[0] for row in result.stdout.splitlines()]

    def as_set(complete):
        return lambda line: {word.rstrip("=/") for word in complete(line)}

    if request.param == "fish":
        yield as_set(in_fish)
    else:
        with interactive([request.param, "-i"], **options) as complete:
            yield as_set(complete)


def test_subcommands_come_first_and_only_first(offers):
    assert offers("dowse ") == set(SUBCOMMANDS)
    assert offers("dowse -q fla") == set()


def test_every_flag_of_the_help_is_offered(offers):
    for command in COMMANDS:
        assert offers(f"{command} -") >= flags_of(command), command


def test_flags_belong_to_their_command(offers):
    assert offers("dowse flame --sam") == {"--sampler"}
    assert offers("dowse convert --sam") == {"--samples"}
    assert offers("cargo-dowse --off") == {"--offline", "--off-cpu"}


def test_cargo_dowse_offers_the_tools_and_their_flags(offers):
    assert offers("cargo-dowse sysc") == {"syscalls"}
    assert offers("cargo-dowse syscalls --f") == {"--failed", "--features", "--frame-pointers", "--frozen"}


@pytest.mark.parametrize("line, expected", [
    ("dowse flame --sampler ", {"bpf", "perf", "ptrace"}),
    ("dowse flame --title x --format sp", {"speedscope"}),
    ("dowse convert --from=bp", {"--from=bpftrace"}),
    ("dowse -q -x ustack", {"ustackframes"}),
    ("dowse -s fi", {"file.d"}),
    ("dowse -qs fi", {"file.d"}),
    ("dowse flame --cwd f", {"folder"}),
    ("dowse flame --title f", set()),
    ("dowse convert fi", {"file.d"}),
])
def test_values(offers, line, expected):
    assert offers(line) == expected


def test_process_ids(offers):
    assert offers("dowse flame -p 4") == {"4242"}


def test_the_command_to_run_has_its_own_completion(offers):
    assert "cargo-dowse" in offers("dowse flame --format=svg -- cargo-do")
    assert offers("dowse allocs -x a=b -- dowse convert --fro") == {"--from"}


@pytest.mark.parametrize("offers", ["bash", "zsh"], indirect=True)
def test_flame_needs_no_dashes_before_the_command(offers):
    assert "cargo-dowse" in offers("dowse flame -F 99 cargo-do")
    assert offers("dowse flame -q dowse convert --fro") == {"--from"}
