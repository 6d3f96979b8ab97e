import pytest

from dcm.diffusion.protocol.computation import NodeResult
from dcm.diffusion.protocol.trial_verifier import TrialVerifier


@pytest.fixture
def signed_results(monkeypatch):
    """Record the signed results by round and node index, and require the compiled trial to match exactly."""
    results, verify_results = {}, TrialVerifier.verify_results

    def record_and_verify(verifier, messages):
        messages, experiment = list(messages), verifier._experiment
        for message in messages:
            node_index = experiment.graph.node_indices[message.sender]
            results[message.round, node_index] = NodeResult.parse_message(experiment, message)
        verify_results(verifier, messages)

    monkeypatch.setattr(TrialVerifier, "verify_results", record_and_verify)
    monkeypatch.setattr("dcm.diffusion.protocol.trial_verifier.RELATIVE_TOLERANCE", 0.0)
    return results
