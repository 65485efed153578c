"""MAPPO computes the right numbers: PPO's where it should, and those worked out by hand."""

import numpy as np
import pytest
import torch
from games import Comings, Game, Masked, at
from gymnasium import spaces
from mappo_games import IMAGE, VECTOR, Flat, Shaped, die, fail
from mappo_helpers import SB3, Keep, learn, small, weights
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import marlvec
from marlvec.sb3 import MAPPO

pytestmark = pytest.mark.usefixtures("one_torch_thread")

# With critic_input="own", it is PPO.

LIKE_PPO = {
    "discrete": ({}, {}),
    "continuous": ({"moves": VECTOR}, {}),
    "gSDE": (
        {"moves": VECTOR},
        {"use_sde": True, "sde_sample_freq": 2, "policy_kwargs": {"squash_output": True}},
    ),
    "several choices": ({"moves": spaces.MultiDiscrete([2, 3])}, {"clip_range_vf": 0.01}),
    "bits": ({"moves": spaces.MultiBinary(2)}, {"normalize_advantage": False}),
    "a number": ({"seen": spaces.Discrete(4)}, {"clip_range": lambda left: 0.01 + left / 10}),
    "a dict": ({"seen": spaces.Dict(a=VECTOR, b=spaces.Discrete(3))}, {"target_kl": 1e-3}),
    "an image": ({"seen": IMAGE}, {"policy": "CnnPolicy", "learning_rate": 1e-4}),
    "an image in a dict": ({"seen": spaces.Dict(a=VECTOR, b=IMAGE)}, {"learning_rate": 1e-4}),
}


@pytest.mark.parametrize(("shape", "settings"), LIKE_PPO.values(), ids=LIKE_PPO)
def test_its_updates_and_its_log_equal_ppos(vec, shape, settings):
    settings = {"n_epochs": 3, "batch_size": 8, "ent_coef": 0.1, "learning_rate": 0.01} | settings
    models = []
    for kind, more in ((PPO, {}), (MAPPO, {"critic_input": "own"})):
        model = small(vec(Shaped(length=4, **shape), 2, **SB3), kind, **settings, **more)
        before = weights(model)
        models.append(learn(model, 2))
    ppo, mappo = models
    assert abs(weights(mappo) - before).max() > 1e-4
    np.testing.assert_allclose(weights(mappo), weights(ppo), atol=2e-5)
    assert "train/approx_kl" in ppo.logger.name_to_value
    assert mappo.logger.name_to_value == pytest.approx(ppo.logger.name_to_value, abs=1e-3)


# Advantages and returns.


def set_critic(model, observation, extra=()):
    """Makes the value a weighted sum of the observation and of the unscaled extra input."""
    with torch.no_grad():
        model.policy.value_net.weight[:] = torch.tensor(observation)
        model.policy.value_net.bias[:] = 0
        if extra:
            model._critic_extension.weight[:] = torch.tensor(extra)
            model._critic_extension.statistics.count = 1e15  # so it keeps mean 0 and variance 1


def linear(env, n_steps, critic_input, gae_lambda=1.0):
    settings = {"gamma": 0.5, "gae_lambda": gae_lambda, "policy_kwargs": {"net_arch": []}}
    return small(env, n_steps=n_steps, critic_input=critic_input, **settings)


def rollout(model):
    learn(model, 1, kept := Keep())
    return kept


def test_a_death_an_agent_that_joins_and_a_time_limit(vec):
    """p0 dies in step 2, p1 plays on, p2 joins in step 3, and step 5 is the time limit."""
    model = linear(vec(Comings(), 1, black_death=True, **SB3), 5, "own", gae_lambda=0.5)
    set_critic(model, [1.0, 0, 0, 0])
    kept = rollout(model)
    # The value is the observation: the step's number, or 0 for an absent agent. The last is 6.
    assert kept.values.T.tolist() == [[1, 2, 3, 0, 0], [1, 2, 3, 4, 5], [0, 0, 0, 4, 5]]
    # The errors, reward + value after / 2 - value before, are
    #   p0: 1, 0.5, -3, 0, 0      p1: 1, 0.5, 0, -0.5, -1      p2: 0, 0, 3, -0.5, -1
    # and an advantage is its error plus a quarter of the next advantage.
    advantages = [
        [0.9375, -0.25, -3, 0, 0],
        [1.11328125, 0.453125, -0.1875, -0.75, -1],
        [0.17578125, 0.703125, 2.8125, -0.75, -1],
    ]
    assert kept.advantages.T.tolist() == advantages
    assert kept.returns.T.tolist() == (advantages + kept.values.T).tolist()


class Legacy(Comings):
    """p0, which died in step 2, is paid 8 in step 4."""

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        if self.t == 4:
            rewards["p0"] = 8
        return observations, rewards, *rest


def test_a_reward_after_death_counts_for_the_earlier_moves(vec):
    model = linear(vec(Legacy(), 1, black_death=True, **SB3), 5, "state")
    set_critic(model, [0.0, 0, 0, 0], extra=[0, 1.0])  # the value is the steps that have passed
    kept = rollout(model)
    # Its rewards are 1, 1, 0, 8, 0. It had died, so the time limit adds no value.
    assert kept.returns[:, 0].tolist() == [2.5, 3, 4, 8, 0]
    assert kept.advantages[:, 0] == pytest.approx([2.5, 2, 2, 5, -4])


def test_a_time_limit_is_valued_with_the_last_state_of_the_rows_own_copy(make):
    model = linear(make(Flat(size=1, length=2), 2, **SB3), 3, "state")
    set_critic(model, [0.0, 0, 0], extra=[4.0, 2.0])  # 4 * seed + 2 * step
    kept = rollout(model)
    # Copy 0 ends with the value 4, and the rollout stops at the value 2. Copy 1 has 4 more.
    assert pytest.approx(np.repeat([[0, 2, 0], [4, 6, 4]], 2, axis=0), abs=1e-5) == kept.values.T
    assert pytest.approx(np.repeat([[2.5, 3, 2], [3.5, 5, 4]], 2, axis=0)) == kept.returns.T


def test_a_time_limit_is_valued_with_the_teams_last_observations(vec):
    model = linear(vec(Flat(size=1, length=2), 2, **SB3), 3, "team")
    set_critic(model, [0.0, 0, 0], extra=[4.0, 2.0, 8.0])  # the other's seed, step and place
    kept = rollout(model)
    assert kept.values[0] == pytest.approx([8, 0, 12, 4], abs=1e-5)
    assert kept.returns[1] == pytest.approx([1 + 12 / 2, 1 + 4 / 2, 1 + 16 / 2, 1 + 8 / 2])


def test_the_team_is_seen_as_the_wrappers_show_it(vec):
    env = VecFrameStack(vec(Flat(size=1, length=2), 1, **SB3), 2)
    model = linear(env, 2, "team")
    set_critic(model, [0.0] * 6, extra=[0, 2.0, 0, 0, 4.0, 0])  # the steps in its two frames
    assert rollout(model).returns[1] == pytest.approx([1 + (2 * 1 + 4 * 2) / 2] * 2)


@pytest.mark.parametrize(
    ("fault", "options"),
    [(fail, {"restart_on": (ConnectionError,)}), (die, {"num_cpus": 2})],
    ids=["the game raises", "the worker dies"],
)
@pytest.mark.parametrize(("critic_input", "extra"), [("state", [0, 2.0]), ("team", [0, 2.0, 0])])
def test_a_restart_ends_an_episode_at_its_last_good_value(vec, fault, options, critic_input, extra):
    game = Flat(size=1, length=9, hook=at(3, fault, seed=0))
    env = vec(game, 2, max_restarts=1, **options, **SB3)
    model = linear(env, 4, critic_input)
    set_critic(model, [0.0, 0, 0], extra)  # twice the step
    kept = rollout(model)
    assert env.restarts == 1
    # Copy 0 loses step 3, which pays nothing and leaves the value 4. Then a new episode begins.
    assert kept.values[:, 0] == pytest.approx([0, 2, 4, 0], abs=1e-5)
    assert kept.returns[:, 0] == pytest.approx([2, 2, 2, 2])
    assert kept.returns[:, 2] == pytest.approx([2.375, 2.75, 3.5, 5])


def test_the_last_values_of_a_step_take_one_forward_pass(vec):
    model = small(vec(Game(length=3), 16, **SB3), n_steps=4)
    sizes = []
    model.policy.value_net.register_forward_hook(lambda _, __, values: sizes.append(len(values)))
    learn(model)
    assert sizes == [32] * (4 + 1 + 1) + [128]  # the steps, the time limit, the end, the update


def test_the_update_shows_the_policy_what_it_saw_when_it_acted(vec):
    """Before the first gradient step, the policy must repeat its values and probabilities."""
    for critic_input in ("state", "team"):
        env = VecNormalize(vec(Masked("info", deaths=True), 3, black_death=True, **SB3))
        model = small(env, critic_input=critic_input, learning_rate=0.0)
        torch.nn.init.normal_(model._critic_extension.weight)
        kept, logged = rollout(model), model.logger.name_to_value
        assert logged["train/value_loss"] == pytest.approx(np.mean(kept.advantages**2), rel=1e-4)
        assert logged["train/approx_kl"] == logged["train/entropy_loss"] == 0  # one move is legal


# Rows that do not act.


def gradients(vec, tamper):
    """The actor's and the critic's, after `tamper(buffer, absent)` has changed a rollout."""
    env = vec(Comings(), 2, black_death=True, **SB3)
    model = small(env, n_steps=5, ent_coef=0.1, max_grad_norm=1e9)
    absent = np.tile([[0, 0, 1], [0, 0, 1], [1, 0, 1], [1, 0, 0], [1, 0, 0]], 2).astype(bool)

    class Tamper(Keep):
        def _on_rollout_end(self):
            tamper(self.model.rollout_buffer, absent)

    policy = learn(model, 1, Tamper()).policy
    actor = [*policy.mlp_extractor.policy_net.parameters(), *policy.action_net.parameters()]
    critic = policy.value_net.parameters()
    return [torch.cat([weight.grad.flatten() for weight in part]) for part in (actor, critic)]


def test_an_absent_row_reaches_the_critics_gradient_and_not_the_actors(vec):
    def change_absent_rows(buffer, absent):
        buffer.observations[absent] = 7
        buffer.advantages[absent] = 1000
        buffer.log_probs[absent] = -1000

    def change_acting_rows(buffer, absent):
        buffer.observations[~absent] = 7

    actor, critic = gradients(vec, lambda buffer, absent: None)
    same_actor, other_critic = gradients(vec, change_absent_rows)
    assert actor.any() and torch.equal(actor, same_actor)
    assert not torch.allclose(critic, other_critic)
    assert not torch.allclose(actor, gradients(vec, change_acting_rows)[0])


def test_minibatches_with_one_acting_row_or_none_give_no_nan(vec, monkeypatch):
    model = small(vec(Comings(), 1, black_death=True, **SB3), n_steps=10, batch_size=2, n_epochs=2)
    counts, loss = set(), model._loss

    def counting(samples, places, figures):
        counts.add(int(model._rollout.acted(places).sum()))
        return loss(samples, places, figures)

    monkeypatch.setattr(model, "_loss", counting)
    learn(model)
    assert counts == {0, 1, 2}
    assert np.isfinite(weights(model)).all()
    assert np.isfinite(list(model.logger.name_to_value.values())).all()


def test_a_rollout_in_which_nobody_acts_leaves_the_actor_alone(vec):
    env = vec(Comings(), 2, learners=["p2"], opponent="random", black_death=True, **SB3)
    model = small(env, n_steps=3, target_kl=0.1)  # p2 first acts in step 4
    actor, before = model.policy.action_net.weight.clone(), weights(model)
    learn(model)
    assert torch.equal(model.policy.action_net.weight, actor)
    assert np.isfinite(weights(model)).all() and (weights(model) != before).any()


# The critic's extra input.


class Scaled(Game):
    def state(self):
        return super().state() * [1, self.factor]


def test_the_state_changes_the_values_and_no_action(vec):
    runs = []
    for factor in (1, -1):
        game = Scaled()
        game.factor = factor
        model = small(vec(game, 4, **SB3), critic_input="state")
        torch.nn.init.normal_(model._critic_extension.weight)
        runs.append(rollout(model))
    assert np.array_equal(runs[0].actions, runs[1].actions) and runs[0].actions.std() > 0.5
    assert not np.allclose(runs[0].values, runs[1].values)


def test_the_state_is_scaled_by_its_running_statistics(vec):
    model = linear(vec(Game(length=4), 3, **SB3), 4, "state")
    with torch.no_grad():
        set_critic(model, [0.0, 0, 0, 0])
        model._critic_extension.weight[:] = torch.tensor([1.0, 0])
    kept = rollout(model)
    statistics = model._critic_extension.statistics  # of seeds 0 to 2, and steps 0 to 3
    assert statistics.mean == pytest.approx([1, 1.5], rel=1e-3)
    assert statistics.var == pytest.approx([2 / 3, 1.25], rel=1e-3)
    assert kept.values[-1, ::2] == pytest.approx(np.array([-1, 0, 1]) * 1.5**0.5, abs=1e-3)


class Chosen(Game):
    def __init__(self):
        super().__init__()
        self.state_space = spaces.Dict(
            a=spaces.Discrete(3, start=1),
            b=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[0, 5]), spaces.MultiBinary(2)]),
            c=spaces.Box(0, 9, (2, 1)),
        )

    def state(self):
        return {"a": 2, "b": ([1, 5], [0, 1]), "c": np.float32([[7], [8]])}


def test_a_nested_state_is_flattened_as_gymnasium_does(vec):
    game = Chosen()
    model = learn(small(vec(game, 2, **SB3)))
    flat = spaces.flatten(game.state_space, game.state())
    assert model._critic_extension.statistics.mean == pytest.approx(flat, abs=1e-3)


class Secret(marlvec.ArrayGame):
    """The reward is a number that only the state and the other agent's observation show."""

    possible_agents = ["a", "b"]
    state_space = spaces.Box(-1, 1, (2,))

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def allocate(self, copies):
        self.secret, self.yes = np.zeros(copies), np.ones(copies, bool)

    def reset(self, copies, generators, options):
        self.secret[copies] = [rng.uniform(-1, 1) for rng in generators]

    def step(self, actions):
        return dict.fromkeys("ab", self.secret.copy()), self.yes, ~self.yes

    def observe(self):
        return {"a": np.zeros((len(self.yes), 2)), "b": self.state()}

    def state(self):
        return np.c_[self.secret, self.yes]


@pytest.mark.parametrize(
    ("critic_input", "least", "most"), [("state", 0.9, 1), ("team", 0.9, 1), ("own", 0.3, 0.7)]
)
def test_the_critic_learns_what_only_its_extra_input_shows(vec, critic_input, least, most):
    settings = {"n_steps": 2, "n_epochs": 10, "learning_rate": 0.02}
    model = learn(small(vec(Secret(), 64, **SB3), critic_input=critic_input, **settings), 8)
    assert least < model.logger.name_to_value["train/explained_variance"] <= most


def test_the_layout_changes_no_weight(vec, make):
    def trained(build):
        env = build(Masked("info", deaths=True), 3, black_death=True, **SB3)
        return weights(learn(small(env), 2))

    assert np.array_equal(trained(make), trained(vec))
