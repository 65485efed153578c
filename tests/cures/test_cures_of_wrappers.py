"""Each refusal of a wrapper, of `marlvec.mpe` and of SuperSuit's names, and the cure it names."""

import sys

import numpy as np
import pytest
from array_games import ArrayBurn, Burn
from games import Game
from generated_arrays import Hash, MaskedHash, unlike
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from mpe2 import simple_spread_v4
from pettingzoo.utils import BaseParallelWrapper

import marlvec
from marlvec import ArgumentError, ArgumentTypeError, mpe

VECTOR = Box(0, 9, (2,))
OF_OBSERVATIONS = ["pad_observations_v0", "agent_indicator_v0", "frame_stack_v1"]
TAKERS = [*OF_OBSERVATIONS, "pad_action_space_v0", "ArrayWrapper", "array_game_to_parallel"]


def pair(seen=VECTOR, moves=None, kind=Hash):
    return kind([seen] * 2, moves or [Discrete(2)] * 2)


class Reshaped(marlvec.ArrayWrapper):
    """What a user writes to change the observations."""

    def __init__(self, env, space, change):
        super().__init__(env)
        self.space, self.change = space, change

    def observation_space(self, agent):
        return self.space

    def observe(self):
        return {agent: self.change(seen) for agent, seen in self.env.observe().items()}


@pytest.mark.parametrize("name", TAKERS)
def test_a_factory_is_called_first(vec, name):
    with pytest.raises(ArgumentTypeError, match=rf"Call that first: {name}\(make_game\(\)\)"):
        getattr(marlvec, name)(mpe.simple_spread)
    assert len(vec(getattr(marlvec, name)(mpe.simple_spread()), 2).reset()[0]) == 6


@pytest.mark.parametrize("name", ["ArrayWrapper", "array_game_to_parallel"])
def test_a_pettingzoo_game_takes_pettingzoos_wrappers(vec, name):
    with pytest.raises(ArgumentTypeError, match=r"takes an array game.*PettingZoo's"):
        getattr(marlvec, name)(Burn())
    assert len(vec(BaseParallelWrapper(Burn()), 2).reset()[0]) == 8


def test_only_other_games_need_supersuit(monkeypatch):
    monkeypatch.setitem(sys.modules, "supersuit", None)
    assert marlvec.frame_stack_v1(pair()).observation_space("red_0").shape == (8,)
    with pytest.raises(marlvec.MissingPackageError, match="pip install supersuit"):
        marlvec.frame_stack_v1(Burn())
    monkeypatch.undo()
    assert marlvec.frame_stack_v1(Burn()).observation_space("red_0").shape == (12,)


def test_a_subclass_must_call_the_constructor():
    class Forgetful(marlvec.ArrayWrapper):
        def __init__(self, env):
            pass

    with pytest.raises(AttributeError, match=r"super\(\).__init__\(env\)"):
        _ = Forgetful(pair()).possible_agents


@pytest.mark.parametrize("name", OF_OBSERVATIONS)
def test_other_observations_are_turned_into_a_box(vec, name):
    game = pair(Discrete(10))
    with pytest.raises(ArgumentTypeError, match=r"takes Box observations.*ArrayWrapper"):
        getattr(marlvec, name)(game)
    game = Reshaped(game, Box(0, 9, (1,)), lambda seen: seen[:, None])
    assert vec(getattr(marlvec, name)(game), 3).reset()[0].ndim == 2


def test_observations_that_become_a_box_keep_their_masks(vec):
    def with_a_mask(seen):
        return {"seen": seen, "action_mask": np.tile([0, 1], (len(seen), 1))}

    class Boxed(Reshaped):
        def action_masks(self):
            return {agent: seen["action_mask"] for agent, seen in self.env.observe().items()}

    game = Reshaped(pair(), Dict(seen=VECTOR, action_mask=Box(0, 1, (2,))), with_a_mask)
    with pytest.raises(ArgumentTypeError, match=r"To keep the masks.*action_masks\(\)"):
        marlvec.frame_stack_v1(game)
    env = vec(marlvec.frame_stack_v1(Boxed(game, VECTOR, lambda seen: seen["seen"])), 3)
    env.reset()
    assert env.action_masks().tolist() == [[False, True]] * 6


@pytest.mark.parametrize("name", ["agent_indicator_v0", "frame_stack_v1"])
def test_observations_with_four_axes_are_reshaped(vec, name):
    game = pair(Box(0, 9, (1, 2, 1, 2)))
    with pytest.raises(ArgumentTypeError, match=r"1, 2 or 3 axes.*Reshape"):
        getattr(marlvec, name)(game)
    game = Reshaped(game, Box(0, 9, (4,)), lambda seen: seen.reshape(-1, 4))
    assert vec(getattr(marlvec, name)(game), 3).reset()[0].ndim == 2


def test_channels_are_moved_to_the_front_after_stacking(vec):
    game = pair(Box(0, 9, (2, 3)))
    with pytest.raises(ArgumentError, match=r"stack_dim must be -1.*move that axis"):
        marlvec.frame_stack_v1(game, stack_dim=0)
    with pytest.raises(ArgumentError, match="stack_size must be at least 1"):
        marlvec.frame_stack_v1(game, 0)
    game = marlvec.frame_stack_v1(game)
    game = Reshaped(game, Box(0, 9, (4, 2, 3)), lambda seen: np.moveaxis(seen, -1, 1))
    frames = vec(game, 1).reset(seed=0)[0][0]
    assert frames.any(axis=(1, 2)).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("name", "seen", "moves"),
    [
        ("pad_action_space_v0", [VECTOR] * 2, [Discrete(2), VECTOR]),
        ("pad_action_space_v0", [VECTOR] * 2, [MultiDiscrete([2]), MultiDiscrete([2, 3])]),
        ("pad_action_space_v0", [VECTOR] * 2, [VECTOR, Box(0, 9, (2, 2))]),
        ("pad_observations_v0", [VECTOR, Box(0, 9, (2,), np.uint8)], [Discrete(2)] * 2),
    ],
)
def test_spaces_that_cannot_be_padded_need_no_padding_by_agent_or_team(vec, name, seen, moves):
    with pytest.raises(ArgumentTypeError, match=r'base_class="pettingzoo".*team_envs'):
        getattr(marlvec, name)(Hash(seen, moves))
    assert len(vec(Hash(seen, moves), 2, base_class="pettingzoo").reset()[0]) == 2
    teams = marlvec.sb3.team_envs(Hash(seen, moves), 2)
    assert [env.action_space for env in teams.values()] == moves
    for env in teams.values():
        env.close()


def test_masks_in_the_observations_move_to_a_method(vec):
    class InObservations(Hash):
        def observation_space(self, agent):
            return Dict(observation=VECTOR, action_mask=Box(0, 1, (self.moves[agent].n,), bool))

    moves = [Discrete(1), Discrete(2)]
    with pytest.raises(ArgumentTypeError, match=r"action_masks\(\) method"):
        marlvec.pad_action_space_v0(pair(moves=moves, kind=InObservations))
    env = vec(marlvec.pad_action_space_v0(pair(moves=moves, kind=MaskedHash)), 1)
    env.reset()
    assert env.action_masks()[0].tolist() == [True, False]


def test_an_indicator_needs_padding_first(vec):
    with pytest.raises(marlvec.UnlikeSpacesError, match=r"marlvec\.pad_observations_v0 first"):
        marlvec.agent_indicator_v0(mpe.simple_tag())
    game = marlvec.agent_indicator_v0(marlvec.pad_observations_v0(mpe.simple_tag()))
    assert vec(game, 1).reset()[0][:, -4:].tolist() == np.eye(4).tolist()


def test_type_only_is_left_out_where_the_names_show_one_type_or_none(vec):
    with pytest.warns(marlvec.MarlvecWarning, match="Leave type_only out"):
        game = marlvec.agent_indicator_v0(mpe.simple_spread(), type_only=True)
    assert vec(game, 1).reset()[0][:, 18:].tolist() == [[1]] * 3
    game = pair()
    game.possible_agents = [0, 1]
    game.seen, game.moves = dict.fromkeys([0, 1], VECTOR), dict.fromkeys([0, 1], Discrete(2))
    with pytest.raises(ArgumentTypeError, match="leave type_only out"):
        marlvec.agent_indicator_v0(game, type_only=True)
    assert vec(marlvec.agent_indicator_v0(game), 1).reset()[0][:, 2:].tolist() == [[9, 0], [0, 9]]


def test_an_indicator_needs_upper_bounds_that_are_not_negative():
    with pytest.raises(ArgumentTypeError, match="Raise its upper bounds"):
        marlvec.agent_indicator_v0(pair(Box(-2, -1, (1,))))
    game = marlvec.agent_indicator_v0(pair(Box(-2, 1, (1,))))
    assert game.observation_space("red_0").high.tolist() == [1, 1, 1]


def test_black_death_for_an_array_game_goes_to_the_vector_env(vec):
    with pytest.warns(marlvec.MarlvecWarning, match="black_death=True to concat_vec_envs"):
        game = marlvec.pettingzoo_env_to_vec_env_v1(ArrayBurn(length=20), black_death=True)
    env = vec(game, 2, black_death=True)
    env.reset(seed=0)
    for _ in range(7):
        env.step(np.ones(8, int))
    assert not env.alive.all()


def test_one_copy_needs_a_reset_and_an_action_for_each_agent():
    env = marlvec.array_game_to_parallel(unlike())
    with pytest.raises(marlvec.OrderError, match=r"reset\(\) first"):
        env.step({})
    env.reset(seed=0)
    with pytest.raises(ArgumentError, match=r"'blue_0' has no action.*each of env\.agents"):
        env.step({"red_0": 0})
    with pytest.raises(ArgumentError, match=r"'red_0' holds 0\.5.*Discrete\(2\)"):
        env.step(dict.fromkeys(env.agents, 0.5))
    assert env.step(dict.fromkeys(env.agents, 0))[4]["red_0"]["t"] == 1


@pytest.mark.parametrize("wrap", [lambda game: game, marlvec.ArrayWrapper, marlvec.frame_stack_v1])
@pytest.mark.parametrize("keywords", [{}, {"seed": 0, "options": None}], ids=str)
def test_the_vector_env_or_one_copy_is_reset_in_place_of_the_array_game(vec, wrap, keywords):
    game = wrap(mpe.simple_spread())
    with pytest.raises(ArgumentTypeError, match=r"reset the vector env.*array_game_to_parallel"):
        game.reset(**keywords)
    rows = vec(game, 1).reset(seed=0)[0]
    observations = marlvec.array_game_to_parallel(game).reset(seed=0)[0]
    np.testing.assert_array_equal(rows, list(observations.values()))


def test_other_values_of_mpe2s_keywords_need_mpe2(vec):
    with pytest.raises(ArgumentTypeError, match=r"use mpe2: pass its own parallel_env"):
        mpe.simple_spread(num_agent_neighbors=1)
    env = vec(simple_spread_v4.parallel_env(num_agent_neighbors=1), 2)
    assert env.reset()[0].shape[1] < 18


def test_each_of_supersuits_functions_gets_the_kind_of_game_that_it_asks_for(vec):
    with pytest.raises(ArgumentTypeError, match=r"the game's parallel_env\(\)"):
        marlvec.pettingzoo_env_to_vec_env_v1(simple_spread_v4)
    with marlvec.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env()) as env:
        assert len(env.reset()[0]) == 3
    with pytest.raises(ArgumentTypeError, match=r"the game's env\(\)"):
        marlvec.vectorize_aec_env_v0(simple_spread_v4.parallel_env(), 2)
    with marlvec.vectorize_aec_env_v0(simple_spread_v4.env(), 2) as env:
        env.reset()
        assert env.agent_selection == "agent_0"


def test_a_running_game_is_changed_through_par_env_or_set_attr(vec):
    env = vec(Game(length=5), 2)
    with pytest.warns(marlvec.MarlvecWarning, match=r"vec_envs\[0\].par_env, or call set_attr"):
        env.vec_envs[0].length = 1
    assert set(env.get_attr("length")) == {5}
    env.vec_envs[0].par_env.length = 2
    env.set_attr("length", 3, indices=[env.num_envs - 1])
    assert [copy.par_env.length for copy in env.vec_envs] == [2, 3]


def test_concat_obs_fills_in_an_absent_agent_under_black_death():
    refusal = pytest.raises(marlvec.AbsentAgentError, match="Pass black_death=True")
    with marlvec.MarkovVectorEnv(Burn()) as env, refusal:
        env.concat_obs({"red_0": np.ones(3)})
    with marlvec.MarkovVectorEnv(Burn(), black_death=True) as env:
        assert env.concat_obs({"red_0": np.ones(3)}).sum(axis=1).tolist() == [3, 0, 0, 0]
