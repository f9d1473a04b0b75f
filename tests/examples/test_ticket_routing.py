"""The guide's example runs, and does what the guide says."""

import subprocess
import sys

from servers import ROOT


def test_the_example_routes_escalates_and_learns_a_new_team(server):
    printed = subprocess.check_output(
        [sys.executable, ROOT / "examples/route_tickets.py"],
        env=server.env | {"EVERLEARN_URL": server.url},
        text=True,
    )
    teams = [line.partition(" -> ")[2] for line in printed.splitlines() if " -> " in line]
    assert teams[:9] == ["delivery", "billing", *["a person"] * 5, "privacy", "access"]
    assert teams[9:] == ["delivery", "billing"]
