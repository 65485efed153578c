"""The wrappers for array games, against SuperSuit's on one copy of the same game."""

import pickle

import numpy as np
import psutil
import pytest
import supersuit
from generated_arrays import (
    DyingHash,
    FullHash,
    Hash,
    MaskedHash,
    VisitedHash,
    bits,
    unlike,
    wrapped,
)
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

import marlvec


@st.composite
def boxes(draw, count, least_axes=1):
    """Spaces with one dtype and number of axes, and bounds that may differ from entry to entry."""
    axes = draw(st.integers(least_axes, 3))
    dtype = draw(st.sampled_from([np.float32, np.float64, np.uint8, np.int64]))
    lows, highs = [0, 1], [9, 40, 255]
    if np.dtype(dtype).kind == "f":
        lows, highs = [-np.inf, -2.5, 0, 0.5], [np.inf, 0.75, 9, 40]
    made = []
    for _ in range(count):
        shape = draw(st.tuples(*[st.integers(1, 3)] * axes))
        low, high = (
            np.resize(draw(st.lists(st.sampled_from(bounds), min_size=1, max_size=2)), shape)
            for bounds in (lows, highs)
        )
        made.append(Box(low.astype(dtype), high.astype(dtype), dtype=dtype))
    return made


@st.composite
def cases(draw):
    """A function that makes a game, and wrappers for it, each with its arguments."""
    count = draw(st.integers(2, 3))
    seen = draw(boxes(count))
    if draw(st.booleans()):
        moves, kinds = draw(boxes(count)), [Hash, DyingHash]
    else:
        moves = [Discrete(draw(st.integers(1, 4))) for _ in range(count)]
        kinds = [Hash, DyingHash, MaskedHash, FullHash]
    kind = draw(st.sampled_from(kinds))
    choices = [
        ("pad_observations_v0",),
        ("pad_action_space_v0",),
        ("agent_indicator_v0", draw(st.booleans())),
        ("frame_stack_v1", draw(st.integers(1, 3))),
    ]
    wrappers = draw(st.lists(st.sampled_from(choices), min_size=1, max_size=5))
    if choices[2] in wrappers:
        wrappers.insert(wrappers.index(choices[2]), choices[0])
    return lambda: kind(seen, moves), wrappers


def apply(library, game, wrappers):
    for name, *arguments in wrappers:
        game = getattr(library, name)(game, *arguments)
    return game


def random_actions(space, count, rng):
    if isinstance(space, Discrete):
        return rng.integers(space.n, size=count)
    return rng.uniform(0, 9, (count, *space.shape)).astype(space.dtype)


def pad_by_hand(mask, width):
    return [*map(bool, mask), *[False] * (width - len(mask))]


def assert_plays_as_supersuit(env, references, steps=16):
    """Each reference is a PettingZoo game that plays one copy of `env`."""
    agents, rng = env.possible_agents, np.random.default_rng(0)
    for agent in agents:
        assert bits(env.observation_space(agent)) == bits(references[0].observation_space(agent))
        assert bits(env.action_space(agent)) == bits(references[0].action_space(agent))

    def compare_position(copy, expected, told):
        assert bits(env.state()[copy]) == bits(references[copy].state())
        for agent in agents:
            blank = np.zeros_like(observations[agent][copy])
            assert bits(observations[agent][copy]) == bits(expected.get(agent, blank))
        for agent in references[copy].agents:
            if "action_mask" in told[agent]:
                mask = pad_by_hand(told[agent]["action_mask"], env.action_space(agent).n)
                assert env.by_agent(env.action_masks())[agent][copy].tolist() == mask

    observations, _ = env.reset(seed=5)
    for copy, reference in enumerate(references):
        compare_position(copy, *reference.reset(seed=5 + copy))
    for _ in range(steps):
        actions = {a: random_actions(env.action_space(a), len(references), rng) for a in agents}
        observations, rewards, terminations, truncations, infos = env.step(actions)
        for copy, reference in enumerate(references):
            results = reference.step({a: actions[a][copy] for a in reference.agents})
            expected, earned, terminated, truncated, told = results
            for agent in earned:
                assert rewards[agent][copy] == rewards[agent].dtype.type(earned[agent])
                # This interface holds an agent's flags back until the episode ends.
                assert terminations[agent][copy] == (terminated[agent] and not reference.agents)
                assert truncations[agent][copy] == truncated[agent]
                assert bits(infos[agent][copy]["pair"]) == bits(told[agent]["pair"])
            if not reference.agents:
                for agent, last in expected.items():
                    assert bits(infos[agent][copy]["terminal_observation"]) == bits(last)
                expected, told = reference.reset()
            compare_position(copy, expected, told)


@settings(max_examples=50)
@given(cases())
def test_generated_games_get_supersuits_spaces_and_bits(case):
    make_game, wrappers = case
    game = apply(marlvec, make_game(), wrappers)
    references = [
        apply(supersuit, marlvec.array_game_to_parallel(make_game()), wrappers) for _ in range(3)
    ]
    with marlvec.concat_vec_envs(game, 3, base_class="pettingzoo") as env:
        assert_plays_as_supersuit(env, references, steps=10)


def test_all_four_equal_supersuits_in_every_layout(make):
    env = make(wrapped(unlike()), 5, base_class="pettingzoo")
    games = [marlvec.array_game_to_parallel(unlike()) for _ in range(5)]
    assert_plays_as_supersuit(env, [wrapped(game, supersuit) for game in games])


def test_an_agent_gets_no_frames_before_it_joins_or_while_it_is_dead(make):
    env = make(marlvec.frame_stack_v1(unlike(VisitedHash)), 5, base_class="pettingzoo")
    games = [marlvec.array_game_to_parallel(unlike(VisitedHash)) for _ in range(5)]
    assert_plays_as_supersuit(env, list(map(supersuit.frame_stack_v1, games)), steps=30)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("base_class", ["gymnasium", "gymnasium_v1"])
def test_one_script_gives_the_same_on_mpe2_and_on_arrays(make, vec, base_class, continuous):
    """The second interface resets in the step after an episode's end."""
    from mpe2 import simple_speaker_listener_v4

    def play(build, game):
        game = wrapped(game(max_cycles=4, continuous_actions=continuous))
        game = marlvec.pettingzoo_env_to_vec_env_v1(game)
        env, rng = build(game, 4, base_class=base_class), np.random.default_rng(0)
        history = [env.reset(seed=1)]
        for _ in range(12):
            history.append(env.step(random_actions(env.single_action_space, 8, rng)))
        return bits(history)

    theirs = play(vec, simple_speaker_listener_v4.parallel_env)
    assert play(make, marlvec.mpe.simple_speaker_listener) == theirs


def test_discrete_actions_count_from_zero_whatever_the_games_start(vec):
    class Echo(Hash):
        def step(self, actions):
            return actions, *super().step(actions)[1:]

    game = Echo([Box(0, 9, (1,))] * 2, [Discrete(2, start=-1), Discrete(3, start=4)])
    env = vec(marlvec.pad_action_space_v0(game), 3)
    env.reset(seed=0)
    assert env.step(np.repeat([0, 1, 2], 2))[1].tolist() == [-1, 4, 0, 5, -1, 6]


def test_padding_has_supersuits_bounds_where_a_space_has_none_above_zero():
    seen = [Box(-3, -1, (1,)), Box(-2, -1, (2,))]
    theirs = supersuit.pad_observations_v0(marlvec.array_game_to_parallel(Hash(seen, seen)))
    ours = marlvec.pad_observations_v0(Hash(seen, seen))
    assert bits(ours.observation_space("red_0")) == bits(theirs.observation_space("red_0"))


def started(game, copies):
    game.allocate(copies)
    for copy in range(copies):
        game.reset(np.array([copy]), [np.random.default_rng(copy)], None)
    return game


@pytest.mark.parametrize("looks", [0, 3])
def test_a_stack_is_the_same_however_often_it_is_observed(looks):
    def play(looks):
        game = started(wrapped(unlike()), 3)
        for step in range(4):
            game.step(dict.fromkeys(game.possible_agents, np.zeros(3, int)))
            for _ in range(looks):
                game.observe(), game.action_masks()
            if step == 2:
                game.reset(np.array([1]), [np.random.default_rng(9)], None)
                for _ in range(looks):
                    game.observe()
        return bits(game.observe())

    assert play(looks) == play(1)


def test_resets_do_not_observe_and_a_position_is_observed_once():
    game = started(wrapped(unlike()), 50)
    assert game.observed == 0
    game.observe(), game.observe()
    game.step(dict.fromkeys(game.possible_agents, np.zeros(50, int)))
    game.observe()
    assert game.observed == 2


def test_a_reset_of_some_copies_leaves_the_other_stacks_alone(make):
    env = make(wrapped(unlike(Hash)), 4, base_class="pettingzoo")
    env.reset(seed=0)
    before = env.step(dict.fromkeys(env.possible_agents, np.zeros(4, int)))[0]["red_0"]
    chosen = np.array([False, True, False, True])
    after = env.reset(options={"reset_mask": chosen})[0]["red_0"]
    assert bits(after[~chosen]) == bits(before[~chosen])
    assert before[:, 8:16].any(axis=1).all() and not after[chosen, :16].any()


def play_legally(env, steps=14):
    history = [env.reset(seed=3)]
    for _ in range(steps):
        masks = env.action_masks()
        last_legal = masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)
        history += [masks, env.state(), env.step(last_legal)]
    return bits(history)


def test_a_team_against_a_random_opponent_is_the_same_in_every_layout(make, vec):
    class Strict(FullHash):
        def step(self, actions):
            for agent, masks in self.action_masks().items():
                assert masks[np.arange(len(masks)), actions[agent]].all()
            return super().step(actions)

    options = {"learners": ["red"], "opponent": "random", "black_death": True}
    game = wrapped(unlike(Strict))
    assert play_legally(make(game, 5, **options)) == play_legally(vec(game, 5, **options))


def test_each_team_env_has_the_wrapped_spaces(layout):
    teams = marlvec.sb3.team_envs(wrapped(unlike()), 3, black_death=True, **layout)
    try:
        for team, rows in [("red", 6), ("blue", 3)]:
            assert (teams[team].num_envs, teams[team].action_space) == (rows, Discrete(4))
            assert teams[team].observation_space.shape == (24,)
    finally:
        for env in teams.values():
            env.close()


def test_an_opponent_sees_wrapped_observations_and_evaluate_equals_supersuits(layout):
    def policy(agent, observations):
        assert observations.shape[1:] == (24,)
        return (observations.sum(axis=1) * 100).astype(int) % 4

    theirs = wrapped(marlvec.array_game_to_parallel(unlike(DyingHash)), supersuit)
    expected = marlvec.evaluate(theirs, policy, 9, seed=2)
    result = marlvec.evaluate(wrapped(unlike(DyingHash)), policy, 9, seed=2, **layout)
    assert bits(dict(result.returns)) == bits(dict(expected.returns))
    assert result.lengths.tolist() == expected.lengths.tolist()


def test_a_pickled_vector_env_plays_the_same(make):
    env = make(wrapped(unlike()), 4, black_death=True)
    with pickle.loads(pickle.dumps(env)) as loaded:
        assert play_legally(loaded) == play_legally(env)


def test_a_wrapped_game_pickled_in_mid_episode_plays_on():
    game = started(wrapped(unlike()), 2)
    actions = dict.fromkeys(game.possible_agents, np.array([0, 1]))
    game.step(actions)
    twin = pickle.loads(pickle.dumps(game))
    for each in (game, twin):
        each.step(actions)
    assert bits(twin.observe()) == bits(game.observe())
    assert bits(twin.action_masks()) == bits(game.action_masks())


def crash_in_the_second_step(game):
    if game.t.any():
        raise OSError("the game crashed")


def test_a_restart_shows_the_last_stack_and_starts_an_empty_one(make):
    game = wrapped(unlike(Hash, hook=crash_in_the_second_step))
    env = make(game, 3, restart_on=OSError, max_restarts=9)
    env.reset(seed=0)
    last = env.step(np.zeros(9, int))[0]
    fresh, _, _, truncations, infos = env.step(np.zeros(9, int))
    assert truncations.all()
    assert bits([info["terminal_observation"] for info in infos]) == bits(list(last))
    assert fresh[:, 16:].any(axis=1).all() and not fresh[:, :16].any()


def test_a_lost_workers_copies_start_empty_stacks_and_the_others_play_on(vec):
    env = vec(wrapped(unlike(Hash)), 2, num_cpus=2, max_restarts=1)
    env.reset(seed=0)
    psutil.Process(env.worker_pids[0]).kill()
    seen, _, _, truncations, _ = env.step(np.zeros(6, int))
    assert truncations.tolist() == [True] * 3 + [False] * 3
    assert seen[:, 8:16].any(axis=1).tolist() == [False] * 3 + [True] * 3


class Doubled(marlvec.ArrayWrapper):
    """A user's wrapper, with an attribute and an optional member of its own."""

    factor = 2

    def observe(self):
        return {agent: seen * self.factor for agent, seen in self.env.observe().items()}

    def alive(self):
        return dict.fromkeys(self.possible_agents, self.t >= 0)


def test_a_bare_wrapper_changes_nothing(make, vec):
    def game():
        return FullHash([Box(0, 9, (2,))] * 3, [Discrete(3)] * 3, render_mode="rgb_array")

    env = make(marlvec.ArrayWrapper(game()), 4, black_death=True)
    bare = vec(game(), 4, black_death=True)
    assert play_legally(env) == play_legally(bare)
    assert (env.render_mode, env.metadata["render_fps"]) == ("rgb_array", 3)
    assert bits(env.render()) == bits(bare.render())


def test_a_wrapper_has_only_the_optional_members_of_its_game_or_its_class():
    optional = {"alive", "action_masks", "infos", "state", "state_space", "render", "close"}

    def members(game):
        return {name for name in optional if hasattr(game, name)}

    tag = marlvec.mpe.simple_tag()
    assert members(wrapped(tag)) == {"state", "state_space", "render"}
    assert members(Doubled(tag)) == members(tag) | {"alive"}
    assert members(wrapped(unlike())) == optional


def test_attributes_and_methods_are_reached_through_the_wrappers(make):
    env = make(marlvec.frame_stack_v1(Doubled(unlike(Hash)), 2), 3, base_class="pettingzoo")
    doubled = env.reset(seed=0)[0]["red_0"]
    for name, value in [("factor", 4), ("longest", 2), ("render_mode", "rgb_array")]:
        env.set_attr(name, value)
    assert bits(env.reset(seed=0)[0]["red_0"]) == bits(doubled * 2)
    assert np.concatenate(env.get_attr("length")).max() == 2
    assert set(env.get_attr("env.env.render_mode")) == {"rgb_array"}
    assert set(env.env_method("playing")[0]) == set(env.possible_agents)


def test_closing_the_vector_env_closes_the_inner_game():
    game = unlike(Hash)
    marlvec.ConcatVecEnv([lambda: wrapped(game)]).close()
    assert game.closed


@pytest.mark.parametrize("name", ["pad_observations_v0", "agent_indicator_v0", "frame_stack_v1"])
def test_a_wrong_shape_from_the_game_is_not_broadcast(vec, name):
    class Flat(Hash):
        def observe(self):
            return dict.fromkeys(self.possible_agents, np.zeros(3))

    env = vec(getattr(marlvec, name)(Flat([Box(0, 1, (3,))] * 2, [Discrete(2)] * 2)), 4)
    with pytest.raises(marlvec.GameDataError, match=r"'red_0' has shape \(3,\).* \(4, 3\)"):
        env.reset()
