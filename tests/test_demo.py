import subprocess
import sys

import pytest

from tests.samples import ROOT


@pytest.mark.real_model
def test_the_demo_shows_all_four_actions(tmp_path):
    demo = [sys.executable, ROOT / "examples/demo.py"]
    shown = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert all(f": {action}\n" in shown for action in ("ACCEPT", "REFUSE", "REOBSERVE", "ESCALATE"))
    assert "shown to the user: 44.75" in shown  # the first look misreads the total
