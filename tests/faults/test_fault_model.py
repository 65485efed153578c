"""The stateful test. `make soak` runs it for longer, through MARLVEC_SEQUENCES."""

import os

import pytest
from harness import CHEAPEST
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test
from sequences import Sequences

COUNT = int(os.environ.get("MARLVEC_SEQUENCES", 25 if CHEAPEST == "fork" else 2))


@pytest.mark.timeout(120 + 10 * COUNT)
def test_any_sequence_of_calls_and_faults_keeps_to_the_model():
    # No shrinking: a fault's timing differs from one run of a sequence to the next.
    limits = settings(max_examples=COUNT, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(Sequences, settings=limits)
