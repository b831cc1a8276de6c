"""Reduces every command's `--help` to its flags, defaults, possible values and variables."""

import os
import re
import subprocess

from support import CHAP

# An item starts in the first seven columns; clap indents continuation lines further.
ITEM_START = re.compile(r"^(?= {2,6}\S)", re.MULTILINE)
OPTION = re.compile(r"((?:-\w, )?--[\w-]+|-\w)( [<\[]\S+)?")
ANNOTATION = re.compile(r"\[(default|possible values|env|alias|aliases): ([^\]]*)\]")


def parse_sections(help_text):
    """Maps each heading, such as `Options`, to the text of its items."""
    sections = re.findall(r"^(\w[\w ]*):\n((?:(?: .*)?\n)*)", help_text, re.MULTILINE)
    return {
        heading: [item.strip() for item in ITEM_START.split(body) if item.strip()]
        for heading, body in sections
    }


def format_annotations(item):
    annotations = dict(ANNOTATION.findall(" ".join(item.split())))
    # clap switches to a list when a value gains a doc comment.
    if "Possible values:" in item:
        values = re.findall(r"^ +- ([\w-]+)", item.partition("Possible values:")[2], re.MULTILINE)
        annotations["possible values"] = ", ".join(values)
    return "".join(f" [{name}: {value.rstrip('=')}]" for name, value in sorted(annotations.items()))


def collect_cli(*subcommands):
    # Help shows the values of variables that are set.
    env = {"PATH": os.environ["PATH"]}
    help_text = subprocess.check_output([CHAP, *subcommands, "--help"], env=env, encoding="utf-8")
    label, sections = " ".join(["chap", *subcommands]), parse_sections(help_text)
    yield label
    for item in sections.pop("Commands", []):
        if (name := item.split()[0]) != "help":
            yield from collect_cli(*subcommands, name)
    # Placeholders such as <FILE> are wording, so an argument is identified by its position.
    for position, item in enumerate(sections.pop("Arguments", []), 1):
        placeholder = re.sub(r"\w+", f"ARGUMENT_{position}", item.split()[0], count=1)
        yield f"{label} {placeholder}{format_annotations(item)}"
    for items in sections.values():
        for item in items:
            if match := OPTION.match(item):
                placeholder = " <VALUE>" if match[2] else ""
                yield f"{label} {match[1]}{placeholder}{format_annotations(item)}"
