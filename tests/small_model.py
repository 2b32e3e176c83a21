"""Run this to download the model for test_local_model.py. The tests themselves download nothing."""

from agency_swarm.cli import local_model

REPO = "HuggingFaceTB/SmolLM2-360M-Instruct"

if __name__ == "__main__":
    local_model.fetch(REPO)
