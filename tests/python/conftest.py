import os
import sys
import tempfile

import pytest

from tilewright.cli import main

# The tests leave the user's cache of kernels alone.
CACHE = tempfile.TemporaryDirectory()
os.environ["TILEWRIGHT_CACHE_DIR"] = CACHE.name


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder, checks its exit code, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["tilewright", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    return run
