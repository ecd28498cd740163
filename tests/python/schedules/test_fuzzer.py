"""A short run of the fuzzer."""

from collections import Counter

from fuzzer import batches, run_batch, shares
from fuzzer_scripts import random_script


def test_random_schedules_keep_the_answer_and_each_primitive_is_accepted():
    found = shares(sum(map(run_batch, batches(0, 300)), Counter()))
    assert len(found) == 43
    assert [key for key, (accepted, tried) in found.items() if accepted == 0 and tried >= 20] == []


def test_random_schedules_of_irregular_scripts_keep_the_answer():
    found = shares(sum((run_batch(seeds, random_script) for seeds in batches(0, 100)), Counter()))
    assert sum(accepted for accepted, _ in found.values()) >= 100


def test_a_vectorised_reduction_builds_after_its_result_takes_another_layout():
    assert ("blocks", "vectorize_reduction") in shares(run_batch(range(9830, 9831)))
