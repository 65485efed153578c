"""An array game gives what the same game gives as a PettingZoo game."""

import pickle

import numpy as np
import psutil
import pytest
from array_games import ArrayBurn, Burn
from gymnasium import spaces
from numpy.testing import assert_equal
from pettingzoo import ParallelEnv

import marlvec

COPIES = 7


def greedy(agent, observations, masks):
    return masks.sum(axis=1)


def first(agent, observations, masks):
    return 1 + masks.argmax(axis=1)


def legal(env, rng):
    """For rows that are out of play, a move outside the space."""
    masks = env.action_masks()
    moves = np.where(env.alive, 1 + (rng.random(masks.shape) * masks).argmax(axis=1), 77)
    return env.by_agent(moves) if isinstance(env, marlvec.PettingZooVecEnv) else moves


def without_times(value):
    if isinstance(value, dict):
        return {k: without_times(v) for k, v in value.items() if k != "t"}
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return list(map(without_times, value))
    return value


def assert_same_play(ours, theirs, steps=25):
    rng = np.random.default_rng(0)
    assert_equal(ours.reset(seed=3), theirs.reset(seed=3))
    for _ in range(steps):
        for name in ("action_masks", "state"):
            assert_equal(getattr(ours, name)(), getattr(theirs, name)())
        assert_equal([ours.alive, ours.reset_infos], [theirs.alive, theirs.reset_infos])
        moves = legal(ours, rng)
        assert_equal(without_times(ours.step(moves)), without_times(theirs.step(moves)))


@pytest.mark.parametrize(
    "options",
    [
        {"episode_statistics": True},
        {"base_class": "gymnasium_v1"},
        {"base_class": "gymnasium_v1", "autoreset_mode": "SameStep"},
        {"base_class": "pettingzoo"},
        {"learners": ["red"], "opponent": greedy},
        {"learners": ["red", "blue_0"], "opponent": greedy, "shuffle_seats": True},
        {
            "base_class": "gymnasium_v1",
            "learners": ["red"],
            "opponent": greedy,
            "shuffle_seats": True,
        },
    ],
    ids=lambda options: "-".join(options),
)
def test_it_plays_as_the_plain_game_does(make, vec, options):
    ours = make(ArrayBurn(), COPIES, black_death=True, **options)
    assert_same_play(ours, vec(Burn(), COPIES, black_death=True, **options))


def test_stable_baselines3_gets_the_same_and_masks(vec):
    pytest.importorskip("stable_baselines3")
    options = {"base_class": "stable_baselines3", "black_death": True}
    ours = vec(ArrayBurn, COPIES, **options)
    assert ours.has_attr("action_masks")
    assert_same_play(ours, vec(Burn, COPIES, **options))


def test_a_pool_draws_and_counts_as_in_the_plain_game(make, vec):
    def most_fuel(returns, infos):
        return max(infos, key=lambda agent: infos[agent]["fuel"])

    def slow(agent, observations):
        return [1] * len(observations)

    pools = [marlvec.OpponentPool({"greedy": greedy, "slow": slow}) for _ in range(2)]
    options = {"learners": ["red"], "black_death": True, "winner": most_fuel}
    ours = make(ArrayBurn(), COPIES, opponent=pools[0], **options)
    assert_same_play(ours, vec(Burn(), COPIES, opponent=pools[1], **options))
    assert pools[0].results == pools[1].results and pools[0].results["greedy"].wins


def test_random_opponents_play_every_legal_move_and_the_same_in_any_layout(make, vec):
    options = {"learners": ["red_0"], "opponent": "random", "black_death": True}
    assert_same_play(make(ArrayBurn(), COPIES, **options), vec(ArrayBurn(), COPIES, **options))
    env = vec(ArrayBurn(least_fuel=20), 900, **options)
    env.reset(seed=0)
    before = env.state()
    env.step([1] * 900)
    burnt = (before - env.state())[:, 1:4].astype(int)
    assert np.bincount(burnt @ [9, 3, 1] - 13).tolist() == pytest.approx([900 / 27] * 27, abs=22)


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 0]]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-2, 3, (2,)),
        spaces.Dict(a=spaces.Box(-np.inf, 0, (2,)), b=spaces.Tuple([spaces.Discrete(9)] * 2)),
    ],
    ids=lambda space: type(space).__name__,
)
def test_random_opponents_and_nested_values_fit_their_spaces(vec, space):
    from gymnasium.vector.utils import batch_space

    class Mirror(marlvec.ArrayGame):
        """Each observes the other's last move."""

        possible_agents = ["us", "them"]
        observation_space = action_space = staticmethod(lambda agent: space)

        def allocate(self, copies):
            self.flags = np.zeros(copies, bool)
            self.moves = dict.fromkeys(self.possible_agents, batch_space(space, copies).sample())

        def reset(self, copies, generators, options):
            pass

        def step(self, actions):
            self.moves = {"us": actions["them"], "them": actions["us"]}
            return dict.fromkeys(actions, self.flags), self.flags, ~self.flags

        def observe(self):
            return self.moves

    env = vec(Mirror, 20, learners=["us"], opponent="random")
    env.reset(seed=0)
    seen = [info["terminal_observation"] for info in env.step(batch_space(space, 20).sample())[4]]
    assert all(map(space.contains, seen)) and len(set(map(repr, seen))) > 5


def test_some_copies_are_reset_by_hand(make, vec):
    options = {"base_class": "pettingzoo", "autoreset_mode": "Disabled"}
    envs = make(ArrayBurn(), COPIES, **options), vec(Burn(), COPIES, **options)
    assert_equal(*(env.reset(seed=1) for env in envs))
    rng = np.random.default_rng(0)
    for _ in range(15):
        moves = legal(envs[0], rng)
        ours, theirs = (env.step(moves) for env in envs)
        assert_equal(ours, theirs)
        if (mask := np.all([ours[2][a] | ours[3][a] for a in ours[2]], axis=0)).any():
            assert_equal(*(env.reset(options={"reset_mask": mask}) for env in envs))


def test_evaluate_gives_the_same_scores(layout):
    ours = marlvec.evaluate(ArrayBurn(), greedy, 45, **layout)
    theirs = marlvec.evaluate(Burn(), greedy, 45)
    assert_equal(vars(ours), vars(theirs))
    assert len(set(ours.lengths)) > 1


def test_copies_with_different_options_get_separate_calls(vec):
    env = vec(ArrayBurn(length=1), 3)
    env.reset(options={"extra": 100})
    env.set_reset_options({"extra": 200}, indices=[4])
    assert (env.step([1] * 12)[0][::4, 0] // 100).tolist() == [0, 2, 0]
    assert env.calls == [([0, 1, 2], {"extra": 100}), ([0, 2], None), ([1], {"extra": 200})]


def test_unseeded_copies_differ(make):
    env = make(ArrayBurn(), 6)
    env.reset()
    assert len(np.unique(env.state(), axis=0)) > 3


def test_attributes_belong_to_the_object_that_holds_a_copy(make):
    env = make(ArrayBurn(render_mode="rgb_array"), 6, base_class="pettingzoo")
    env.reset(seed=0)
    shards = max(1, len(env.worker_pids))
    assert len(set(env.env_method("pid"))) == shards
    assert [len(t) for t in env.get_attr("t")] == [6 // shards] * 24
    env.set_attr("length", 1)
    assert env.step(env.by_agent(np.ones(24, int)))[3]["red_0"].all()
    assert [frame[0, 0, 0] for frame in env.render()] == env.state()[:, 0].tolist()
    for call in (lambda: env.set_attr("length", 2, [0]), lambda: env.env_method("pid", indices=0)):
        with pytest.raises(marlvec.ArgumentError, match="Leave indices out"):
            call()
    with pytest.raises(marlvec.UnsupportedError, match="first-ready"):
        env.async_reset()


@pytest.mark.parametrize(
    "games", [[ArrayBurn(), ArrayBurn()], [Burn(), ArrayBurn()], [ArrayBurn, Burn]]
)
def test_a_list_is_refused(make, games):
    with pytest.raises(marlvec.ArgumentError, match="cannot be an entry of a list"):
        make(games, 2)


def test_a_death_needs_black_death(vec):
    env = vec(ArrayBurn(), 20)
    env.reset(seed=0)
    with pytest.raises(marlvec.AbsentAgentError, match=r"_\d' in copy \d+ is not alive"):
        for _ in range(5):
            env.step([1] * 80)


def test_a_stored_env_plays_on(vec):
    env = vec(ArrayBurn(), 3, black_death=True)
    with pickle.loads(pickle.dumps(env)) as loaded:
        assert_same_play(loaded, env, 8)


@pytest.mark.parametrize("method", ["observe", "alive", "action_masks", "infos", "step"])
@pytest.mark.parametrize("fault", ["missing", "short"])
def test_a_bad_value_names_the_method_and_the_agent(vec, method, fault):
    def spoilt(self, *args):
        result = getattr(ArrayBurn, method)(self, *args)
        values = result[0] if method == "step" else result
        value = values.pop("blue_0")
        if fault == "short":
            values["blue_0"] = {"fuel": value["fuel"][:1]} if method == "infos" else value[:1]
        return result

    env = vec(type("Spoilt", (ArrayBurn,), {method: spoilt}), 3)
    with pytest.raises(marlvec.GameDataError, match=rf"{method}\(\).* agent 'blue_0'"):
        env.reset(seed=0)
        env.action_masks()
        env.step([1] * 12)


def crash_once(path, when):
    def hook(game, method):
        if method == when and game.t[0] == 2 and not path.exists():
            path.touch()
            raise ConnectionError

    return hook


def test_a_crash_truncates_all_the_copies_of_one_object(make, tmp_path):
    game = ArrayBurn(crash_once(tmp_path / "crashed", "step"), least_fuel=20)
    env = make(game, 4, restart_on=ConnectionError, max_restarts=3)
    env.reset(seed=0)
    env.set_attr("length", 3)
    env.step([1] * 16)
    last = env.step([1] * 16)[0]
    observations, rewards, terminations, truncations, infos = env.step([1] * 16)
    lost = np.array(["worker_restarted" in info for info in infos])
    assert truncations.all() and not terminations.any() and not observations[:, 1].any()
    assert lost.sum() >= 4 * (4 // max(1, len(env.worker_pids))) and not rewards[lost].any()
    assert_equal([info["terminal_observation"] for info in np.array(infos)[lost]], last[lost])
    assert [env.step([1] * 16)[3].all() for _ in range(3)] == [False, False, True]


def test_a_crash_in_the_automatic_reset_keeps_the_last_step(make, vec, tmp_path):
    game = ArrayBurn(crash_once(tmp_path / "crashed", "reset"), length=2)
    env = make(game, 4, black_death=True, restart_on=ConnectionError, max_restarts=3)
    plain = vec(Burn(length=2), 4, black_death=True)
    results = []
    for own in (env, plain):
        own.reset(seed=0)
        own.step([1] * 16)
        *arrays, infos = own.step([1] * 16)
        results.append(
            [arrays[1:], [(info["terminal_observation"], info["fuel"]) for info in infos]]
        )
    assert env.restarts
    assert_equal(*results)


def test_a_lost_worker_is_replaced(make):
    env = make(ArrayBurn(least_fuel=20), 6, max_restarts=1, restart_on=OSError)
    if not env.worker_pids:
        pytest.skip("there is no worker to lose")
    env.reset(seed=0)
    psutil.Process(env.worker_pids[0]).kill()
    truncations = env.step([1] * 24)[3]
    assert truncations.tolist() == [row < 24 // len(env.worker_pids) for row in range(24)]
    assert env.step([1] * 24)[1].tolist() == pytest.approx([0.1] * 24)


@pytest.mark.parametrize("mode", ["Disabled", "NextStep", "SameStep"])
def test_a_copy_that_was_reset_between_lost_ones_is_stepped_once(vec, tmp_path, mode):
    game = ArrayBurn(crash_once(tmp_path / "crashed", "reset"), least_fuel=20)
    options = {"restart_on": ConnectionError, "max_restarts": 1, "autoreset_mode": mode}
    env = vec(game, 4, base_class="gymnasium_v1", **options)
    env.reset(seed=0)
    env.step([1] * 16)
    env.step([1] * 16)
    env.reset(options={"reset_mask": np.array([True, False, True, False])})
    observations, _, _, truncations, _ = env.step([1] * 16)
    assert env.restarts == 1 and truncations[::4].tolist() == [False, True, False, True]
    assert observations[::8, 1].tolist() == [1, 1]


class Rota:
    """Agents join late, leave and come back, by a plan that is drawn at each reset."""

    metadata, possible_agents = {}, ["red_0", "red_1", "blue_0", "blue_1"]
    state_space = spaces.Box(0, 9, (2,))
    seen = spaces.Dict(
        action_mask=spaces.MultiBinary(3),
        image=spaces.Box(0, 255, (2, 2, 3), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(9), spaces.Box(0, 9, (1,))]),
    )

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def draw(self, rng):
        plan, length = rng.random((6, 4)) < 0.6, rng.integers(1, 5)
        plan[range(6), rng.integers(0, 4, 6)] = True
        plan[length] = plan[length - 1]
        return plan, length

    def view(self, t, number):
        t = np.asarray(t)
        return {
            "action_mask": np.stack([t >= 0, t % 2, t >= 0], -1),
            "image": np.zeros((*t.shape, 2, 2, 3), int) + t[..., None, None, None] + 1,
            "pair": (t[()], np.full((*t.shape, 1), number, np.float32)),
        }


class PlainRota(Rota, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        (self.plan, self.length), self.t = self.draw(self.rng), 0
        self.agents = np.array(self.possible_agents)[self.plan[0]].tolist()
        return self.show(self.agents)

    def show(self, agents):
        seen = {a: self.view(self.t, self.possible_agents.index(a)) for a in agents}
        return seen, {a: {"step": self.t} for a in agents}

    def step(self, actions):
        self.t += 1
        alive = np.array(self.possible_agents)[self.plan[self.t]].tolist()
        present, over = {*self.agents, *alive}, self.t == self.length
        self.agents = [] if over else alive
        seen, infos = self.show(present)
        rewards = {a: actions.get(a, 0) for a in present}
        return seen, rewards, {a: a not in alive for a in present}, dict.fromkeys(seen, over), infos

    def state(self):
        return np.float32([self.t, self.length])


class ArrayRota(Rota, marlvec.ArrayGame):
    def allocate(self, copies):
        self.plan = np.zeros((copies, 6, 4), bool)
        self.t, self.length = np.zeros((2, copies), int)

    def reset(self, copies, generators, options):
        self.plan[copies], self.length[copies] = zip(*map(self.draw, generators))
        self.t[copies] = 0

    def step(self, actions):
        rewards = {agent: actions[agent] * alive for agent, alive in self.alive().items()}
        self.t += 1
        return rewards, self.t < 0, self.t == self.length

    def observe(self):
        return {a: self.view(self.t, number) for number, a in enumerate(self.possible_agents)}

    def alive(self):
        return dict(zip(self.possible_agents, self.plan[range(len(self.t)), self.t].T))

    def infos(self):
        return {agent: {"step": self.t} for agent in self.possible_agents}

    def state(self):
        return np.c_[self.t, self.length]


@pytest.mark.parametrize(
    "options",
    [
        {"episode_statistics": True},
        {"base_class": "gymnasium_v1"},
        {"learners": ["red_0"], "opponent": first, "shuffle_seats": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_agents_join_and_come_back_as_in_the_plain_game(make, vec, options):
    ours = make(ArrayRota(), COPIES, black_death=True, **options)
    assert_same_play(ours, vec(PlainRota(), COPIES, black_death=True, **options), 15)
