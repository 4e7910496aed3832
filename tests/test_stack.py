"""Lanes, and the kernels that serve a stack, against a loop over its records."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from scantid import _linalg as linalg
from scantid._kernels import scores
from scantid._kernels.tiles import shortest_runs
from scantid._stack import anywhere, common, finished, live, only, stacked, strays, where

SEEDS = st.integers(0, 2**32)


def test_lanes_leave_a_block_or_the_stack():
    k = np.arange(6)
    with stacked(6) as stack:
        with only(k > 1):
            assert not strays(k % 2 == 1) and not finished(k == 2)
            assert live().tolist() == [0, 0, 0, 0, 1, 0] and not anywhere(k < 4)
        assert live().tolist() == [1, 1, 1, 0, 1, 0]
        assert common(np.array([5, 7, 7, 5, 7, 5])) == 7 and stack.kept.tolist() == [
            0,
            1,
            1,
            0,
            1,
            0,
        ]
        assert_array_equal(
            where(k < 2, (np.ones((6, 2)), 3.0), (np.zeros((6, 2)), 4.0))[1], [3, 3, 4, 4, 4, 4]
        )
        strays()
        pytest.fail("a stack with no record goes on")
    assert strays(True) and not stack.kept.any()


@given(seed=SEEDS, n=st.integers(1, 30), count=st.integers(1, 6))
def test_the_algebra_of_a_stack_is_that_of_each_live_record(seed, n, count):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((count, 2 * n + 3, n))
    matrices, vectors, mask = (
        rows.mT @ rows,
        rng.standard_normal((count, n)),
        rng.random(count) < 0.7,
    )
    directions = rng.standard_normal((count, n, 4)) * (rng.random((count, n, 4)) < 0.3)
    with stacked(count), only(mask):
        model = linalg.Cholesky(matrices)
        found = [
            model.root,
            model.solve(vectors),
            model.solve(rows.mT),
            model.whiten(rows),
            model.inverse(),
        ]
        found += [linalg.congruent(matrices, directions), linalg.along(rows, directions)]
        found += [linalg.definite(-matrices).matrix, linalg.times(matrices, vectors)]
        found += [linalg.relative_size(vectors, rows[:, 0], rows[:, 1])]
        assert_array_equal(model.definite, mask)
    for k in np.flatnonzero(mask):
        root, inverse = np.linalg.cholesky(matrices[k]).T, np.linalg.inv(matrices[k])
        expected = [
            root,
            inverse @ vectors[k],
            inverse @ rows[k].T,
            rows[k] @ np.linalg.inv(root),
            inverse,
        ]
        expected += [directions[k].T @ matrices[k] @ directions[k], rows[k] @ directions[k]]
        expected += [matrices[k], matrices[k] @ vectors[k]]
        expected += [
            abs(vectors[k] * rows[k, 1]).max() / max(1, abs(rows[k, 0] * rows[k, 1]).max())
        ]
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours[k], theirs, atol=1e-9)


@given(seed=SEEDS)
def test_the_tests_of_a_stack_use_each_record_s_own_batches(seed):
    rng, groups = np.random.default_rng(seed), [slice(0, 2), slice(2, 5)]
    table, information = rng.standard_normal((4, 30, 5)), rng.uniform(5, 50, (4, 30))
    counts, coloured = rng.integers(8, 31, 4), rng.random(4) < 0.5
    roots = np.triu(rng.uniform(0.5, 1, (4, 5, 5)))

    def outcomes(k, rows):
        own, weights = table[k][..., rows, :], information[k][..., rows]
        return [
            *scores.group_tests(roots[k], own, counts[k], groups, counts[k] - 1),
            scores.cosine_tests(own, weights, counts[k], groups, coloured[k], 1 + counts[k] % 2),
            *scores.lone_test(own[..., 0], weights, counts[k], coloured[k])[:2],
        ]

    with stacked(4):
        found = outcomes(slice(None), slice(None))
    for k in range(4):
        for ours, theirs in zip(found, outcomes(k, slice(counts[k])), strict=True):
            assert_allclose(ours[k], theirs)


def test_an_array_for_other_lanes_is_refused():
    with stacked(3), pytest.raises(ValueError, match="lanes"):
        linalg.congruent(np.ones((3, 2, 2)), np.ones((4, 2, 2)))


@given(
    runs=st.lists(st.tuples(st.sampled_from([0, 1, 2, np.nan]), st.integers(2, 40)), max_size=12)
)
def test_shortest_runs_lie_between_two_changes(isa, runs):
    readings = np.array([value for value, length in runs for _ in range(length)], float)
    groups = [
        (value, len([*run])) for value, run in itertools.groupby(np.nan_to_num(readings, nan=-1))
    ]
    triples = zip(groups, groups[1:], groups[2:], strict=False)
    lengths = [own[1] for before, own, after in triples if -1 not in (before[0], own[0], after[0])]
    shortest = min(lengths, default=len(readings) + 1)
    assert shortest_runs(readings) == (shortest, lengths.count(shortest))
