"""Reads what dowse's commands and options are from their --help, and D's options from the docs."""
import re
import subprocess
import sys
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# As in "  -o, --output FILE   Where to write", "  -b SIZE  Set the size" and "      --cp[=FILE]".
OPTION_LINE = re.compile(r" {2,6}(?P<flags>-[-\w]+(?:, -[-\w]+)*)(?:\[=(?P<optional>\S+)]| (?P<value>\S+))?"
                         r"(?: +(?P<help>\S.*))?")
# As in "bpf, perf or ptrace [the best that is allowed]" and "The colours, such as hot, mem or io".
CHOICES = re.compile(r"(?:^|such as )((?:[a-z]+, )*[a-z]+ or [a-z]+)(?:$|[,:;]| \[)")
# As in "which takes -D NAME[=VALUE], -U NAME, -H and -X".
MENTIONED_FLAG = re.compile(r" (-[A-Z])(?: ([A-Z]{2}[^ ,]*))?")


class Kind(Enum):
    """What can be offered for a value."""
    TEXT = auto()
    FILE = auto()
    FOLDER = auto()
    PID = auto()
    COMMAND = auto()
    CHOICE = auto()


KINDS = {"FILE": Kind.FILE, "DIR": Kind.FOLDER, "FOLDER": Kind.FOLDER, "PID": Kind.PID, "COMMAND": Kind.COMMAND}


@dataclass
class Option:
    flags: list[str]
    value: str
    is_value_optional: bool
    help: str
    choices: list[str] = field(default_factory=list)

    @property
    def needs_value(self) -> bool:
        return bool(self.value) and not self.is_value_optional

    @property
    def kind(self) -> Kind:
        return Kind.CHOICE if self.choices else KINDS.get(self.value.split("[")[0], Kind.TEXT)

    @property
    def summary(self) -> str:
        return re.split(r"\. | \[", self.help)[0]


@dataclass
class Section:
    """A paragraph of the help. It holds options, or else lines of text."""
    title: str
    options: list[Option] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass
class Command:
    name: str  # "dowse", "dowse flame" or "cargo dowse".
    summary: str
    usage: list[str]
    sections: list[Section]
    further_options: list[Option] = field(default_factory=list)  # It takes these, but its help has no line for them.

    @property
    def page(self) -> str:
        return self.name.replace(" ", "-")

    @property
    def word(self) -> str:
        return self.name.split()[-1]

    @property
    def options(self) -> list[Option]:
        """Each once, though the help may show a flag again for a special value."""
        listed = {option.flags[0]: option for section in self.sections for option in section.options}
        return [*listed.values(), *self.further_options]

    @property
    def runs_operands(self) -> bool:
        """Whether the first operand starts a command to run, even without a -- before it."""
        return any("[--] COMMAND" in form for form in self.usage)

    @property
    def runs_after_dashes(self) -> bool:
        return self.runs_operands or any("-- COMMAND" in form for form in self.usage)

    def inherit(self, options: list[Option]) -> None:
        taken = {flag for option in self.options for flag in option.flags}
        for option in options:
            if flags := [flag for flag in option.flags if flag not in taken]:
                self.further_options.append(
                    Option(flags, option.value, option.is_value_optional, option.help, option.choices))


@dataclass
class DOption:
    names: list[str]
    default: str
    meaning: str  # In Markdown.
    can_change: bool


@dataclass
class Reference:
    main: Command
    subcommands: list[Command]
    cargo: Command
    cargo_tools: list[Command]  # These have no manual pages.
    d_options: list[DOption]

    @property
    def commands(self) -> list[Command]:
        return [self.main, *self.subcommands, self.cargo]


def parse_section(paragraph: str) -> Section:
    lines = paragraph.splitlines()
    section = Section(lines.pop(0)[:-1] if lines[0].endswith(":") else "")
    for line in lines:
        if match := OPTION_LINE.fullmatch(line):
            value = match["optional"] or match["value"] or ""
            section.options.append(
                Option(match["flags"].split(", "), value, bool(match["optional"]), match["help"] or ""))
        elif section.options:
            section.options[-1].help = f"{section.options[-1].help} {line.strip()}".strip()
        else:
            section.lines.append(line)
    return section


def read_command(name: str, summary: str, words: list[str]) -> Command:
    text = subprocess.run([*words, "--help"], stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    usage, *paragraphs = text.strip().split("\n\n")
    forms = [line.removeprefix("Usage:").strip() for line in usage.splitlines()]
    return Command(name, summary, forms, [parse_section(paragraph) for paragraph in paragraphs])


def read_d_options() -> list[DOption]:
    text = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    chapter = text.split("\n## Options\n")[1].split("\n## ")[0]
    return [DOption(re.findall(r"`(\w+)`", names), default.strip(), meaning, "✓" in names)
            for names, default, meaning in re.findall(r"^\| (`.*?) \|(.*?)\| (.*) \|$", chapter, re.MULTILINE)]


def find_choices(option: Option, d_options: list[DOption]) -> list[str]:
    if "-x" in option.flags:
        return sorted(name for row in d_options for name in row.names)
    match = CHOICES.search(option.help) if option.value else None
    return re.split(", | or ", match[1]) if match else []


def read_reference(emulator: list[str], dowse: Path) -> Reference:
    main = read_command("dowse", "DTrace for Linux, with whole user stacks and flame graphs", [*emulator, str(dowse)])
    main.inherit([Option([flag], value, False, f"See {option.flags[0]}")
                  for option in main.options for flag, value in MENTIONED_FLAG.findall(option.help)])
    subcommands = []
    for line in next(section for section in main.sections if section.title == "Subcommands").lines:
        word, summary = line.split(maxsplit=1)
        try:
            subcommands.append(read_command(f"dowse {word}", summary, [*emulator, str(dowse), word]))
        except subprocess.CalledProcessError:
            print(f"This build has no `dowse {word}`, so it gets no manual page", file=sys.stderr)
    cargo_words = [*emulator, str(dowse.with_name("cargo-dowse")), "dowse"]
    cargo = read_command("cargo dowse", "Build a Rust program, profile it and draw a flame graph", cargo_words)
    tools = {line.split()[0] for section in cargo.sections if section.title.startswith("Tools")
             for line in section.lines}
    cargo_tools = [read_command(f"cargo {command.name}", command.summary, [*cargo_words, command.word])
                   for command in subcommands if command.word in tools]
    cargo.inherit([option for command in subcommands if command.word == "flame" for option in command.options])

    reference = Reference(main, subcommands, cargo, cargo_tools, read_d_options())
    for command in reference.commands + cargo_tools:
        command.inherit([Option(["--help"], "", False, "Show the help")])
        for option in command.options:
            option.choices = find_choices(option, reference.d_options)
    return reference
