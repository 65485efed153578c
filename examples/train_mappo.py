"""MAPPO in plain torch on knights_archers_zombies, where agents die and the game goes on.

The agents share one actor, which sees a row's observation and whose row it is. The critic sees a
copy's global state, and predicts the team's return. Rows of the dead are left out of the loss.
"""

import argparse

import numpy as np
import pettingzoo
import torch
from torch import nn

import marlvec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=150_000, help="training steps, over all rows")
parser.add_argument("--num-cpus", type=int, default=2, help="workers; 0 steps in this process")
parser.add_argument("--games", type=int, default=48, help="evaluation games for each policy")
parser.add_argument("--seed", type=int, default=0, help="seed of the training run")
args = parser.parse_args()

# With line_death, the top and bottom walls kill as the zombies do.
game = pettingzoo.make(
    "parallel",
    "butterfly/knights_archers_zombies-v11",
    num_knights=1,
    line_death=True,
    spawn_delay=6,
    max_cycles=150,
)
COPIES, AGENTS, ROLLOUT = 16, len(game.possible_agents), 32
EPOCHS, MINIBATCHES, GAMMA, LAMBDA, CLIP, ENTROPY = 4, 4, 0.97, 0.9, 0.2, 0.01

torch.set_num_threads(1)  # the networks are small, and the workers need the cores
torch.manual_seed(args.seed)


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


def flat(batch):
    return torch.as_tensor(batch, dtype=torch.float32).flatten(1)


def by_copy(rows):
    """Rows go copy by copy, so a reshape gives (copy, agent, ...)."""
    return torch.as_tensor(rows).unflatten(0, (COPIES, AGENTS))


def with_names(observations):
    return by_copy(torch.cat([flat(observations), torch.eye(AGENTS).repeat(COPIES, 1)], dim=1))


def choices(inputs):
    return torch.distributions.Categorical(logits=actor(inputs))


def value(states):
    return critic(states).squeeze(-1)


@torch.no_grad()
def collect(env, observations):
    """Plays ROLLOUT steps. Returns the last observations, and tensors of (step * copy, ...)."""
    samples, errors, ends = [], [], []
    states = flat(env.state())
    for _ in range(ROLLOUT):
        inputs, alive = with_names(observations), by_copy(env.alive)
        policy = choices(inputs)
        actions = policy.sample()
        samples.append((inputs, alive, actions, policy.log_prob(actions), states))
        observations, rewards, terminations, truncations, infos = env.step(
            actions.flatten().numpy()
        )

        # Flags wait for the end of the game, when each row gives its own cause.
        ended = by_copy(terminations | truncations).all(dim=1)
        out_of_time = by_copy(truncations & ~terminations).any(dim=1)
        before, states = value(states), flat(env.state())
        after = value(states) * ~ended
        for copy in np.flatnonzero(out_of_time):  # state() already shows the next game
            after[copy] = value(flat(infos[copy * AGENTS]["terminal_state"][None]))[0]
        errors.append(by_copy(rewards).sum(dim=1) + GAMMA * after - before)
        ends.append(ended)

    for step in reversed(range(ROLLOUT - 1)):  # turns the errors into advantages
        errors[step] += GAMMA * LAMBDA * ~ends[step] * errors[step + 1]
    *batch, states = map(torch.cat, zip(*samples))
    advantages = torch.cat(errors)
    targets = advantages + value(states)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return observations, (*batch, states, advantages[:, None], targets)


def update(inputs, alive, actions, old_log_probs, states, advantages, targets):
    policy = choices(inputs)
    ratios = (policy.log_prob(actions) - old_log_probs).exp()
    gains = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    actor_loss = -(gains + ENTROPY * policy.entropy())[alive].mean()
    critic_loss = (value(states) - targets).square().mean()
    optimizer.zero_grad()
    (actor_loss + critic_loss).backward()
    optimizer.step()


@torch.no_grad()
def trained_policy(agent, observations):
    name = torch.eye(AGENTS)[game.possible_agents.index(agent)].expand(len(observations), -1)
    return choices(torch.cat([flat(observations), name], dim=1)).sample().numpy()


with marlvec.concat_vec_envs(game, COPIES, args.num_cpus, black_death=True) as env:
    actor = network(np.prod(env.observation_space.shape) + AGENTS, env.action_space.n)
    critic = network(np.prod(env.state_space.shape), 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)

    observations, _ = env.reset(seed=args.seed)
    for rollout, steps in enumerate(range(0, args.steps, ROLLOUT * env.num_envs)):
        observations, batch = collect(env, observations)
        for _ in range(EPOCHS):
            for chosen in torch.randperm(ROLLOUT * COPIES).chunk(MINIBATCHES):
                update(*(tensor[chosen] for tensor in batch))
        if rollout % 10 == 0:
            alive, targets = batch[1].float().mean(), batch[-1].mean()
            print(f"{steps} steps: {alive:.0%} of the rows alive, team value {targets:.2f}")

# A kill is worth 1 to the agent that made it. Archers and knights are scored as one team.
setting = {"seed": 1_000_000, "num_cpus": args.num_cpus, "teams": {"team": game.possible_agents}}
for name, policy in {"random": "random", "trained": trained_policy}.items():
    print(f"\nThe {name} policy:\n{marlvec.evaluate(game, policy, args.games, **setting)}")
