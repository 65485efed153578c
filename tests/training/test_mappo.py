"""MAPPO fits all that a PPO model fits, obeys masks, and refuses what it cannot learn from."""

import csv
import io
import logging
import pickle

import numpy as np
import pytest
import torch
from games import Comings, Game, Masked, Nim, Sides, Single
from gymnasium import spaces
from mappo_games import IMAGE, VECTOR, Shaped
from mappo_helpers import SB3, Keep, learn, small, weights
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize
from striking import interrupt_at

import marlvec
from marlvec._opponents import hooks
from marlvec._runtime.engine import engine
from marlvec._training.sb3.mappo import rollout
from marlvec.sb3 import (
    MAPPO,
    AgentStatistics,
    FrozenPolicy,
    GameEvalCallback,
    SelfPlayCallback,
    learn_together,
    team_envs,
)

pytestmark = pytest.mark.usefixtures("one_torch_thread")
each_input = pytest.mark.parametrize("critic_input", ["state", "team", "own"])


def with_a_bar(test):
    test = pytest.mark.skipif(callbacks.tqdm is None, reason="needs tqdm and rich")(test)
    return pytest.mark.filterwarnings("ignore:rich is experimental")(test)


def reloaded(model, **kwargs):
    model.save(archive := io.BytesIO())
    return MAPPO.load(io.BytesIO(archive.getvalue()), device="cpu", **kwargs)


# Choosing the critic's input.

CHOICES = {
    "a state": (Shaped(), "state"),
    "a state, and images to observe": (Shaped(seen=IMAGE), "state"),
    "no state": (Shaped(state=None), "team"),
    "an image in the state": (Shaped(state=spaces.Dict(a=VECTOR, b=IMAGE)), "team"),
    "a state of no fixed size": (Shaped(state=spaces.Text(3)), "team"),
    "only images": (Shaped(seen=IMAGE, state=IMAGE), "own"),
    "one row in a copy": (Single(), "own"),
    "unlike copies": ([Shaped(state=None), Shaped(state=None, agents=3)], "own"),
    "unlike copies with a state": ([Shaped(), Shaped(agents=3)], "state"),
    "unlike states": ([Shaped(), Shaped(state=spaces.Discrete(2))], "team"),
}


@pytest.mark.parametrize(("game", "chosen"), CHOICES.values(), ids=CHOICES)
def test_the_default_is_the_first_that_the_spaces_allow(vec, game, chosen, caplog, capsys):
    caplog.set_level(logging.INFO, "marlvec")
    env = vec(game, 2, **SB3)
    policy = "CnnPolicy" if env.observation_space == IMAGE else "MlpPolicy"
    model = learn(small(env, policy=policy, verbose=1))
    assert model.critic_input == chosen
    assert f'critic_input="{chosen}"' in caplog.text
    assert f'critic_input="{chosen}"' in capsys.readouterr().out


def test_a_team_of_one_is_own(vec):
    assert small(vec(Game(agents=1), 2, **SB3), critic_input="team").critic_input == "own"


def test_normalised_images_are_images_if_the_policy_is_told_so(vec):
    env = vec(Shaped(seen=spaces.Box(0, 1, (1, 36, 36)), state=None), 1, **SB3)
    model = small(env, policy="CnnPolicy", policy_kwargs={"normalize_images": False})
    assert learn(model).critic_input == "own"


# Spaces, wrappers, callbacks and logs.


@each_input
@pytest.mark.parametrize("moves", [spaces.Discrete(3), VECTOR], ids=["discrete", "continuous"])
@pytest.mark.parametrize("seen", [VECTOR, spaces.Dict(a=VECTOR, b=VECTOR)], ids=["box", "dict"])
def test_it_learns_under_sb3s_wrappers_and_plays_without_them(vec, critic_input, moves, seen):
    game = Shaped(seen, moves)
    env = VecNormalize(VecFrameStack(VecMonitor(vec(game, 2, **SB3)), 2))
    model = small(env, critic_input=critic_input)
    before = weights(model)
    learn(model, 2)
    assert np.mean(weights(model) != before) > 0.9
    assert model.observation_space == env.observation_space
    assert {episode["l"] for episode in model.ep_info_buffer} == {3}
    live, frozen = (marlvec.evaluate(game, each, games=3) for each in (model, FrozenPolicy(model)))
    assert live.agent_returns["p0"] == pytest.approx(frozen.agent_returns["p0"])


@each_input
def test_a_dict_may_hold_choices(vec, critic_input):
    seen = spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiDiscrete([2, 3]), c=VECTOR)
    model = learn(small(vec(Shaped(seen), 2, **SB3), critic_input=critic_input))
    assert model.critic_input == critic_input and np.isfinite(weights(model)).all()


def test_callbacks_find_ppos_variables(vec):
    found = []
    for kind in (PPO, MAPPO):
        learn(small(vec(Game(), 2, **SB3), kind), 1, kept := Keep())
        found.append(kept.steps)
    for ppo, mappo in zip(*found, strict=True):
        for name in ("n_steps", "obs_tensor", "actions", "clipped_actions", "log_probs", "dones"):
            assert np.array_equal(mappo[name], ppo[name]), name
        assert set(ppo) - set(mappo) <= {"idx", "done", "terminal_obs", "terminal_value"}


@with_a_bar
def test_the_progress_bar(vec, capsys):
    learn(small(vec(Game(), 2, **SB3)), 2, progress_bar=True)
    assert "48/48" in capsys.readouterr().out


def test_callbacks_and_logs(vec, tmp_path):
    model = small(vec(Game(), 2, **SB3))
    model.set_logger(configure(str(tmp_path), ["csv"]))
    scoring = GameEvalCallback(Game(), games=2, eval_freq=6, best_model_save_path=tmp_path)
    learn(model, 2, [scoring, AgentStatistics(), CheckpointCallback(12, str(tmp_path))])
    model.logger.close()
    with open(tmp_path / "progress.csv") as log:
        assert {"train/value_loss", "eval/mean_reward"} < set(next(csv.reader(log)))
    assert scoring.evaluations_timesteps == [24, 48]
    for name in ("best_model", "rl_model_48_steps"):
        assert MAPPO.load(tmp_path / name).critic_input == "state"


class Noted(ActorCriticPolicy):
    """A user's class, with a parameter of its own."""

    def __init__(self, *args, note, **kwargs):
        super().__init__(*args, **kwargs)
        self.note = note


class Counting(RolloutBuffer):
    minibatches = 0

    def _get_samples(self, batch_inds, env=None):
        self.minibatches += 1
        return super()._get_samples(batch_inds, env)


def test_the_policy_and_the_buffer_may_be_of_the_users_classes(vec):
    settings = {"policy_kwargs": {"note": 7}, "rollout_buffer_class": Counting, "batch_size": 8}
    model = learn(small(vec(Game(), 2, **SB3), policy=Noted, **settings))
    assert model.rollout_buffer.minibatches == 3
    assert model._critic_extension.weight.any()
    assert reloaded(model).policy.note == 7


# Saving, loading and resuming.


@each_input
def test_a_loaded_model_plays_and_goes_on_learning_exactly_as_the_saved_one(vec, critic_input):
    model = learn(small(vec(Game(), 2, **SB3), critic_input=critic_input), 2)
    observations = np.random.default_rng(0).normal(size=(50, 4))
    alone = reloaded(model)
    assert alone.critic_input == critic_input
    assert np.array_equal(*(m.predict(observations, deterministic=True)[0] for m in (model, alone)))

    loaded = reloaded(model, env=vec(Game(), 2, **SB3))
    for each in (model, alone):
        each.set_env(vec(Game(), 2, **SB3))
    for each in (model, alone, loaded):
        each.set_random_seed(5)
        learn(each, 1, reset_num_timesteps=False)
    assert loaded.num_timesteps == 72
    assert np.array_equal(weights(loaded), weights(model))
    assert np.array_equal(weights(alone), weights(model))


@each_input
def test_it_resumes_with_another_number_of_copies(vec, critic_input):
    model = learn(small(vec(Game(), 2, **SB3), critic_input=critic_input))
    loaded = reloaded(model, env=vec(Game(), 4, **SB3))
    assert learn(loaded, reset_num_timesteps=False).num_timesteps == 24 + 48


def test_a_file_from_ppo_opens_with_its_own_critic(vec):
    ppo = learn(small(vec(Game(), 2, **SB3), PPO))
    for loaded in (reloaded(ppo), reloaded(ppo, env=vec(Game(), 2, **SB3))):
        assert loaded.critic_input == "own" and np.array_equal(weights(loaded), weights(ppo))
    assert learn(loaded, reset_num_timesteps=False).num_timesteps == 48


def test_playing_needs_no_state(vec):
    model = learn(small(vec(Shaped(), 2, **SB3)))
    stateless = Shaped(state=None)
    loaded = reloaded(model, env=vec(stateless, 1, **SB3))
    assert list(marlvec.evaluate(stateless, loaded, games=2).lengths) == [3, 3]


@each_input
def test_a_frozen_policy_holds_the_actor_alone(vec, critic_input):
    model = learn(small(vec(Game(), 2, **SB3), critic_input=critic_input))
    frozen = pickle.loads(pickle.dumps(FrozenPolicy(model)))
    layers = {name.rpartition(".")[0] for name in frozen._predictor.model.state_dict()}
    assert layers == {"mlp_extractor.policy_net.0", "action_net"}
    assert b"mappo" not in pickle.dumps(frozen)


# Masks. `Masked` and `Nim` raise at an illegal move.


@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_the_model_and_all_its_copies_obey_masks(vec, source, tmp_path):
    game = Masked(source, deaths=True)
    model = small(vec(game, 2, black_death=True, **SB3))
    untrained = FrozenPolicy(model)
    learn(model, 2)
    FrozenPolicy(model).save(tmp_path / "frozen.pt")
    pool = marlvec.OpponentPool({"random": "random"})
    pool.add("snapshot", model)
    frozen = FrozenPolicy.load(tmp_path / "frozen.pt")
    for player in (model, model.policy, reloaded(model), untrained, frozen, pool):
        assert list(marlvec.evaluate(game, player, games=4, deterministic=False).lengths) == [4] * 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_policy_learns_as_the_plain_one(vec):
    plain = learn(small(vec(Masked("info"), 2, **SB3)), 2)
    model = small(vec(Masked("info"), 2, **SB3))
    model.policy = torch.compile(model.policy, backend="eager")
    assert np.array_equal(weights(learn(model, 2)), weights(plain))


def test_a_policy_that_needs_no_masks_causes_no_warning(vec):
    game = Game()
    model = small(vec(game, 2, **SB3))
    for frozen in (FrozenPolicy(model), FrozenPolicy(reloaded(learn(model)))):
        assert set(frozen.act(*game.reset(seed=0))) == {"p0", "p1"}


MASKS = {
    "one choice": (spaces.Discrete(3), [0, 1, 1], [[1], [2]]),
    "several": (spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1], [[1, 0], [1, 2]]),
    "bits": (spaces.MultiBinary(3), [1, 0, 0, 1, 1, 1], [[0, 1, 0], [0, 1, 1]]),
}


@pytest.mark.parametrize(("moves", "mask", "legal"), MASKS.values(), ids=MASKS)
def test_predict_samples_every_legal_action_and_no_other(vec, moves, mask, legal):
    model = small(vec(Shaped(moves=moves), 1, **SB3))
    observations = np.zeros((200, 3))
    actions, _ = model.predict(observations, action_masks=np.tile(mask, (200, 1)))
    assert np.unique(actions.reshape(200, -1), axis=0).tolist() == legal
    single, _ = model.predict(observations[0], deterministic=True, action_masks=mask)
    assert single.shape == moves.shape and single.ravel().tolist() in legal
    assert len(np.unique(model.predict(observations)[0], axis=0)) > 2


def test_a_hook_that_ctrl_c_leaves_behind_changes_nothing(vec, monkeypatch):
    model = small(vec(Game(), 1, **SB3))

    def interrupt(handle):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.utils.hooks.RemovableHandle, "remove", interrupt)
        model.predict(np.zeros(4), action_masks=[1, 0, 0])
    assert model.policy.action_net._forward_hooks
    assert set(model.predict(np.zeros((99, 4)))[0]) == {0, 1, 2}


def test_self_play_in_a_turn_based_game_with_masks(vec):
    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Nim(5), 4, learners=["first"], opponent=pool, shuffle_seats=True, **SB3)
    model = learn(small(env), 6, SelfPlayCallback(pool, every=6))
    assert len(pool.results) > 2
    result = marlvec.evaluate(Nim(5), {"first": model, "second": pool}, 20, deterministic=False)
    assert sum(result.wins.values()) == 20


# An interrupted `learn`.


def first_steps_of_the_next_call(model):
    """The step of its episode that each row observes as the next `learn` begins."""
    learn(model, 1, kept := Keep(), reset_num_timesteps=False)
    assert np.array_equal(kept.observations[1, :, 1], kept.observations[0, :, 1] + 1)
    return set(kept.observations[0, :, 1])


def test_a_finished_call_leaves_its_episodes_to_the_next(vec):
    assert first_steps_of_the_next_call(learn(small(vec(Game(length=99), 2, **SB3)))) == {6}


def test_after_a_callback_stops_it_the_next_call_starts_new_episodes(vec):
    model = small(vec(Game(length=99), 2, **SB3))
    learn(model, 1, lambda variables, _: variables["n_steps"] < 3)
    assert model.num_timesteps == 16
    assert first_steps_of_the_next_call(model) == {0}


def test_after_ctrl_c_anywhere_the_next_call_starts_new_episodes(vec):
    model = learn(small(vec(Game(length=99), 1, **SB3), n_steps=2))
    for module in (engine, rollout, hooks):
        count = 1
        while interrupt_at(count, module, lambda: learn(model, reset_num_timesteps=False)):
            assert first_steps_of_the_next_call(model) == {0}
            count += 11
        assert count > 30


# Teams.


def test_a_teams_env_has_the_state_and_its_own_alive_flags():
    teams = {"early": ["p0", "p1"], "late": ["p2"]}
    with team_envs(Comings(), 2, teams=teams, black_death=True) as envs:
        envs["late"].seed(5)
        envs["late"].reset()
        assert envs["early"].alive.tolist() == [True] * 4
        assert envs["late"].alive.tolist() == [False] * 2
        for env in envs.values():
            assert env.state().tolist() == [[5, 0], [6, 0]]
            assert env.state_space == Comings().state_space
    with team_envs(Shaped(state=None), 1) as envs:
        assert not any(hasattr(env, "state_space") for env in envs.values())


@with_a_bar
def test_teams_learn_under_one_bar(capsys):
    with team_envs(Sides(), 2) as envs:
        learn_together({team: small(env) for team, env in envs.items()}, 24, progress_bar=True)
    assert capsys.readouterr().out.count("24/24") == 1


@each_input
def test_teams_learn_together(critic_input):
    with team_envs(Sides(unlike=True), 2) as envs:
        models = {
            team: small(VecNormalize(env), critic_input=critic_input) for team, env in envs.items()
        }
        before = [weights(model) for model in models.values()]
        learn_together(models, 24)
    for model, old in zip(models.values(), before):
        assert (model.critic_input, model.num_timesteps) == (critic_input, 48)
        assert np.mean(weights(model) != old) > 0.8  # some inputs are always zero


def test_only_learn_together_decides_on_resets():
    with team_envs(Sides(length=99), 1) as envs:
        models = {"red": small(envs["red"]), "blue": small(envs["blue"], PPO)}

        def first_step(steps):
            learn_together(models, steps, {"red": (kept := Keep())})
            return kept.steps[0]["obs_tensor"][0, 1]

        assert [first_step(8), first_step(6)] == [0, 8]  # the first call ends in mid-rollout
        learn_together(models, 6, {"red": lambda *_: False})
        assert first_step(6) == 0


def test_the_sides_of_a_turn_based_game_with_masks_learn_together():
    with team_envs(Nim(4), 4) as envs:
        models = {team: small(env) for team, env in envs.items()}
        learn_together(models, 96)
    assert [model.num_timesteps for model in models.values()] == [48, 48]


def test_a_teams_name_cannot_lead_its_log_into_another_folder():
    teams = {"../up": ["p0"], ".._up": ["p1"], ("a", 1): ["p2"]}
    with team_envs(Game(agents=3), 1, teams=teams) as envs:
        kept = {team: Keep() for team in envs}
        learn_together({team: small(env) for team, env in envs.items()}, 6, kept)
    names = [kept[team].locals["tb_log_name"] for team in teams]
    assert names == [".._up_2", ".._up", "('a', 1)"]
