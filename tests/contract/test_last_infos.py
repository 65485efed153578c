"""An agent that has left gets its last info again when the episode ends."""

import numpy as np
import pytest
from games import Comings, Game, Nim
from gymnasium import spaces

import marlvec
from marlvec._runtime.engine.engine import Engine

SHARED = np.zeros(1)  # by every agent and copy of one process


class Dying(Comings):
    """p0 dies at step 2 of 5."""

    def __init__(self):
        super().__init__(joins=False)

    def info(self, agent):
        SHARED[0] = self.t
        mask = np.int8([0, 0, 0] if agent == "p0" and self.t == 2 else [1, 1, 0])
        return {"is_success": agent == "p0", "t": SHARED, "action_mask": mask}


class Relay(Nim):
    """Three players take turns. `a` is terminated by move 2, and the others by move 7."""

    possible_agents = ["a", "b", "c"]

    def __init__(self):
        super().__init__(stones=0)

    def observation_space(self, agent):
        return spaces.Discrete(9)

    def observe(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.moves = list(self.possible_agents), "a", 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.moves += 1
        SHARED[0] = self.moves
        self.infos = {agent: {"t": SHARED} for agent in self.agents}
        self.rewards = dict.fromkeys(self.agents, (-1) ** self.moves)
        self.terminations = {a: self.moves == (2 if a == "a" else 7) for a in self.agents}
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        self._deads_step_first()


def times(infos):
    return [info["t"][0] if "t" in info else None for info in infos]


def play(env, steps):
    env.reset(seed=0)
    return [env.step(np.zeros(env.num_envs, int)) for _ in range(steps)]


def test_the_last_info_comes_back_at_the_end_and_no_sooner(make):
    steps = play(make(Dying(), 2, black_death=True), 10)
    assert [times(step[4])[3] for step in steps] == [1, 2, None, None, 2] * 2
    assert times(steps[4][4]) == [2, 5, 5] * 2


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_it_has_no_stale_mask(vec, mode):
    env = vec(Dying(), 1, base_class="gymnasium_v1", black_death=True, autoreset_mode=mode)
    infos = play(env, 5)[-1][4]
    last = infos.get("final_info", infos)
    assert last["t"][:, 0].tolist() == [2, 5, 5] and last["action_mask"][0].all()


def test_it_comes_back_by_agent(vec):
    env = vec(Dying(), 2, base_class="pettingzoo")
    env.reset()
    for _ in range(5):
        infos = env.step({agent: [0, 0] for agent in env.possible_agents})[4]
    assert times(infos["p0"]) == [2, 2]


def test_sb3s_monitor_counts_the_dead(vec):
    from stable_baselines3.common.vec_env import VecMonitor

    env = vec(Dying(), 2, base_class="stable_baselines3", black_death=True)
    env = VecMonitor(env, info_keywords=("is_success",))
    env.reset()
    for _ in range(5):
        infos = env.step(np.zeros(6, int))[3]
    assert [info["episode"]["is_success"] for info in infos] == [True, False, False] * 2


class Scripted(Game):
    """After each step, p0 is among the agents or not, and has an info or not, as `script` says."""

    def __init__(self, script):
        super().__init__(length=len(script))
        self.script = script

    def step(self, actions):
        observations, rewards, terminations, truncations, _ = super().step(actions)
        listed, info = self.script[self.t - 1]
        if self.agents:
            self.agents = ["p0", "p1"] if listed else ["p1"]
        infos = {"p1": {}} if info is None else {"p0": info, "p1": {}}
        return observations, rewards, terminations, truncations, infos


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([(1, {"n": 1}), (1, {"n": 2}), (0, None), (0, None)], 2),  # it leaves without an info
        ([(0, {"n": 1}), (0, {"n": 2}), (0, None), (0, None)], 2),  # it gets one after leaving
        ([(0, {"n": 1}), (0, {}), (0, {})], 1),
        ([(0, {"n": 1}), (0, {"n": 2})], 2),
        ([(0, {"n": 1}), (1, {}), (1, {})], None),  # it comes back
        ([(1, {"n": 1}), (1, None)], None),  # it never left
    ],
)
def test_which_info_is_the_last(vec, script, expected):
    assert (
        play(vec(Scripted(script), 1, black_death=True), len(script))[-1][4][0].get("n") == expected
    )


def test_a_turn_based_game_gives_it_too(make):
    env = make(Relay(), 2, learners=["a", "b"], opponent="random", black_death=True)
    steps = play(env, 8)
    assert [times(step[4])[2:] for step in steps] == [[1, 1], [2, 3], [None, 5], [2, 7]] * 2


class Waiting(Relay):
    """`a` dies by b's move, and its info is cleared by c's, before its turn comes."""

    def _deads_step_first(self):
        if self.moves == 3:
            self.infos["a"], self.terminations["a"] = {}, True
            self._skip_agent_selection = "b"


class Lingering(Game):
    """p0 dies at step 2 of 4, and stays among the agents, with empty infos."""

    def step(self, actions):
        observations, rewards, terminations, truncations, _ = super().step(actions)
        terminations["p0"] = self.t >= 2
        infos = {"p0": {"t": [self.t]} if self.t <= 2 else {}, "p1": {"t": [self.t]}}
        return observations, rewards, terminations, truncations, infos


@pytest.mark.parametrize(
    ("game", "options", "steps", "expected"),
    [
        (Relay(), {"learners": ["a"], "opponent": "random"}, 1, [2]),
        (Waiting(), {"learners": ["a"], "opponent": "random"}, 1, [2]),
        (Lingering(length=4), {}, 4, [2, 4]),
    ],
)
def test_the_monitor_gets_the_info_of_the_death(vec, game, options, steps, expected):
    from stable_baselines3.common.vec_env import VecMonitor

    env = vec(game, 1, base_class="stable_baselines3", black_death=True, **options)
    env = VecMonitor(env, info_keywords=("t",))
    env.reset()
    for _ in range(steps):
        infos = env.step(np.zeros(env.num_envs, int))[3]
    assert times(info["episode"] for info in infos) == expected


@pytest.mark.parametrize(
    ("game", "learner", "steps", "last", "returns", "sizes"),
    [
        (Dying, "p1", 5, {"p0": 2, "p1": 5, "p2": 5}, [2, 5, 5], [2, 5, 5]),
        (Relay, "b", 3, {"a": 2, "b": 7, "c": 7}, [0, -1, -1], [2, 7, 7]),
    ],
)
def test_the_outcome_covers_the_opponents(
    make, monkeypatch, game, learner, steps, last, returns, sizes
):
    outcomes, recv = [], Engine.recv

    def listen(*args):
        ready, report = recv(*args)
        outcomes.extend(end.outcome for end in report.ends.values())
        return ready, report

    monkeypatch.setattr(Engine, "recv", listen)
    options = {"learners": [learner], "opponent": "random", "black_death": True}
    play(make(game(), 2, winner=lambda returns, infos: None, **options), steps)
    assert len(outcomes) == 2
    for outcome in outcomes:
        assert dict(zip(outcome.infos, times(outcome.infos.values()))) == last
        assert [*outcome.returns.values()] == returns and [*outcome.sizes.values()] == sizes
        assert outcome.learners == (learner,)


def test_a_second_deal_gets_the_options_as_they_were_given(vec):
    class Folding(Nim):
        """The first deal has one stone, which the opponent takes."""

        def reset(self, seed=None, options=None):
            self.got = [*getattr(self, "got", []), options["cards"].pop()]
            self.start = 1 if len(self.got) == 1 else 9
            super().reset()

    env = vec(Folding(1), 1, learners=["second"], opponent="random")
    env.reset(options={"cards": [1, 2]})
    assert env.get_attr("got") == [[2, 2]]


def test_two_thousand_teams_keep_the_games_order():
    teams = {f"team {i}": [f"p{i}"] for i in range(2000)}
    game = Game(agents=2000)
    with marlvec.concat_vec_envs(
        game, 1, teams=teams, learners=["team 1999", "p7", "team 7"], opponent="random"
    ) as env:
        assert env.row_agents == ["p7", "p1999"] and env.row_teams == ["team 7", "team 1999"]
