"""Write commands.md from the verbs' own options."""

import inspect
from dataclasses import fields
from pathlib import Path

from typer.models import ArgumentInfo

from evslomo.api.read_options import ReadOptions
from evslomo.cli import app

PAGE = Path(__file__).with_name("commands.md")
READING = {field.name for field in fields(ReadOptions)}


def declared(verb) -> dict:
    """Each parameter's default, with what Typer was told about it."""
    parameters = inspect.signature(verb).parameters.values()
    return {p.name: (p.default, p.annotation.__metadata__[0]) for p in parameters}


def listed(options: dict, explained: set) -> str:
    """An option that an earlier verb has `explained` in the same words is only named."""
    rows, earlier = [], []
    for name, (default, about) in options.items():
        flag = about.default if isinstance(about.default, str) else "--" + name.replace("_", "-")
        shown = default and default is not inspect.Parameter.empty
        row = f"- `{flag} {about.metavar or ''}".rstrip() + f"`: {about.help}"
        row += f" Default: {default}.\n" if shown else "\n"
        if row in explained:
            earlier.append(f"`{flag}`")
        else:
            rows.append(row)
        explained.add(row)
    return "".join(rows) + (f"- As above: {', '.join(earlier)}.\n" if earlier else "")


def reference() -> str:
    verbs = {command.callback.__name__: command.callback for command in app.registered_commands}
    reading = {name: x for name, x in declared(verbs["interpolate"]).items() if name in READING}
    parts = [
        "# Commands\n\n`make reference` writes this page from the verbs. `-o` is `--output`.\n",
        "## Reading a source\n\nFor every verb that takes a SOURCE.\n",
        listed(reading, explained := set()),
    ]
    for name in sorted(verbs, key=lambda name: name != "interpolate"):
        options = declared(verbs[name])
        arguments = [key for key, (_, about) in options.items() if isinstance(about, ArgumentInfo)]
        usage = " ".join(["evslomo", name, *(options.pop(key)[1].metavar for key in arguments)])
        shared = READING if options.keys() >= READING else set()
        own = {key: option for key, option in options.items() if key not in shared}
        parts.append(f"## {name}\n\n`{usage}`\n\n{inspect.getdoc(verbs[name])}\n")
        parts.append(listed(own, explained))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
