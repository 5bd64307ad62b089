"""Write commands.md from the command line's own help."""

from pathlib import Path

from typer.testing import CliRunner

from evslomo.cli import app

PAGE = Path(__file__).with_name("commands.md")


def reference() -> str:
    parts = ["# Commands\n\n`make reference` writes this page from each verb's `--help`.\n"]
    for verb in (command.callback.__name__ for command in app.registered_commands):
        shown = CliRunner().invoke(app, [verb, "--help"], prog_name="evslomo", terminal_width=100)
        parts.append(f"## {verb}\n\n```text\n{shown.output}```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
