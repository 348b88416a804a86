"""The ``agreegate`` command. Each command's module is imported only when it is needed."""

import sys
from importlib import import_module

import click

from agreegate.cli.output.junit import report_errors
from agreegate.cli.output.terminal import show_problem
from agreegate.core.errors import Problem

ERROR_EXIT_CODE = 2

# Each command's name, and its module and function in this package.
COMMANDS = {
    "report": "report:report",
    "serve": "server:serve",
    "demo": "server:demo",
    "import": "imports:import_files",
    "imports": "reverts:list_imports",
    "revert": "reverts:revert_import",
    "export": "export:export",
    "agreement": "agreement:agreement",
    "trend": "breakdowns:list_trend",
    "strata": "breakdowns:list_strata",
    "categories": "breakdowns:list_categories",
    "confusion": "breakdowns:list_confusion",
    "pairs": "breakdowns:list_pairs",
    "teams": "breakdowns:list_teams",
    "findings": "breakdowns:list_findings",
    "scorecards": "breakdowns:list_scorecards",
    "compare": "breakdowns:compare_guidelines",
    "models": "models:models",
    "annotators": "annotators:annotators",
    "gold": "gold:gold",
    "gate": "gate:gate",
    "policy": "policy:policy",
    "release": "release:release",
    "download": "release:download",
    "verify": "release:verify",
    "review": "review:review",
    "activity": "activity:list_activity",
    "history": "activity:list_item_history",
    "plan": "plan:plan",
    "alerts": "alerts:alerts",
    "project": "project:project",
    "connect": "tools:connect",
    "sync": "tools:sync",
    "held": "held:held",
    "user": "user:user",
    "token": "token:token",
    "backup": "backup:backup",
    "restore": "backup:restore",
    "distribute": "distribute:distribute",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"agreegate.cli.{module}"), name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agreegate", prog_name="agreegate")
def agreegate() -> None:
    """Measure how well annotators agree, and block releases when the evidence is not good enough.

    Commands that use a service send their requests to AGREEGATE_URL and authenticate with AGREEGATE_TOKEN.
    """


def main() -> None:
    """Exit codes 1 and 3 are verdicts, so every error exits 2."""
    try:
        with report_errors(sys.argv[1:]):
            exit_code = agreegate(prog_name="agreegate", standalone_mode=False)
        sys.exit(exit_code)
    except click.ClickException as error:
        error.show()
    except click.Abort:
        click.echo("Stopped.", err=True)
    except Problem as problem:
        show_problem(problem)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
    sys.exit(ERROR_EXIT_CODE)
