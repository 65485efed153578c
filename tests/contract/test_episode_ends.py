"""What an episode's last step says: after a restart, and with `episode_statistics`."""

import sys

import numpy as np
import pytest
from array_games import Burn
from games import Game, Sides, at

import marlvec

RESTARTS = {"restart_on": ConnectionError, "max_restarts": 9}


def fail():
    raise ConnectionError


class FailsToReset(Game):
    def reset(self, seed=None, options=None):
        if self.t:
            fail()
        return super().reset(seed, options)

    def step(self, actions):
        observations, rewards, _, over, infos = super().step(actions)
        return observations, rewards, over, dict.fromkeys(over, False), infos

    def info(self, agent):
        return {"t": self.t}


def test_a_crash_in_the_automatic_reset_keeps_the_last_step(make):
    pool = marlvec.OpponentPool({"idle": lambda agent, seen: [0] * len(seen)})
    env = make(FailsToReset(length=1), 3, learners=["p0"], opponent=pool, **RESTARTS)
    env.reset(seed=0)
    observations, rewards, terminations, truncations, infos = env.step([2] * 3)
    assert rewards.tolist() == [3] * 3 and terminations.all() and not truncations.any()
    assert [info["terminal_observation"][:3].tolist() for info in infos] == [
        [s, 1, 2] for s in range(3)
    ]
    assert all(info["t"] == 1 and info["worker_restarted"] for info in infos)
    assert not observations[:, 1].any() and env.restarts == pool.results["idle"].wins == 3


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_an_agent_that_had_died_stays_terminated(make, mode):
    class Crashing(Burn):
        def draw(self, rng, options):
            return np.array([1, 9, 9, 9])

        def step(self, actions):
            return fail() if self.t == 2 else super().step(actions)

    env = make(
        Crashing, 2, base_class="gymnasium_v1", autoreset_mode=mode, black_death=True, **RESTARTS
    )
    env.reset(seed=0)
    terminations, truncations = [env.step([1] * 8) for _ in range(3)][-1][2:4]
    assert terminations.tolist() == (~truncations).tolist() == [True, False, False, False] * 2


def test_the_truncating_step_names_the_seat_of_the_lost_episode(make):
    options = {"learners": ["red_0"], "opponent": "random", "shuffle_seats": True}
    env = make(Sides(hook=at(1, fail)), 8, **options, **RESTARTS)
    before = [info["seat"] for info in env.reset(seed=0)[1]]
    assert [info["seat"] for info in env.step([0] * 8)[4]] == before
    assert [info["seat"] for info in env.reset_infos] != before


def test_a_games_own_worker_restarted_is_only_an_info(vec):
    class Talkative(Game):
        def info(self, agent):
            return {"worker_restarted": False, "marlvec.outcome": 1}

    assert marlvec.evaluate(Talkative, "random", 2).lengths.tolist() == [3, 3]
    env = vec(Talkative(length=1), 1, base_class="gymnasium_v1", autoreset_mode="SameStep")
    env.reset()
    assert not env.step([0, 0])[4]["worker_restarted"].any()


def test_options_are_copied_when_they_are_given(make):
    env, options = make(Game(), 2), {"level": [1]}
    env.async_reset(options=options)
    options["level"].append(2)
    env.recv(2)
    assert env.get_attr("options") == [{"level": [1]}] * 4


@pytest.mark.parametrize("base_class", ["gymnasium_v1", "pettingzoo"])
def test_the_cure_for_an_ended_episode_works(vec, base_class):
    env = vec([Game(length=1), Game(length=9)], 2, base_class=base_class, autoreset_mode="Disabled")
    actions = env.by_agent(np.zeros(4, int)) if base_class == "pettingzoo" else [0] * 4
    env.reset()
    terminations, truncations = env.step(actions)[2:4]
    with pytest.raises(marlvec.OrderError) as caught:
        env.step(actions)
    cure = str(caught.value).partition("Call ")[2].removesuffix(" first.")
    eval(
        f"env.{cure}",
        {"np": np, "env": env, "terminations": terminations, "truncations": truncations},
    )
    env.step(actions)
    assert list(env.get_attr("t")) == [1, 1, 2, 2]


def test_a_close_that_exits_lets_the_other_copies_close(layout, tmp_path):
    class Exiting(Game):
        def close(self):
            super().close()
            sys.exit(3)

    env = marlvec.concat_vec_envs(Exiting(closed_log=tmp_path / "log"), 6, **layout)
    try:
        env.close()
    except SystemExit as stop:
        assert "during close" in stop.__notes__[0]
    assert (tmp_path / "log").read_text().count("closed") == 6


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_statistics_count_each_rows_own_steps_and_rewards(make, mode):
    class Fixed(Burn):
        def draw(self, rng, options):
            return np.array([1, 2, 9, 9])

    env = make(
        Fixed(length=3), 2, base_class="pettingzoo", autoreset_mode=mode, episode_statistics=True
    )
    moves = env.by_agent(np.ones(8, int))
    env.reset()
    env.step(moves)  # an episode that is cut short does not count
    env.reset()
    steps = [env.step(moves)[4] for _ in range(7)]
    ends = [number for number, infos in enumerate(steps) if "episode" in infos["red_0"][0]]
    assert ends == [2, 5 + (mode == "NextStep")]
    for number in ends:
        totals = [own[1]["episode"] for own in steps[number].values()]
        assert [own["l"] for own in totals] == [1, 2, 3, 3]
        assert [own["r"] for own in totals] == pytest.approx([0.1, 0.2, 0.3, 0.3])
        assert all(0 <= own["t"] < 60 for own in totals)


def test_statistics_follow_each_copy_in_first_ready_stepping(make):
    env = make([Game(agents=1, length=n) for n in (2, 3)], 2, episode_statistics=True)
    env.async_reset()
    seen = set()
    while len(seen) < 2:
        *_, infos, copies = env.recv()
        totals = [(copy, info["episode"]) for copy, info in zip(copies, infos) if info]
        seen |= {(copy, own["l"], own["r"]) for copy, own in totals}
        env.send([2] * len(copies), copies)
    assert seen == {(0, 2, 6), (1, 3, 9)}
