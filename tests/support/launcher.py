"""Running the real command line, as a user would."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

COMMAND = [sys.executable, "-P", "-m", "graphmill"]


@dataclass
class Launcher:
    folder: Path
    env: dict = field(default_factory=dict)

    def __call__(self, *arguments, timeout=600):
        """Run to the end, and give the CompletedProcess."""
        with self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def start(self, *arguments, **options):
        """Start it, and give the Popen."""
        command = [*COMMAND, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=os.environ | self.env, text=True, **options
        )

    def json(self, *arguments):
        """The summary of a command that must succeed."""
        done = self(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, *arguments):
        """The message of a command that must exit 2."""
        done = self(*arguments)
        assert done.returncode == 2, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr


def wait_for(condition, seconds=300, every=0.05):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every)
    return value
