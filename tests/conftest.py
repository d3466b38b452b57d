import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1, 3), self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that bad input prints."""
        assert self.status == 2, self.out
        assert len(self.err.strip().splitlines()) == 1, self.err
        return self.err


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the cfinv command in this process: cli("verify", path, "--json").json"""
    from cfinv_cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cfinv", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_data():
    """A folder of public corpora beside the checkout. Tests that use it skip when it is absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public corpora are not beside this checkout")
    return folder


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
