"""The `potluck` command finds its subcommands without importing them."""

import pytest

PROFILE = {"PYTHONPROFILEIMPORTTIME": "1"}


def completing(line):
    position = str(line.count(" "))
    return {"_POTLUCK_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": position}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("potluck se", {"setup", "service", "server"}),
        ("potluck --sa", {"--sandbox"}),
        ("potluck image p", {"pack", "prune", "pull", "push"}),
        ("potluck run --sandbox b", {"bubblewrap"}),
    ],
)
def test_the_shell_completes_commands_options_and_choices(potluck, line, words):
    assert set(potluck(env=completing(line)).stdout.split()) == words


def test_listing_the_commands_imports_none_of_them(potluck):
    for run in potluck("--help", env=PROFILE), potluck(env=completing("potluck ") | PROFILE):
        assert {"demo", "server", "workunit"} <= set(run.stdout.split())
        assert "typer" in run.stderr and "potluck_" not in run.stderr


def test_a_mistyped_command_gets_a_suggestion(potluck):
    assert "Did you mean 'status'?" in potluck("stauts", expect=2).stderr
