"""The model: how it is set up, collects a rollout, learns from it, and is saved."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import explained_variance, obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from ...._batch.spaces import Array, mask_width
from ...._errors import ArgumentError, ArgumentTypeError, UnsupportedError, log
from ...._interfaces.sb3 import SB3VecEnv
from ...._opponents.masking import LEARNED_WITH_MASKS, predict_with_masks
from ..team_envs import TeamEnv
from .critic import CriticExtension
from .critic_input import choose, open_input
from .losses import actor_losses, value_loss
from .rollout import Critic, Rollout, minibatches

_Model = TypeVar("_Model", bound="MAPPO")
_Figures = defaultdict[str, list[float]]  # by the name in the log, a value for each minibatch


class MAPPO(PPO):
    """SB3's `PPO` for several agents: it has a central critic, and knows of deaths and masks.

    It takes PPO's arguments and `critic_input`. [The guide](mappo.md) says when it helps.

    | `critic_input` | the critic sees the row's own observation, and | it needs |
    |---|---|---|
    | `"state"` | the `state()` of the row's copy | a `state_space` without images |
    | `"team"` | what this env's other rows in the same copy observe | no images, and equal copies |
    | `"own"` | nothing more | |
    | `None` | the first of these three that the spaces allow | |

    | subject | behaviour |
    |---|---|
    | The actor | It sees only the row's own observation, so playing needs no state. |
    | The critic's extra input | It is flattened, and scaled by statistics that `save` stores. |
    | Rows that do not act | They count in the critic's loss, and not in the actor's. |
    | Masks | If the game has them, the model obeys them, and so does a frozen copy of it. |
    | An interrupted `learn` | The next `learn` starts new episodes. |

    Args:
        policy: As for `PPO`: `"MlpPolicy"`, `"MultiInputPolicy"`, `"CnnPolicy"` or a class.
        env: An env from `concat_vec_envs(..., base_class="stable_baselines3")` or from
            [`team_envs`][marlvec.sb3.team_envs]. It may lie under SB3's wrappers.
        *args: PPO's other arguments.
        critic_input: What the critic sees. With one row in each copy, `"team"` is `"own"`. The
            choice that `None` makes is logged at level `INFO`, and printed if `verbose` is 1.
        **kwargs: PPO's other arguments.

    Attributes:
        critic_input: `"state"`, `"team"` or `"own"`, whichever is in use.

    Raises:
        ArgumentTypeError: The env is not marlvec's.
        ArgumentError: A wrapper changes the number of rows, or `critic_input` is unknown.
        UnsupportedError: The spaces do not allow this `critic_input`.

    Example:
        >>> game = marlvec.mpe.simple_spread()
        >>> with marlvec.concat_vec_envs(game, 2, base_class="stable_baselines3") as env:
        ...     model = marlvec.sb3.MAPPO("MlpPolicy", env, n_steps=8, batch_size=48).learn(48)
        >>> model.critic_input
        'state'
    """

    _rollout: Rollout  # the last one collected

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: VecEnv | None,
        *args: Any,
        critic_input: Literal["state", "team", "own"] | None = None,
        **kwargs: Any,
    ) -> None:
        if env is not None and not isinstance(env, VecEnv):
            raise _foreign(env)
        # Saved models hold these four attributes, so their names must not change.
        self.critic_input: str | None = critic_input
        self._built_for: str | None = None  # the critic_input, once the networks are built
        self._extra_shape: list[int] | None = None  # that of the critic's extra input, if any
        self._obeys_masks = False
        super().__init__(policy, env, *args, **kwargs)  # type: ignore[arg-type]

    # Setting up. `load` puts the saved attributes in place before it calls `_setup_model`.

    def _setup_model(self) -> None:
        if self._built_for is None and (self.env is None or self.num_timesteps):
            self._built_for = "own"  # `load` has opened a file that PPO saved
            self.critic_input = self.critic_input or "own"
        if self._built_for is None:
            self._choose_critic_input()
        elif self.critic_input != self._built_for:
            raise ArgumentError(
                f"this model's critic was built for critic_input={self._built_for!r}, which cannot "
                "be changed. Load the model without critic_input, or make a new model."
            )
        super()._setup_model()
        setattr(self.policy, LEARNED_WITH_MASKS, self._obeys_masks)
        self._critic_extension = None
        if self._extra_shape is not None:
            entries, width = self._extra_shape
            rate = self.lr_schedule(1)
            self._critic_extension = CriticExtension(self.policy, entries, width, rate)

    def _choose_critic_input(self) -> None:
        games = _games_beneath(self.env)
        chosen = self._check(self.critic_input, games)
        if self.critic_input is None:
            log.info('MAPPO is using critic_input="%s"', chosen)
            if self.verbose >= 1:
                print(f'Using critic_input="{chosen}"')
        self.critic_input = self._built_for = chosen
        if reader := open_input(chosen, games, self.observation_space):
            self._extra_shape = reader.shape
        self._obeys_masks = self._find_masks(games)  # now, as it may play before it has learned

    def _check(self, critic_input: str | None, games: Any) -> str:
        scales_images = self.policy_kwargs.get("normalize_images", True)
        return choose(critic_input, games, self.observation_space, scales_images=scales_images)

    def _find_masks(self, games: Any) -> bool:
        if not (mask_width(games.action_space) and games.has_attr("action_masks")):
            return False
        if self.action_space != games.action_space:
            raise UnsupportedError(
                f"the game's action masks are for {games.action_space}, but a wrapper of the "
                f"vector env changes that to {self.action_space}. Wrap the game instead, and give "
                "that wrapper an action_masks() method."
            )
        return True

    def _open_critic(self, games: Any) -> Critic | None:
        """The env may be another than the model was made with, after `load` or `set_env`."""
        critic_input = self._check(self._built_for, games)
        reader = open_input(critic_input, games, self.observation_space)
        if (reader and reader.shape) != self._extra_shape:
            raise ArgumentError(
                f"this model's critic was built for another {self._built_for} than this env has: "
                f"the size of the {self._built_for} differs. To go on with the actor alone, make "
                "a new model and call new.policy.load_state_dict(model.policy.state_dict())."
            )
        if reader is None or self._critic_extension is None:
            return None
        return Critic(reader, self._critic_extension)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        """Finds what is wrong with the env before any callback has begun."""
        games = _games_beneath(self.env)
        critic = self._open_critic(games)
        result = super()._setup_learn(*args, **kwargs)
        self._obeys_masks = self._find_masks(games)
        setattr(self.policy, LEARNED_WITH_MASKS, self._obeys_masks)
        if critic is not None:
            critic.reader.read(self._last_obs)
        return result

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rollout", "_critic_extension"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts, variables = super()._get_torch_save_params()
        if self._critic_extension is not None:
            state_dicts = [*state_dicts, "_critic_extension", "_critic_extension.optimizer"]
        return state_dicts, variables

    # Playing.

    def predict(
        self,
        observation: Array | dict[str, Array],
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
        action_masks: Array | None = None,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        """Chooses actions as PPO's `predict` does, among the legal ones.

        Args:
            observation: One observation or a batch, as the model's env returns them.
            state: Unused. In SB3 it is a recurrent policy's memory, and not the game's state.
            episode_start: Unused.
            deterministic: Whether to take the best action. Otherwise it is sampled.
            action_masks: The legal actions, as `env.action_masks()` returns them. By default all.

        Returns:
            The action or the batch of actions, and `state`.

        Raises:
            ArgumentError: The masks do not fit the observations or the action space.
        """
        return predict_with_masks(  # type: ignore[no-any-return]
            self.policy, observation, state, episode_start, deterministic, action_masks=action_masks
        )

    # Learning.

    def learn(
        self: _Model,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "MAPPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> _Model:
        """Trains as PPO's `learn` does.

        After Ctrl-C, an error or a callback that returns `False`, the next call starts new
        episodes, even with `reset_num_timesteps=False`.

        Args:
            total_timesteps: Steps, summed over the rows. Rows that do not act count too.
            callback: As for PPO.
            log_interval: The number of rollouts from one entry in the log to the next.
            tb_log_name: The run's name in TensorBoard.
            reset_num_timesteps: `False` goes on from the last call.
            progress_bar: Whether to show one. It needs tqdm and rich.

        Returns:
            The model.

        Raises:
            ArgumentError: The env's state or team has another size than the model was made for.
            UnsupportedError: The critic is to see the state, and the game's `state()` raises.
        """
        tracks_gradients = torch.is_grad_enabled()
        try:
            return super().learn(
                total_timesteps,
                callback,
                log_interval,
                tb_log_name,
                reset_num_timesteps,
                progress_bar,
            )
        except BaseException:
            # Ctrl-C at the end of a `with torch.no_grad()` block leaves gradients switched off.
            torch.set_grad_enabled(tracks_gradients)
            self._abandon_episodes()
            raise

    def _abandon_episodes(self) -> None:
        """Has the next `learn` reset the env. For a team's env, `learn_together` decides that."""
        if self.env is not None and not isinstance(self.env.unwrapped, TeamEnv):
            self._last_obs = None

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: RolloutBuffer,
        n_rollout_steps: int,
    ) -> bool:
        """Plays one rollout into the buffer. `learn` calls this.

        Args:
            env: The model's env.
            callback: It finds PPO's variables in its `locals`.
            rollout_buffer: The buffer to fill.
            n_rollout_steps: The number of steps for each row.

        Returns:
            `False` if the callback stopped the training.
        """
        games = _games_beneath(env)
        critic = self._open_critic(games)
        rollout = Rollout(self.policy, games, n_rollout_steps, critic, masked=self._obeys_masks)
        self._rollout = rollout
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        if self.use_sde:
            self.policy.reset_noise(env.num_envs)
        callback.on_rollout_start()

        # Callbacks read these variables by name, so the names are PPO's.
        for n_steps in range(n_rollout_steps):
            if self.use_sde and self.sde_sample_freq > 0 and n_steps % self.sde_sample_freq == 0:
                self.policy.reset_noise(env.num_envs)
            last_obs: Any = self._last_obs
            obs_tensor = obs_as_tensor(last_obs, self.device)
            actions, values, log_probs = rollout.act(n_steps, last_obs, obs_tensor)
            actions = actions.cpu().numpy()
            clipped_actions = self._within_bounds(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs

            callback.update_locals(locals())
            if not callback.on_step():
                self._abandon_episodes()
                return False
            self._update_info_buffer(infos, dones)

            truncated, last_values = rollout.values_at_time_limits(new_obs, dones, infos)
            rewards[truncated] += self.gamma * last_values
            starts: Any = self._last_episode_starts
            rollout_buffer.add(last_obs, actions, rewards, starts, values, log_probs)
            self._last_obs = new_obs  # type: ignore[assignment]
            self._last_episode_starts = dones

        values = rollout.values_now(new_obs)
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=dones)
        n_steps = n_rollout_steps
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _within_bounds(self, actions: Array) -> Array:
        if not isinstance(self.action_space, spaces.Box):
            return actions
        if self.policy.squash_output:
            return self.policy.unscale_action(actions)
        return np.asarray(actions.clip(self.action_space.low, self.action_space.high))

    def train(self) -> None:
        """Learns from the last rollout. `learn` calls this."""
        self.policy.set_training_mode(True)
        self._update_learning_rate([network.optimizer for network in self._networks()])
        figures: _Figures = defaultdict(list)
        for epoch in range(self.n_epochs):
            figures["approx_kl"].clear()  # PPO logs that of the last epoch
            self._n_updates += 1
            if not self._train_one_epoch(figures):
                if self.verbose >= 1:
                    kl = figures["approx_kl"][-1]
                    print(f"Stopping the update in epoch {epoch}, as approx_kl reached {kl:.2f}")
                break
        self._record(figures)

    def _train_one_epoch(self, figures: _Figures) -> bool:
        """Returns False if the policy has moved further than `target_kl` allows."""
        networks = self._networks()
        weights = [weight for network in networks for weight in network.parameters()]
        for samples, places in minibatches(self.rollout_buffer, self.batch_size):
            loss = self._loss(samples, places, figures)
            kls = figures["approx_kl"]
            if self.target_kl is not None and kls and kls[-1] > 1.5 * self.target_kl:
                return False
            for network in networks:
                network.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, self.max_grad_norm)
            for network in networks:
                network.optimizer.step()
        return True

    def _loss(self, samples: Any, places: Array, figures: _Figures) -> Any:
        """The loss of one minibatch, whose parts it adds to `figures`."""
        actions = samples.actions
        if isinstance(self.action_space, spaces.Discrete):
            actions = actions.long().flatten()
        rollout = self._rollout
        values, log_prob, entropy = rollout.evaluate_actions(samples.observations, actions, places)
        critic_loss = value_loss(samples, values, self._scheduled(self.clip_range_vf))
        figures["value_loss"].append(critic_loss.item())
        loss = self.vf_coef * critic_loss
        acted = rollout.acted(places)
        if acted.any():
            clip_range = self._scheduled(self.clip_range)
            actor = actor_losses(
                samples, log_prob, entropy, acted, clip_range, normalize=self.normalize_advantage
            )
            loss = actor.policy_gradient_loss + self.ent_coef * actor.entropy_loss + loss
            for name, value in actor._asdict().items():
                figures[name].append(value.item())
        figures["loss"] = [loss.item()]  # PPO logs that of the last minibatch
        return loss

    def _record(self, figures: _Figures) -> None:
        """Logs what PPO logs. A rollout in which no row acted has no figures for the actor."""
        record, buffer = self.logger.record, self.rollout_buffer
        for name, values in figures.items():
            if values:
                record(f"train/{name}", np.mean(values))
        explained = explained_variance(buffer.values.flatten(), buffer.returns.flatten())
        record("train/explained_variance", explained)
        if hasattr(self.policy, "log_std"):
            record("train/std", self.policy.log_std.exp().mean().item())
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        record("train/clip_range", self._scheduled(self.clip_range))
        if self.clip_range_vf is not None:
            record("train/clip_range_vf", self._scheduled(self.clip_range_vf))

    def _networks(self) -> list[Any]:
        """All that learns. Each has an optimiser."""
        if self._critic_extension is None:
            return [self.policy]
        return [self.policy, self._critic_extension]

    def _scheduled(self, schedule: Any) -> Any:
        """A schedule's value at this point of the training, or None if there is no schedule."""
        if schedule is None:
            return None
        return schedule(self._current_progress_remaining)


def _games_beneath(env: Any) -> Any:
    """marlvec's own env under the wrappers of `env`, whose rows must be the same."""
    if env is None:
        raise ArgumentError("this model has no env to learn in. Use MAPPO.load(path, env=env).")
    games = env.unwrapped
    if not isinstance(games, SB3VecEnv | TeamEnv):
        raise _foreign(games)
    if env.num_envs != games.num_envs:
        raise ArgumentError(
            f"a wrapper changes the number of rows from {games.num_envs} to {env.num_envs}, so "
            "MAPPO cannot tell which agent each row is. Leave that wrapper out. To train only "
            "some agents, pass learners=[...] and an opponent to concat_vec_envs."
        )
    return games


def _foreign(env: Any) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"MAPPO needs marlvec's env for Stable-Baselines3, but found a {type(env).__name__}. Use "
        'marlvec.concat_vec_envs(game, 8, base_class="stable_baselines3").'
    )
