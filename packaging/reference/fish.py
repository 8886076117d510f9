"""Completions for fish."""
from commands import Command, Kind, Option, Reference

VALUES = {Kind.TEXT: "-x", Kind.FILE: "-rF", Kind.FOLDER: "-xa '(__fish_complete_directories)'",
          Kind.PID: "-xa '(__fish_complete_pids)'", Kind.COMMAND: "-xa '(__fish_complete_command)'"}

IS_IN = """\
# Succeeds if the line is for the given subcommand, or with none given, for no subcommand.
function {function}
    set -l word (commandline -opc)[2]
    if set -q argv[1]
        test "$word" = $argv[1]
    else
        not contains -- "$word" {words}
    end
end

"""

FUNCTIONS = """\
function __dowse_past_dashes
    contains -- -- (commandline -opc)
end

# The command to run, which follows the --, has its own completion.
function __dowse_complete_command
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join ' ' -- (string escape -- $words) (commandline -ct) | string collect -a)
end

complete -c dowse -n __dowse_past_dashes -a '(__dowse_complete_command)'
"""


def quote(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def flag_words(flag: str) -> str:
    return f"-l {flag[2:]}" if flag.startswith("--") else f"-{'s' if len(flag) == 2 else 'o'} {flag[1:]}"


def option_line(start: str, option: Option) -> str:
    words = [start, *map(flag_words, option.flags)]
    if option.needs_value:
        words.append(f"-xa {quote(' '.join(option.choices))}" if option.kind is Kind.CHOICE else VALUES[option.kind])
    return " ".join([*words, "-d", quote(option.summary)]) + "\n"


def option_lines(start: str, command: Command) -> str:
    return "".join(option_line(start, option) for option in command.options)


def dispatch(program: str, main: Command, subcommands: list[Command]) -> str:
    """Fish loads a program's file only for that program, so each has a function of its own."""
    is_in = f"__{program}_in"
    text = IS_IN.format(function=is_in, words=" ".join(command.word for command in subcommands))
    text += option_lines(f"complete -c {program} -n {is_in}", main)
    for command in subcommands:
        text += f"\ncomplete -c {program} -n 'test (count (commandline -opc)) = 1' -fa {command.word}"
        text += f" -d {quote(command.summary)}\n"
        text += option_lines(f"complete -c {program} -n '{is_in} {command.word}'", command)
    return text


def files(reference: Reference) -> dict[str, str]:
    return {"dowse.fish": f"{FUNCTIONS}\n{dispatch('dowse', reference.main, reference.subcommands)}",
            "cargo-dowse.fish": dispatch("cargo-dowse", reference.cargo, reference.cargo_tools)}
