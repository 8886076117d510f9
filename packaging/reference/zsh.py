"""Completions for zsh. Cargo's own completion calls _cargo-dowse for `cargo dowse`."""
import re
from shlex import quote

from commands import Command, Kind, Option, Reference

ACTIONS = {Kind.TEXT: " ", Kind.FILE: "_files", Kind.FOLDER: "_files -/", Kind.PID: "_pids",
           Kind.COMMAND: "_cmdstring"}


def escape(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def option_spec(option: Option, flag: str) -> str:
    if not option.value:
        return f"*{flag}[{escape(option.summary)}]"
    joint = "=-" if option.is_value_optional else "=" if flag.startswith("--") else "+"
    action = f"({' '.join(option.choices)})" if option.kind is Kind.CHOICE else ACTIONS[option.kind]
    colons = "::" if option.is_value_optional else ":"
    return f"*{flag}{joint}[{escape(option.summary)}]{colons}{escape(option.value)}:{action}"


def arguments(command: Command, indent: str) -> str:
    specs = [option_spec(option, flag) for option in command.options for flag in option.flags]
    if command.runs_operands:
        specs += ["(-)1:command:_command_names -e", "(-)*::arguments:_normal"]
    else:
        specs.append("*:argument:_files")
    call = f" \\\n{indent}\t".join([f"{indent}_arguments -s -S :", *map(quote, specs)]) + "\n"
    if not command.runs_after_dashes:
        return call
    return f"{indent}_dowse_after_dashes && return\n{call}"


AFTER_DASHES = """\
# Succeeds if the cursor is past a --, where the command to run has its own completion.
_dowse_after_dashes() {
    local dashes=${words[(i)--]}
    (( dashes < CURRENT )) || return 1
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return 0
}
"""


def dispatch(main: Command, subcommands: list[Command]) -> str:
    described = " ".join(quote(f"{command.word}:{command.summary}") for command in subcommands)
    indent = "\t"
    cases = "".join(f"{command.word})\n\tshift words\n\t(( CURRENT-- ))\n{arguments(command, indent)}\t;;\n"
                    for command in subcommands)
    return ("if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then\n"
            f"\tlocal -a subcommands=({described})\n\t_describe subcommand subcommands\n\treturn\nfi\n\n"
            f"case $words[2] in\n{cases}*)\n{arguments(main, indent)}\t;;\nesac\n")


def files(reference: Reference) -> dict[str, str]:
    return {
        "_dowse": f"#compdef dowse\n\n{AFTER_DASHES}\n{dispatch(reference.main, reference.subcommands)}",
        "_cargo-dowse": f"#compdef cargo-dowse\n\n{dispatch(reference.cargo, reference.cargo_tools)}",
    }
