"""The docs' commands run, and nothing that a user can set or meet is missing from them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from everlearn import limits
from everlearn.api.metrics import COUNTERS, GAUGES
from everlearn.service import errors
from everlearn.service.model.spec import Spec
from servers import ROOT, clean_environment, eventually, free_port

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / page).read_text()


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.S)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a script beside the server that the README's first command starts."""
    folder, port = tmp_path_factory.mktemp("reader"), free_port()
    shutil.copytree(ROOT / "examples", folder / "examples")
    url, path = f"http://localhost:{port}", f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = clean_environment() | {"PATH": path, "no_proxy": "*", "EVERLEARN_URL": url}
    env |= {"EVERLEARN_PORT": str(port), "EVERLEARN_DATA": str(folder / "data")}
    make = subprocess.Popen(
        blocks("README.md")[0].split(), cwd=ROOT, env=env, start_new_session=True
    )

    def is_up():
        assert make.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success

    def run(script):
        strict = 'set -eo pipefail; curl() { command curl -sS --fail-with-body "$@"; echo; }\n'
        script = strict + script.replace("localhost:8000", f"localhost:{port}")
        done = subprocess.run(
            ["bash", "-c", script], cwd=folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-500:] + done.stderr
        return done.stdout

    try:
        eventually(is_up, seconds=300)
        yield run
    finally:
        os.killpg(make.pid, signal.SIGKILL)


def test_the_readme_goes_from_nothing_to_predictions_and_a_correction(shell):
    _, first_prediction, from_a_file = blocks("README.md")
    answer = json.loads(shell(first_prediction).splitlines()[-1])
    assert answer["predictions"][0]["y"] == "billing"
    assert "prediction" in shell(from_a_file)
    assert "['delivery', 'technical']" in shell(
        f"python - <<'END'\n{blocks('README.md', 'python')[0]}END"
    )


@pytest.mark.parametrize(
    "page",
    [f"docs/{n}.md" for n in ("api", "operating", "correcting", "answers", "steering", "watching")],
)
def test_the_commands_of_a_page_run_in_order(shell, page):
    assert '"predictions"' in shell("\n".join(blocks(page)))


def test_every_route_spec_key_status_key_and_error_is_documented(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    names = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    status = server.model().status()
    for values in (Spec(task="regression").model_dump(), status | {"spec": None}):
        for key, value in values.items():
            names += [f"{key}.{part}" for part in value] if isinstance(value, dict) else [key]
    names += [problem.kind for problem in errors.Problem.__subclasses__()]
    assert [name for name in names if f"`{name}`" not in text("docs/api.md")] == []
    assert [name for name in GAUGES | COUNTERS if f"`{name}" not in text("docs/watching.md")] == []


def test_every_variable_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    docs = "".join(page.read_text() for page in PAGES)
    assert {name for name in re.findall(r"EVERLEARN_[A-Z_]+", source) if name not in docs} == set()


def test_every_limit_is_documented_at_its_value():
    units = {"KiB": limits.KIB, "MiB": limits.MIB, "hours": 3600, "": 1}
    rows = re.findall(
        r"\| ([\d,]+) ?(KiB|MiB|hours|)[^|]*\| `([A-Z_]+)` \|", text("docs/reliability.md")
    )
    stated = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    real = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert stated == {name: real[name] for name in real.keys() - {"KIB", "MIB", "DAY"}}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
