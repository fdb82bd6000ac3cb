import pytest

from benchmarks.ledger import count_bytes


@pytest.mark.slow
def test_the_ledger_is_within_5_percent_of_the_kernels_counters_for_a_400_kb_model():
    counted, sent = count_bytes(parameters=100_000, rounds=30)
    assert 30 * 4 * 400_000 < counted <= sent <= 1.05 * counted
