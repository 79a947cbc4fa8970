"""The built wheel, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("app", "configs", "engines", "flows", "storage", "tasks")


def test_the_wheel_runs_the_demo_beside_a_users_own_modules(tmp_path, served):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        "graphmill/" + path.relative_to(source).as_posix().removeprefix("app/")
        for path in source.rglob("*")
        if path.is_file()
    }
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(site)

    (work / "flows").mkdir(parents=True)
    for own in ("tasks.py", "flows/__init__.py", "configs.py"):
        (work / own).write_text("raise SystemExit('the user’s module was imported')", "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "graphmill", "demo", "--json", "--workers", "1"],
        cwd=work,
        env=os.environ | served.env | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary["stages"]["train"]["metrics"]["test_accuracy"] > 0.8
    assert Path(summary["report"]).is_relative_to(work)
