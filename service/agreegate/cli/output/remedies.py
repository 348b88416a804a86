"""The commands that clear a blocking check, quoted for a POSIX shell."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from agreegate.cli.output.terminal import escape_controls
from agreegate.core.pagination import Json
from agreegate.ingest.connectors.registry import CONNECTORS

type Remedy = tuple[str, str]  # a description, and the command

_MAX_ANNOTATOR_COMMANDS = 5
_OTHER_SAFEGUARDS = ("small_sample", "unsampled", "unresolved", "feed_gap", "annotator_identity", "incomplete_model")


def quote_argument(argument: str) -> str:
    r"""Quote one shell argument. Control characters need ``$'...'``, because the terminal never prints them raw.

    >>> print(quote_argument("source:a b"), quote_argument("it's\n"))
    'source:a b' $'it\x27s\x0a'
    """
    if escape_controls(argument) == argument:
        return shlex.quote(argument)
    escaped = (
        character
        if escape_controls(character) == character and character not in "'\\"
        else "".join(f"\\x{byte:02x}" for byte in character.encode())
        for character in argument
    )
    return f"$'{''.join(escaped)}'"


def format_command(*arguments: str) -> str:
    return " ".join(["agreegate", *map(quote_argument, arguments)])


def list_scope_options(scope: Json) -> list[tuple[str, str]]:
    """Return the option names and values that select ``scope``, a gate response's scope document."""
    options = [("guideline", scope["guideline"])]
    options += [("stratum", f"{key}:{value}") for key, values in scope["strata"].items() for value in values]
    options += [("from", scope.get("from")), ("to", scope.get("to"))]
    options += [("omit", pair) for pair in scope.get("omit", ())]
    return [(name, value) for name, value in options if value is not None]


def format_waive_command(slug: str, policy_name: str, waiver: Json) -> str:
    """Without a ``reason`` in ``waiver`` the command prompts for one, so no placeholder is ever recorded."""
    scope = waiver.get("scope")
    options = [("scope", value) for value in (scope if isinstance(scope, list) else [scope])]
    options += [("question", waiver.get("question")), ("reason", waiver.get("reason"))]
    flags = ["--for-models"] if waiver.get("for_models") else []
    return format_command("policy", "waive", slug, waiver["cause"], *flags, *_build_arguments(policy_name, options))


def _build_arguments(policy_name: str, options: list[tuple[str, str | None]]) -> list[str]:
    options = [("policy", None if policy_name == "default" else policy_name), *options]
    return [argument for name, value in options if value is not None for argument in (f"--{name}", value)]


def _estimate_model_plan_size(check: Json) -> int:
    """Return a plan size for a coverage ``check`` on a model.

    The share ``value`` of a random plan lies in the uncovered subsets. The factor 2 allows for sampling error, and for
    their required counts, which grow with the sample.
    """
    if check["cause"] == "small_sample":
        return int(check["items_needed"])
    uncovered_count: int = sum(subset["single_label_items"] for subset in check["details"]["subsets"])
    size: int = math.ceil(2 * check["items_needed"] / check["value"])
    return min(size, uncovered_count)


def _parse_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@dataclass(frozen=True)
class RemedyBuilder:
    """Builds commands that keep the project, policy and scope of ``gate_result``, a gate response."""

    slug: str
    gate_result: Json

    def list_remedies(self, check: Json) -> list[Remedy]:
        """Return alternatives for a blocking ``check``. A waiver comes last."""
        remedies = list(self._find_fixes(check))
        cause = check["cause"]
        if cause == "dependent_labels" and "model" not in check:
            waiver = {"cause": cause, "question": check["question"]}
        elif is_safeguard(check):
            waiver = {
                "cause": cause,
                "scope": check["scope"],
                "question": check["question"],
                "for_models": "model" in check,
            }
        else:
            return remedies
        return [*remedies, ("Waive it", format_waive_command(self.slug, self.gate_result["policy"]["name"], waiver))]

    def _find_fixes(self, check: Json) -> Iterator[Remedy]:
        details, scope = check["details"] or {}, self.gate_result["scope"]
        if version := details.get("newer_guideline"):
            yield "Check only the newer version", self._format_scoped(["gate"], guideline=version)
        match check["cause"]:
            case "weak_stratum":
                yield "Omit the stratum", self._format_scoped(["gate"], "--omit", check["scope"])
            case "weak_period":
                start, end = details["from"], details["to"]
                if scope["from"] is None or _parse_time(scope["from"]) < _parse_time(start):
                    yield "Keep only earlier items", self._format_scoped(["gate"], to=start)
                if scope["to"] is None or _parse_time(end) < _parse_time(scope["to"]):
                    yield "Keep only later items", self._format_scoped(["gate"], **{"from": end})
            case "below_threshold" if "model" in check:
                filters = [(name, check[name]) for name in ("model", "question", "guideline")]
                command = format_command("review", "list", self.slug, *_build_arguments("default", filters))
                yield "List the items where the model and the humans differ", command
            case "incomplete_model" if "model" in self.gate_result and not details["answered_items"]:
                for question in self._list_answered_questions():
                    yield "Check only a question that it answers", self._format_scoped(["gate"], "--question", question)
            case "small_sample" | "unsampled" if "model" in check:
                options = [option for option in list_scope_options(scope) if option[0] == "stratum"]
                options += [("size", str(_estimate_model_plan_size(check))), ("output", "tasks.csv")]
                command = format_command("plan", "create", self.slug, *_build_arguments("default", [*options]))
                yield "Draw a random sample for humans to label", command
            case "small_sample" | "unsampled":
                arguments = ("--uncovered", "--output", "tasks.csv")
                command = self._format_scoped(["plan", "create"], *arguments, guideline=check["guideline"])
                yield "Draw the items to label again", command
            case "weak_targeted" | "unresolved":
                flags = _build_arguments("default", [(name, check[name]) for name in ("question", "guideline")])
                flags += ["--sample", "targeted"] if check["cause"] == "weak_targeted" else []
                yield "List the disputes to decide", format_command("review", "list", self.slug, *flags)
            case "retired_category":
                renames = [argument for name in details["categories"] for argument in ("--rename", name, "NEW")]
                publish = ("project", "publish", self.slug, "VERSION", "--question", check["question"], *renames)
                yield "Publish a mapping, with VERSION and each NEW filled in", format_command(*publish)
                yield "Check only this version", self._format_scoped(["gate"], guideline=check["guideline"])
            case "feed_gap":
                yield from self._repair_feeds()
            case "weak_annotator":
                yield "Exclude the annotator", self._format_annotator_update(check["scope"], "--exclude")
            case "annotator_identity" if details["kind"] == "duplicate":
                target, *sources = sorted(check["scope"], key=len)  # a copy suffix makes an id longer
                for source in sources[:_MAX_ANNOTATOR_COMMANDS]:
                    separator = ["--"] if source.startswith("-") or target.startswith("-") else []
                    yield "Merge the ids", format_command("annotators", "merge", self.slug, *separator, source, target)
            case "annotator_identity":
                for annotator_id in check["scope"][:_MAX_ANNOTATOR_COMMANDS]:
                    yield "Declare a model", self._format_annotator_update(annotator_id, "--kind", "model")
                    yield "Declare a human", self._format_annotator_update(annotator_id, "--kind", "human")

    def _repair_feeds(self) -> Iterator[Remedy]:
        tools = {warning["tool"] for warning in self.gate_result["warnings"] if warning["kind"] == "feed_gap"}
        for connector in (connector for name, connector in CONNECTORS.items() if name in tools):
            if connector.client_variables:
                yield f"Sync with {connector.display_name}", format_command("sync", self.slug)
            else:
                yield f"Import an export from {connector.display_name}", format_command("import", self.slug, "FILE")

    def _list_answered_questions(self) -> list[str]:
        checks = (check for check in self.gate_result["checks"] if "model" in check and check["items"])
        return list(dict.fromkeys(check["question"] for check in checks if check["cause"] != "incomplete_model"))

    def _format_scoped(self, command: list[str], *arguments: str, **overrides: str) -> str:
        options = list_scope_options(self.gate_result["scope"] | overrides)
        options += [(name, self.gate_result[name]) for name in ("model", "question") if self.gate_result.get(name)]
        scope_arguments = _build_arguments(self.gate_result["policy"]["name"], [*options])
        return format_command(*command, self.slug, *scope_arguments, *arguments)

    def _format_annotator_update(self, annotator_id: str, *options: str) -> str:
        separator = ["--"] if annotator_id.startswith("-") else []
        return format_command("project", "update-annotator", self.slug, *options, *separator, annotator_id)


def is_safeguard(check: Json) -> bool:
    """Return whether ``check`` comes from a safeguard, and so can be waived. The gate's own list needs NumPy."""
    cause = check["cause"] or ""
    return cause.startswith("weak_") or cause in _OTHER_SAFEGUARDS
