"""Each option is declared once, and the command line and messages name it rightly."""

import ast
import json
import re
from pathlib import Path

import pytest

import voxlearn as vl
from voxlearn.cli.flags import flag
from voxlearn.cli.main import COMMANDS

EACH = {command.name: command for commands in COMMANDS.values() for command in commands}
RELEASED = json.loads(Path(__file__).with_name("released_flags.json").read_text())


@pytest.mark.parametrize("name", EACH)
def test_help_is_short_has_an_example_and_names_every_option(command, name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    outcome = command(name, "--help")
    assert re.search(rf"Examples?:\s+voxlearn\s+{name}", outcome.out)
    assert outcome.out.count("\n") <= 60
    for option in EACH[name].find_options():
        assert option.help, option.name
        assert option.is_argument or flag(option.name) in outcome.out


@pytest.mark.parametrize("name", RELEASED)
def test_released_flags_remain(command, name):
    shown = set(re.findall(r"-[-\w]+", command(name, "--help-all").out))
    assert set(RELEASED[name].split()) - shown == set()


def test_a_command_runs_where_pydantic_is_loaded(command):
    pytest.importorskip("pydantic")
    assert command("features", "--list").status == 0


def test_only_the_command_line_speaks_of_flags():
    flags = {flag(option.name) for each in EACH.values() for option in each.find_options()}
    only_commands_have = {"--workers", "--scheduler", "--report", "--export", "--save", "--json", "--list"}
    found = []
    for file in Path(vl.__file__).parent.rglob("*.py"):
        texts = [
            node.value for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.Constant)
        ]
        named = set(re.findall(r"--[a-z][-a-z]+", " ".join(map(str, texts)))) & flags - only_commands_have
        if named and file.parent.name != "cli":
            found.append((file.name, named))
    assert found == []
