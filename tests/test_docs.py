import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from agreegate.services.demo import seed_demo

from tests import reference
from tests.support import AGREEGATE, InProcess, Server

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [each for each in PAGES if find_code_blocks(each, "sh")], ids=lambda page: page.name)
def test_the_commands_on_a_page_work_in_order(page, tmp_path):
    with InProcess(url := f"sqlite:///{tmp_path}/demo.db") as api:
        seed_demo(api.service)
    (directory := tmp_path / "empty").mkdir()
    commands = [["bash", "-e", "-o", "pipefail", "-c", "".join(find_code_blocks(page, "sh"))]]
    commands += [[sys.executable, "-c", code] for code in find_code_blocks(page, "python")]
    with Server(tmp_path, url) as server:
        environment = server.environment | {"PATH": f"{AGREEGATE.parent}{os.pathsep}{os.environ['PATH']}"}
        for command in commands:
            result = subprocess.run(
                command, cwd=directory, env=environment, capture_output=True, text=True, timeout=600
            )
            assert result.returncode == 0, result.stdout[-2000:] + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), f"{path}#{anchor}"


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render_page(), "run: python -m tests.reference"


def test_every_setting_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("service/**/*.py"))
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)

    assert {name for name in re.findall(r"AGREEGATE_[A-Z_]+", source) if name not in manual} == set()
