"""Completions for bash: a table of each command's options, followed by the code in complete.bash that reads it."""
from pathlib import Path

from commands import Command, Kind, Reference


def table_entry(command: Command) -> str:
    flags = " ".join(flag for option in command.options for flag in option.flags)
    kinds = " ".join(f"[{flag}]='{' '.join(option.choices) if option.kind is Kind.CHOICE else option.kind.name}'"
                     for option in command.options if option.value for flag in option.flags)
    optional = " ".join(flag for option in command.options if option.is_value_optional for flag in option.flags)
    runs = "operands" if command.runs_operands else "after-dashes" if command.runs_after_dashes else ""
    return (f"\t{command.page})\n\t\tflags='{flags}'\n\t\tkinds=({kinds})\n"
            f"\t\toptional='{optional}' runs='{runs}'\n\t\t;;\n")


def files(reference: Reference) -> dict[str, str]:
    subcommands = " ".join(command.word for command in reference.subcommands)
    tools = " ".join(command.word for command in reference.cargo_tools)
    text = (f"_dowse_subcommands='{subcommands}'\n_dowse_tools='{tools}'\n\n_dowse_look_up() {{\n\tcase $1 in\n"
            + "".join(map(table_entry, reference.commands + reference.cargo_tools)) + "\tesac\n}\n\n"
            + Path(__file__).with_name("complete.bash").read_text(encoding="utf-8"))
    return {"dowse": text, "cargo-dowse": text}
