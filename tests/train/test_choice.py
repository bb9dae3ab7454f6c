"""How the search compares its trials, and which it chooses."""

from dataclasses import replace

import numpy as np
import pytest

from edgecls.preprocessing.spec import InputSpec
from edgecls_devices import Estimate
from edgecls_train.search.candidates import Candidate
from edgecls_train.search.plans import Plan, choose
from edgecls_train.search.trials import (
    Trial,
    consensus,
    frontier,
    most_accurate,
)

pytestmark = pytest.mark.slow


def trials(count, *ms_and_accuracy, rare_share=0.5, sure=False):
    """Two classes. Each candidate is wrong on the same hardest pictures, and then some more.

    It is less sure of the harder ones, unless it is `sure` of all.
    """
    targets = (np.arange(count) < rare_share * count).astype(int)
    ease = np.random.default_rng(0).permutation(count) / count
    made = []
    for ms, accuracy in ms_and_accuracy:
        margin = np.where(ease < 1 - accuracy, -1.0, 1.0) * (2 * targets - 1)
        margin *= 1 + 1e-3 * np.sin(np.arange(count)) if sure else 0.2 + np.minimum(ease * 4, 2)
        candidate = Candidate(f"{ms} ms", (), InputSpec(8, 8, 1), None, Estimate(ms, ms, ms))
        made.append(Trial(candidate, False, np.c_[-margin, margin], targets, np.arange(count)))
    return made


def chosen_ms(field, seeks_speed=True, two_stages=False, budget_ms=None):
    plan = choose(field, seeks_speed, two_stages, budget_ms)
    return [member.candidate.ms for member in plan.members]


FIELD = (1, 0.90), (2, 0.965), (4, 0.983), (8, 0.98), (40, 0.99)


def test_twice_the_time_must_buy_an_eighth_of_the_mistakes_and_half_a_point():
    assert chosen_ms(trials(2000, *FIELD, sure=True)) == [4]
    assert chosen_ms(trials(9000, (1, 0.70), (2, 0.73), sure=True)) == [1]
    assert chosen_ms(trials(9000, (1, 0.70), (2, 0.76), sure=True)) == [2]


def test_with_few_pictures_even_a_tie_goes_to_the_largest():
    assert chosen_ms(trials(60, (1, 1.0), (40, 1.0)), two_stages=True) == [40]
    assert chosen_ms(trials(600, (1, 1.0), (40, 1.0)), two_stages=True) == [1]


def test_among_few_pictures_a_hair_more_confidence_does_not_beat_the_largest():
    small, large = trials(90, (1, 1.0), (40, 1.0), sure=True)
    large = replace(large, logits=large.logits * np.linspace(0.7, 1.3, 90)[:, None])
    assert 0 < large.loss - small.loss < 0.005
    assert most_accurate([small, large]) is large


def test_a_rare_class_makes_the_evidence_thin():
    assert chosen_ms(trials(600, (1, 1.0), (40, 1.0), rare_share=0.02)) == [40]


def test_accuracy_decides_between_near_equal_times():
    assert chosen_ms(trials(4000, (4, 0.981), (4.2, 0.988), (40, 0.99), sure=True)) == [4.2]


def test_the_frontier_leaves_out_what_is_slower_and_no_better():
    field = trials(2000, *FIELD, sure=True)
    assert [trial.candidate.ms for trial in frontier(field)] == [1, 2, 4, 40]
    assert most_accurate(field).candidate.ms == 40


def test_a_quick_network_goes_first_if_it_knows_when_it_is_unsure():
    field = (2, 0.9), (20, 0.99)
    plan = choose(trials(2000, *field), seeks_speed=True, two_stages=True)
    assert (plan.quick.candidate.ms, plan.main.candidate.ms) == (2, 20)
    assert 0.1 <= plan.passed_on <= 0.3  # its mistakes, and those that score nearly as low
    assert (plan.ms, plan.worst_ms) == (pytest.approx(2 + 20 * plan.passed_on), 22)
    assert plan.accuracy(np.ones(2000, bool)) == pytest.approx(0.99, abs=0.002)
    assert chosen_ms(trials(2000, *field, sure=True), two_stages=True) == [20]


def test_a_pair_that_gains_little_is_not_taken():
    assert chosen_ms(trials(2000, (15, 0.9), (20, 0.99)), two_stages=True) == [20]


@pytest.mark.parametrize(("budget", "members"), [(22, [2, 20]), (21, [20]), (19, [2])])
def test_a_budget_bounds_the_worst_case(budget, members):
    assert chosen_ms(trials(2000, (2, 0.9), (20, 0.99)), False, True, budget) == members


def test_a_network_that_sees_only_the_middle_never_answers_alone():
    quick, main = trials(2000, (2, 0.99), (20, 0.99))
    quick = replace(quick, candidate=replace(quick.candidate, middle=True))
    assert chosen_ms([quick, main]) == [20]
    assert chosen_ms([quick, main], two_stages=True) == [2, 20]


@pytest.mark.parametrize(("accuracy", "wins"), [(0.72, False), (0.8, True)])
def test_folds_are_credited_with_what_twice_the_pictures_will_add(accuracy, wins):
    frozen, tuned, large = trials(4000, (4, 0.6), (4, accuracy), (6, 0.85), sure=True)
    tuned = replace(tuned, tuned=True, frozen=frozen)
    assert (choose([frozen, tuned, large], True, False).main is tuned) == wins
    assert Plan(tuned).accuracy(np.ones(4000, bool)) == pytest.approx(accuracy, abs=0.001)


def test_a_label_is_doubted_only_if_every_network_is_sure_of_another():
    weak, strong = trials(2000, (1, 0.9), (40, 0.99), sure=True)
    doubted = consensus([weak, strong])[np.arange(2000), 1 - weak.targets] > 0.5
    assert list(doubted) == list(strong.logits.argmax(axis=1) != strong.targets)
