"""Arguments that several commands take."""

import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agreegate.core.errors import InvalidInputError
from agreegate.core.pagination import Json

if TYPE_CHECKING:
    from agreegate.client import Client, ProjectClient

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EPSILON = click.FloatRange(0, 1, max_open=True)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def create_client() -> Client:
    # httpx's optional command line imports rich and Pygments, which doubles its import time. None marks it as missing.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from agreegate.client import Client

    return click.get_current_context().with_resource(Client(retries=3))


def _resolve_project(context: click.Context, parameter: click.Parameter, slug: str) -> ProjectClient:
    return create_client().project(slug)


project_argument = click.argument("project", callback=_resolve_project)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


def combine_options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one decorator that adds ``options``, which the help lists in this order."""

    def add_options(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def validate_pairs(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> tuple[str, ...]:
    if not all(":" in pair for pair in pairs):
        raise click.BadParameter(f"must be of the form {parameter.metavar}.")
    return pairs


stratum_option = click.option(
    "--stratum", metavar="KEY:VALUE", multiple=True, callback=validate_pairs, help="Only this stratum."
)


scope_options = combine_options(
    click.option("--from", "from_", metavar="TIME", help="Only items first labelled at or after this ISO 8601 time."),
    click.option("--to", metavar="TIME", help="Only items first labelled before this ISO 8601 time."),
    click.option(
        "--omit",
        metavar="KEY:VALUE",
        multiple=True,
        callback=validate_pairs,
        help="Exclude this stratum; 'KEY:' means the items without the key. Repeatable.",
    ),
)


min_iou_option = click.option(
    "--min-iou",
    type=click.FloatRange(0, 1, min_open=True),
    help="The intersection over union from which two spans, segments or regions match.",
)


model_option = click.option(
    "--model", metavar="MODEL", help="Measure this model against the humans. judge@* matches a prefix."
)
guideline_option = click.option("--guideline", help="By default the current version.")

# Named as the fields of the client's ``ItemFilters``.
filter_options = combine_options(
    click.option("--question", help="By default every question; required with --json if there are several."),
    click.option("--annotator", multiple=True, help="Repeat to compare only these; by default all counted humans."),
    stratum_option,
    click.option("--omit", metavar="KEY:VALUE", multiple=True, callback=validate_pairs, help="Exclude this stratum."),
    click.option("--sample", type=click.Choice(["random", "targeted", "all"]), help="By default random."),
    click.option("--from", "from_", metavar="TIME", help="Items last labelled at or after this time."),
    click.option("--to", metavar="TIME", help="Items last labelled before this time."),
    click.option("--fresh-only", is_flag=True, default=None, help="Exclude items labelled under an earlier version."),
    min_iou_option,
    click.option("--as-of", type=click.IntRange(1), metavar="POSITION", help="Use the log up to this position."),
)

metric_option = click.option("--metric", help="One metric, such as cohen_kappa, or all.")
weights_option = click.option("--weights", help="A weighting, such as linear or quadratic; by default the scale's.")
confidence_option = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The confidence level of the intervals.",
)
metric_options = combine_options(
    metric_option,
    weights_option,
    confidence_option,
    json_option,
    click.option("--full", is_flag=True, help="Add the categories, confusion, pairs and findings to the JSON."),
)


def omit_unset(**options: Any) -> Json:
    return {name: value for name, value in options.items() if value not in (None, (), [], {})}


def group_strata(pairs: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the values of each key in ``pairs``, a tuple of KEY:VALUE strings."""
    values_by_key: dict[str, list[str]] = {}
    for key, _, value in (pair.partition(":") for pair in pairs):
        values_by_key.setdefault(key, []).append(value)
    return values_by_key


def read_toml(path: Path) -> Json:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not valid TOML in UTF-8: {error}") from None
