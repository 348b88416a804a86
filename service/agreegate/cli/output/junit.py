"""JUnit XML files, and the guarantee that no earlier report survives a command that fails."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from agreegate.cli.output.terminal import escape_controls

_NOT_XML = re.compile("[\ufffe\uffff]")
_REPORTING_COMMANDS = ("gate", "release")
_SIGNATURE_BYTES = 1024


def escape_text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", escape_controls(text))


def build_case(project: str, name: str) -> Element:
    return Element("testcase", classname=escape_text(f"agreegate.{project}"), name=escape_text(name))


def write_suite(path: Path, project: str, cases: list[Element], notes: list[str]) -> None:
    """Write ``cases``, numbering any repeated name: GitLab keeps only the first case of each name."""
    names: set[str] = set()
    for case in cases:
        name, occurrence = case.attrib["name"], 1
        while case.attrib["name"] in names:
            occurrence += 1
            case.set("name", f"{name} #{occurrence}")
        names.add(case.attrib["name"])
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=escape_text(f"agreegate gate {project}"), tests=str(len(cases)))
    suite.extend(cases)
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    SubElement(suite, "system-out").text = "\n".join(map(escape_text, notes))
    indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


@contextmanager
def report_errors(arguments: Sequence[str]) -> Iterator[None]:
    """Record any error in the ``--junit`` file. ``arguments`` is the raw command line, which may not parse.

    An earlier report is replaced before the command starts, so that it does not survive a signal either.
    """
    paths = [Path(value) for option, value in pairwise(arguments) if option == "--junit"]
    paths += [Path(argument.removeprefix("--junit=")) for argument in arguments if argument.startswith("--junit=")]
    command, project, *_ = (*arguments, "", "")
    if not {"-h", "--help"} & set(arguments):
        for path in filter(_is_report, paths):
            _write_error(path, project, "The command did not finish.")
    try:
        yield
    except BaseException as error:
        for path in paths:
            if command in _REPORTING_COMMANDS or _is_report(path):  # another command must not overwrite a data file
                _write_error(path, project, str(error) or type(error).__name__)
        raise


def _is_report(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return b"<testsuite" in file.read(_SIGNATURE_BYTES)
    return False


def _write_error(path: Path, project: str, message: str) -> None:
    case = build_case(project, "gate")
    SubElement(case, "error", message=escape_text(message))
    try:
        write_suite(path, project, [case], [])
    except OSError:
        if _is_report(path):  # read-only, but its directory may be writable
            path.unlink()
