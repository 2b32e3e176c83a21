"""Run the state machine on each store. docs/contributing.md describes the long mode."""

import logging
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import run_state_machine_as_test

from .machine import AgencyMachine

OPERATION_COUNTS = {"memory": 120, "sqlite": 150, "postgres": 60}
IS_LONG_MODE = "INVARIANT_OPERATIONS" in os.environ
if IS_LONG_MODE:
    _share = int(os.environ["INVARIANT_OPERATIONS"]) / len(OPERATION_COUNTS)
    OPERATION_COUNTS = dict.fromkeys(OPERATION_COUNTS, _share)
SEED = int(os.environ.get("INVARIANT_SEED", 0))

# Shrinking would execute hundreds of examples. A failure prints the steps of the first.
SETTINGS = settings(
    max_examples=1,
    stateful_step_count=30,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture(autouse=True)
def disable_source_constants(monkeypatch):
    """Hypothesis also draws the literals of imported modules, and has no setting to stop that.

    The same seed would give other operations after any edit, or beside other tests.
    """
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", {})


# A simulated crash also cancels the SDK's tasks that have yet to start their coroutines.
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited:RuntimeWarning")
@pytest.mark.timeout(0 if IS_LONG_MODE else 300)
@pytest.mark.parametrize("store_kind", OPERATION_COUNTS)
def test_invariants_hold(store_kind, new_store, caplog, capsys):
    caplog.set_level(logging.CRITICAL)
    counts, batch_index = Counter(), 0
    # A batch is one example. In a larger one, Hypothesis would mostly vary the first.
    while counts.total() < OPERATION_COUNTS[store_kind]:

        @seed(f"{SEED} {store_kind} {batch_index}")
        def create_machine():
            return AgencyMachine(lambda: new_store(store_kind), counts)

        run_state_machine_as_test(create_machine, settings=SETTINGS)
        batch_index += 1
    if IS_LONG_MODE:
        with capsys.disabled():
            print(f"\n{store_kind}, seed {SEED}: {counts.total()} operations")
            for name, count in sorted(counts.items()):
                print(f"{count:8} {name}")
