"""The slices that CI takes of its slow suites."""

from thinning import thin

TESTS = [((kind, n), kind, every) for n in range(40) for kind, every in (("quick", 1), ("slow", 8))]


def test_a_slice_repeats_and_the_commits_between_them_run_every_test():
    slices = [thin(TESTS, f"commit {number}") for number in range(40)]
    assert slices[0] == thin(TESTS, "commit 0")
    assert {len(kept) for kept in slices} == {40 + 5}
    assert {test for kept in slices for test in kept} == {test for test, _, _ in TESTS}
