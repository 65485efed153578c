"""Errors of MAPPO, of SB3's env and of `learn_together`: each is clear, and its advice works."""

import io
import pickle

import numpy as np
import pytest
import torch
from games import Game, Masked, Nim, Sides, Single
from gymnasium import spaces
from mappo_games import IMAGE, VECTOR, BadState, Shaped
from mappo_helpers import SB3, Keep, learn, small, weights
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize

import marlvec
from marlvec.sb3 import MAPPO, GameEvalCallback, learn_together, team_envs

pytestmark = pytest.mark.usefixtures("one_torch_thread")


class Passing(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()


def saved(model):
    model.save(archive := io.BytesIO())
    return io.BytesIO(archive.getvalue())


# Ctrl-C in `model.learn`.


def ctrl_c(game):
    if game.t == 3 and not hasattr(game, "struck"):
        game.struck = True
        raise KeyboardInterrupt


class StruckBeforeWaiting(Passing):
    strikes = 1

    def step_wait(self):
        if self.strikes:
            self.strikes -= 1
            raise KeyboardInterrupt
        return super().step_wait()


class LongMasked(Game):
    def action_masks(self, agent):
        return np.ones(3, bool)


@pytest.mark.parametrize("where", ["in the game", "between the halves of a step"])
@pytest.mark.parametrize("trainer", ["PPO", "MaskablePPO"])
def test_after_ctrl_c_a_model_goes_on_from_a_new_episode(vec, trainer, where):
    kind = PPO if trainer == "PPO" else pytest.importorskip("sb3_contrib").MaskablePPO
    if where == "in the game":
        env = vec(LongMasked(length=99, hook=ctrl_c), 1, **SB3)
    else:
        env = StruckBeforeWaiting(vec(LongMasked(length=99), 1, **SB3))
    model = small(VecNormalize(env, norm_obs=False), kind)
    with pytest.raises(KeyboardInterrupt):
        learn(model)
    with pytest.raises(marlvec.OrderError, match="old observation") as caught:
        learn(model, reset_num_timesteps=False)

    advice = [line.strip() for line in str(caught.value).splitlines() if line.startswith("    ")]
    before = model.num_timesteps
    exec("\n".join(advice), {"model": model, "steps": 12})
    assert model.num_timesteps == before + 12
    assert model.rollout_buffer.observations.reshape(2, 6, 4)[0, :, 1].tolist() == [*range(6)]


# SB3's env.


def test_images_of_a_game_that_draws_none(vec):
    with pytest.warns(marlvec.MarlvecWarning, match='made with render_mode="rgb_array"'):
        assert vec(Game(), 1, **SB3).get_images() == [None, None]
    env = vec(Game(render_mode="rgb_array"), 1, **SB3)
    env.reset()
    assert [image.shape for image in env.get_images()] == [(16, 16, 3)] * 2


def test_replacing_the_venv(vec):
    class Blind(Passing):
        def reset(self):
            return self.venv.reset() * 0

    env = vec(Game(), 1, **SB3)
    with pytest.warns(marlvec.MarlvecWarning, match="Put a VecEnvWrapper around it"):
        env.venv = env.venv
    assert env.reset().any() and not Blind(env).reset().any()


# MAPPO's env.


def test_an_env_that_is_not_marlvecs_for_sb3(vec):
    for env in (DummyVecEnv([Single]), Single(), "CartPole-v1", Game(), vec(Game(), 2)):
        with pytest.raises(marlvec.ArgumentTypeError, match='base_class="stable_baselines3"'):
            MAPPO("MlpPolicy", env)
    model = learn(small(vec(Single(), 1, base_class="stable_baselines3")))
    model.set_env(DummyVecEnv([Single]))
    with pytest.raises(marlvec.ArgumentTypeError, match="found a DummyVecEnv"):
        learn(model)


def test_a_model_without_an_env(vec):
    model = small(vec(Game(), 2, **SB3))
    with pytest.raises(marlvec.ArgumentError, match=r"MAPPO.load\(path, env=env\)"):
        learn(MAPPO.load(saved(model)))
    assert learn(MAPPO.load(saved(model), env=model.env)).num_timesteps == 24


def test_a_wrapper_that_changes_the_number_of_rows(vec):
    halving = Passing(vec(Game(), 2, **SB3))
    halving.num_envs = 2
    with pytest.raises(marlvec.ArgumentError, match=r"rows from 4 to 2.*learners="):
        small(halving)
    assert learn(small(vec(Game(), 2, learners=["p0"], opponent="random", **SB3))).n_envs == 2


def test_a_wrapper_that_changes_the_actions_of_a_game_with_masks(vec):
    with pytest.raises(marlvec.UnsupportedError, match="Wrap the game instead"):
        small(Passing(vec(Masked("info"), 2, **SB3), action_space=spaces.Discrete(4)))

    class Wider(BaseParallelWrapper):
        def action_space(self, agent):
            return spaces.Discrete(4)

        def action_masks(self, agent):
            return [*self.env.mask(agent), 0]

    assert learn(small(vec(Wider(Masked("method")), 2, **SB3))).num_timesteps == 24


# Its critic.

NOT_ALLOWED = {
    "no state": (Shaped(state=None), "state", "no state_space", ["team", "own"]),
    "a state with an image": (Shaped(state=IMAGE), "state", "has an image", ["team", "own"]),
    "images": (Shaped(seen=spaces.Dict(a=IMAGE)), "team", "has an image", ["state", "own"]),
    "unlike copies": ([Shaped(), Shaped(agents=3)], "team", r"rows: \[2, 3\]", ["state", "own"]),
}


@pytest.mark.parametrize(("game", "asked", "cause", "cures"), NOT_ALLOWED.values(), ids=NOT_ALLOWED)
def test_an_input_that_the_spaces_do_not_allow(vec, game, asked, cause, cures):
    env = vec(game, 2, **SB3)
    with pytest.raises(marlvec.UnsupportedError, match=cause) as caught:
        small(env, critic_input=asked)
    for cure in cures:
        assert f'critic_input="{cure}"' in str(caught.value)
        assert learn(small(env, critic_input=cure)).critic_input == cure


@pytest.mark.parametrize("asked", ["global", True, ["state"]])
def test_an_unknown_input(vec, asked):
    with pytest.raises(marlvec.ArgumentError, match='must be "state", "team", "own" or None'):
        small(vec(Game(), 1, **SB3), critic_input=asked)


@pytest.mark.parametrize(
    ("fault", "told"),
    [(NotImplementedError(), "no global state"), (KeyError("map"), "map"), (np.zeros(3), "shape")],
    ids=["missing", "raising", "misshapen"],
)
def test_a_state_that_fails_does_so_before_any_training(make, fault, told):
    env = make(BadState(fault), 3, **SB3)
    model, kept = small(env), Keep()
    with pytest.raises(marlvec.UnsupportedError, match=f'(?s){told}.*"team".*"own"'):
        learn(model, 1, kept)
    assert model.num_timesteps == 0 and not kept.locals
    for cure in ("team", "own"):
        assert learn(small(env, critic_input=cure)).num_timesteps == 36


def test_a_state_that_is_not_finite_spoils_nothing(vec):
    env = vec(BadState(np.array([0, np.inf])), 1, **SB3)
    model = small(env)
    with pytest.raises(marlvec.GameDataError, match="finite"):
        learn(model)
    env.set_attr("fault", np.zeros(2))
    assert np.isfinite(weights(learn(model))).all()


@pytest.mark.parametrize(
    ("critic_input", "other"),
    [("state", Shaped(state=spaces.Discrete(2))), ("team", Shaped(agents=3))],
)
def test_an_env_that_the_critic_was_not_built_for(vec, critic_input, other):
    model = learn(small(vec(Shaped(), 2, **SB3), critic_input=critic_input))
    env = vec(other, 2, **SB3)
    with pytest.raises(marlvec.ArgumentError, match="load_state_dict"):
        learn(MAPPO.load(saved(model), env=env))
    new = small(env, critic_input=critic_input, seed=1)
    new.policy.load_state_dict(model.policy.state_dict())
    assert torch.equal(new.policy.action_net.weight, model.policy.action_net.weight)
    assert learn(new).num_timesteps


@pytest.mark.parametrize(("kind", "built_for"), [(MAPPO, "state"), (PPO, "own")])
def test_loading_cannot_change_the_input(vec, kind, built_for):
    model = learn(small(vec(Game(), 2, **SB3), kind))
    with pytest.raises(marlvec.ArgumentError, match=f"built for critic_input='{built_for}'"):
        MAPPO.load(saved(model), env=model.env, critic_input="team")
    assert MAPPO.load(saved(model), env=model.env).critic_input == built_for


def test_an_env_that_was_never_reset_is_no_fault_of_the_state(vec):
    model = learn(small(vec(Game(), 2, **SB3)))
    model = MAPPO.load(saved(model), env=vec(Game(), 2, **SB3), force_reset=False)
    with pytest.raises(marlvec.OrderError, match="before reset"):
        learn(model, reset_num_timesteps=False)
    assert learn(model, reset_num_timesteps=False).num_timesteps == 48


def policy_whose_critic_is(name, has_a_decoy=False):
    class Body(torch.nn.Module):
        latent_dim_pi = latent_dim_vf = 4

        def __init__(self):
            super().__init__()
            self.add_module(name, torch.nn.Linear(4, 4))
            if has_a_decoy:
                self.value_net = torch.nn.Linear(4, 4)

        def forward(self, features):
            return self.forward_actor(features), self.forward_critic(features)

        def forward_actor(self, features):
            return features

        def forward_critic(self, features):
            return getattr(self, name)(features)

    class Policy(ActorCriticPolicy):
        def _build_mlp_extractor(self):
            self.mlp_extractor = Body()

    return Policy


@pytest.mark.parametrize("has_a_decoy", [False, True])
def test_a_policy_whose_critic_has_another_name(vec, has_a_decoy):
    env, policy = vec(Game(), 2, **SB3), policy_whose_critic_is("judge", has_a_decoy)
    with pytest.raises(marlvec.UnsupportedError, match=r'mlp_extractor.value_net.*"own"'):
        learn(small(env, policy=policy))
    assert learn(small(env, policy=policy, critic_input="own")).num_timesteps == 24
    assert learn(small(env, policy=policy_whose_critic_is("value_net"))).critic_input == "state"


# Its masks.


def test_masks_that_do_not_fit(vec):
    env = vec(Masked("info"), 2, **SB3)
    model, observations = small(env), env.reset()
    with pytest.raises(marlvec.ArgumentError, match=r"need shape \(4, 3\).*env.action_masks\(\)"):
        model.predict(observations, action_masks=np.ones(3))
    actions, _ = model.predict(observations, action_masks=env.action_masks())
    assert actions.tolist() == observations[:, 2].tolist()

    model = small(vec(Shaped(moves=VECTOR), 1, **SB3))
    with pytest.raises(marlvec.ArgumentError, match="Leave action_masks out"):
        model.predict(np.zeros(3), action_masks=np.ones(3))
    assert model.predict(np.zeros(3))[0].shape == (3,)


def test_a_policy_that_does_not_call_its_action_net(vec):
    class Bypassing(ActorCriticPolicy):
        def _get_action_dist_from_latent(self, latent):
            return self.action_dist.proba_distribution(latent @ self.action_net.weight.T)

    class Calling(ActorCriticPolicy):
        def _get_action_dist_from_latent(self, latent):
            return self.action_dist.proba_distribution(self.action_net(latent))

    env = vec(Masked("info"), 2, **SB3)
    with pytest.raises(marlvec.UnsupportedError, match=r"Let self\.action_net compute"):
        learn(small(env, policy=Bypassing))
    assert learn(small(env, policy=Calling)).num_timesteps == 24


# Teams.


def models_of(envs):
    return {team: small(env, PPO) for team, env in envs.items()}


def test_a_team_with_unlike_spaces():
    game, everyone = Sides(size=1, unlike=True), {"all": ["red_0", "blue_0"]}
    with pytest.raises(marlvec.UnlikeSpacesError, match="Part them with teams="):
        team_envs(game, 1, teams=everyone)
    with team_envs(game, 1, teams={"a": ["red_0"], "b": ["blue_0"]}) as envs:
        learn_together(models := models_of(envs), 6)
    assert [model.num_timesteps for model in models.values()] == [6, 6]


@pytest.mark.parametrize("blue", [{}, {"blue": "random"}], ids=["missing", "no model"])
def test_a_team_that_is_not_to_learn(blue):
    with team_envs(Sides(), 1) as envs, pytest.raises(marlvec.MarlvecError, match="learners="):
        learn_together({"red": small(envs["red"], PPO), **blue}, 6)
    with team_envs(Sides(), 1, learners=["red"], opponent="random") as envs:
        learn_together(models := models_of(envs), 6)
    assert models["red"].num_timesteps == 12


def test_a_teams_model_that_was_loaded_without_its_env():
    with team_envs(Sides(), 1) as envs:
        models = models_of(envs)
        with pytest.raises(marlvec.ArgumentError, match=r"load it with env=envs\['red'\]"):
            learn_together({**models, "red": PPO.load(saved(models["red"]))}, 6)
        models["red"] = PPO.load(saved(models["red"]), env=envs["red"])
        learn_together(models, 6)
    assert models["red"].num_timesteps == 12


def test_a_teams_model_that_learns_alone():
    with team_envs(Sides(), 1) as envs:
        models = {team: small(env) for team, env in envs.items()}
        with pytest.raises(marlvec.OrderError, match=r"learn_together.*marlvec\.evaluate"):
            learn(models["red"])
        learn_together(models, 6)
    assert [model.num_timesteps for model in models.values()] == [12, 12]
    assert list(marlvec.evaluate(Sides(), models, games=2).lengths) == [3, 3]


def test_a_teams_env_that_is_pickled():
    with team_envs(Sides(), 1) as envs:
        with pytest.raises(marlvec.UnsendableError, match=r"model\.save.*team_envs again"):
            pickle.dumps(envs["red"])
        files = {team: saved(small(env)) for team, env in envs.items()}
    with team_envs(Sides(), 1) as envs:
        models = {team: MAPPO.load(files[team], env=env) for team, env in envs.items()}
        learn_together(models, 6)
    assert [model.num_timesteps for model in models.values()] == [12, 12]


def test_one_callback_for_two_teams():
    with team_envs(Sides(), 1) as envs:
        models, kept = models_of(envs), {team: Keep() for team in envs}
        with pytest.raises(marlvec.ArgumentError, match="Make one for each team"):
            learn_together(models, 6, dict.fromkeys(envs, Keep()))
        learn_together(models, 6, kept)
    assert [len(each.steps) for each in kept.values()] == [6, 6]


def test_a_callback_that_evaluates_on_a_teams_env():
    with team_envs(Sides(), 1) as envs:
        models = {team: small(env) for team, env in envs.items()}
        on_the_env = callbacks.EvalCallback(envs["red"], eval_freq=2, warn=False)
        with pytest.raises(marlvec.OrderError, match="GameEvalCallback"):
            learn_together(models, 6, {"red": on_the_env})
        scoring = GameEvalCallback(Sides(), opponent="random", games=2, eval_freq=6, verbose=0)
        learn_together(models, 6, {"red": scoring})
    assert len(scoring.evaluations_results) == 1


def test_too_few_steps_for_a_rollout():
    with team_envs(Sides(), 1, learners=["red"], opponent="random") as envs:
        models = models_of(envs)
        before = weights(models["red"])
        with pytest.warns(marlvec.MarlvecWarning, match="takes 6 steps.*Raise steps"):
            learn_together(models, 5)
        assert np.array_equal(weights(models["red"]), before)
        learn_together(models, 6)
        assert not np.array_equal(weights(models["red"]), before)


def test_shuffled_seats_are_for_one_model(vec):
    with pytest.raises(marlvec.ArgumentError, match="concat_vec_envs with one model"):
        team_envs(Nim(5), 2, shuffle_seats=True)
    env = vec(Nim(5), 2, learners=["first"], opponent="random", shuffle_seats=True, **SB3)
    assert learn(small(env)).num_timesteps == 12


def test_a_progress_bar_without_its_packages(monkeypatch):
    monkeypatch.setattr(callbacks, "tqdm", None)  # as SB3 leaves it when the import fails
    with team_envs(Sides(), 1) as envs, pytest.raises(ImportError, match="pip install tqdm rich"):
        learn_together(models_of(envs), 6, progress_bar=True)
