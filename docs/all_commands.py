"""The `voxlearn` command with every option of every subcommand, for the page commands.md."""

from voxlearn.cli.main import COMMANDS, build_app

app = build_app([command.name for group in COMMANDS.values() for command in group], explain_all=True)
