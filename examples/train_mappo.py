"""MAPPO in plain torch on 128 copies of simple_spread, as an array game.

The agents share one actor, which sees a row's observation and whose row it is. The critic sees a
copy's global state, and predicts the team's return. With mpe2's `simple_spread_v4.parallel_env()`
as the game, the script trains the very same policy, more slowly.
"""

import argparse

import numpy as np
import torch
from torch import nn

import marlvec

COPIES, ROLLOUT, STEPS = 128, 25, 384_000
EPOCHS, MINIBATCHES, LEARNING_RATE = 3, 8, 5e-3
GAMMA, LAMBDA, CLIP, ENTROPY = 0.9, 0.6, 0.2, 0.02


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
    )


def by_copy(rows):
    """Rows go copy by copy, so a reshape gives (copy, agent, ...)."""
    return torch.as_tensor(rows).unflatten(0, (COPIES, -1))


class MAPPO:
    def __init__(self, env, seed):
        torch.set_num_threads(1)  # the networks are too small to gain from more
        torch.manual_seed(seed)
        self.env, self.agents = env, env.num_envs // COPIES
        self.names = torch.eye(self.agents)
        self.actor = network(env.observation_space.shape[0] + self.agents, env.action_space.n)
        self.critic = network(env.state_space.shape[0], 1)
        parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(parameters, lr=LEARNING_RATE)
        self.observations, _ = env.reset(seed=seed)

    def choices(self, observations, names):
        inputs = torch.cat([observations, names.expand(*observations.shape[:-1], -1)], dim=-1)
        return torch.distributions.Categorical(logits=self.actor(inputs), validate_args=False)

    def value(self, states):
        return self.critic(states).squeeze(-1)

    def iterate(self):
        """Plays a rollout and learns from it. Returns the mean of the rows' summed rewards."""
        batch, score = self.collect()
        for _ in range(EPOCHS):
            for chosen in torch.randperm(ROLLOUT * COPIES).chunk(MINIBATCHES):
                self.update(*(tensor[chosen] for tensor in batch))
        return score

    @torch.no_grad()
    def collect(self):
        """Plays ROLLOUT steps. Returns tensors of (step * copy, ...), and the score."""
        samples, outcomes = [], []
        states = torch.as_tensor(self.env.state())
        for _ in range(ROLLOUT):
            observations = by_copy(self.observations)
            policy = self.choices(observations, self.names)
            actions = policy.sample()
            samples.append((observations, actions, policy.log_prob(actions), states))
            self.observations, *results, infos = self.env.step(actions.flatten().numpy())
            rewards, terminations, truncations = map(by_copy, results)

            states = torch.as_tensor(self.env.state())
            ended, reached = (terminations | truncations).all(dim=1), states.numpy().copy()
            for copy in np.flatnonzero(ended):  # state() already shows the next episode
                reached[copy] = infos[copy * self.agents]["terminal_state"]
            reward = rewards.float().mean(dim=1)
            outcomes.append((reward, terminations.all(dim=1), ended, torch.as_tensor(reached)))

        *batch, states = map(torch.cat, zip(*samples))
        rewards, terminated, ended, reached = map(torch.stack, zip(*outcomes))
        values = self.value(states)
        errors = rewards + GAMMA * self.value(reached) * ~terminated - values.view_as(rewards)
        for step in reversed(range(ROLLOUT - 1)):  # turns the errors into advantages
            errors[step] += GAMMA * LAMBDA * ~ended[step] * errors[step + 1]
        advantages = errors.flatten()
        targets = advantages + values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return (*batch, states, advantages[:, None], targets), rewards.sum().item() / COPIES

    def update(self, observations, actions, old_log_probs, states, advantages, targets):
        policy = self.choices(observations, self.names)
        ratios = (policy.log_prob(actions) - old_log_probs).exp()
        gains = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
        actor_loss = -(gains + ENTROPY * policy.entropy()).mean()
        critic_loss = (self.value(states) - targets).square().mean()
        self.optimizer.zero_grad()
        (actor_loss + critic_loss).backward()
        self.optimizer.step()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS, help="training steps, over all rows")
    parser.add_argument("--num-cpus", type=int, default=0, help="workers; 0 steps in this process")
    parser.add_argument("--games", type=int, default=200, help="episodes to score each policy on")
    parser.add_argument("--seed", type=int, default=0, help="for separate runs: 0, 1000, 2000, ...")
    args = parser.parse_args()

    game = marlvec.mpe.simple_spread()
    with marlvec.concat_vec_envs(game, COPIES, args.num_cpus) as env:
        mappo = MAPPO(env, args.seed)
        for rollout, steps in enumerate(range(0, args.steps, ROLLOUT * env.num_envs)):
            score = mappo.iterate()  # a return, as a rollout is as long as an episode
            if rollout % 10 == 0:
                print(f"{steps} steps: mean return {score:.2f}")

    @torch.no_grad()
    def trained_policy(agent, observations):
        name = mappo.names[game.possible_agents.index(agent)]
        return mappo.choices(torch.as_tensor(observations), name).sample().numpy()

    for name, policy in {"random": "random", "trained": trained_policy}.items():
        scores = marlvec.evaluate(game, policy, args.games, seed=1_000_000, num_cpus=args.num_cpus)
        print(f"\nThe {name} policy:\n{scores}")


if __name__ == "__main__":
    main()
