"""Trains PPO and MAPPO on four array games, and compares what they learn.

    python -m benchmarks.learning           # prints the table
    python -m benchmarks.learning --write   # also updates docs/mappo.md and its picture

Each run's result is stored in build/learning as it ends, so a later call trains only what is
missing. Delete that folder to train everything again. It needs the `dev` extra.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from matplotlib.figure import Figure as Canvas
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import marlvec
from marlvec.sb3 import MAPPO

from . import page
from .figures import table

ROOT = Path(__file__).parents[1]
GUIDE, PICTURE = ROOT / "docs" / "mappo.md", ROOT / "docs" / "mappo.png"

SEEDS = (0, 1000, 2000)  # copy i gets seed + i, so neighbouring seeds would share episodes
EVALUATION_SEED = 1_000_000
CURVE_EPISODES = 96
COPIES = 128
SETTINGS = {
    "n_steps": 25,
    "batch_size": 1600,
    "n_epochs": 5,
    "gamma": 0.95,
    "learning_rate": 2e-3,
    "ent_coef": 0.01,
    "policy_kwargs": {"activation_fn": torch.nn.ReLU},
    "device": "cpu",
}


class Batteries(marlvec.ArrayWrapper):
    """simple_spread in which each agent dies when its battery is flat, after 5 to 25 steps.

    An agent sees the steps that it has left. A dead agent rolls to a stop and still covers a
    landmark, and it goes on getting the team's reward. So it should park well before it dies.
    """

    SHORTEST, LONGEST = 5, 25

    def __init__(self):
        super().__init__(marlvec.mpe.simple_spread(max_cycles=self.LONGEST))
        self.state_space = _longer(self.env.state_space, len(self.possible_agents))

    def observation_space(self, agent):
        return _longer(self.env.observation_space(agent), 1)

    def allocate(self, copies):
        self.env.allocate(copies)
        self.charge = np.zeros((len(self.possible_agents), copies), int)

    def reset(self, copies, generators, options):
        self.env.reset(copies, generators, options)
        for copy, rng in zip(copies, generators):
            self.charge[:, copy] = rng.integers(self.SHORTEST, self.LONGEST + 1, len(self.charge))

    def step(self, actions):
        moves = {agent: np.where(alive, actions[agent], 0) for agent, alive in self.alive().items()}
        self.charge = np.maximum(self.charge - 1, 0)
        return self.env.step(moves)

    def alive(self):
        return dict(zip(self.possible_agents, self.charge > 0))

    def observe(self):
        seen = self.env.observe()
        levels = zip(self.possible_agents, self.charge / self.LONGEST)
        return {agent: np.column_stack([seen[agent], level]) for agent, level in levels}

    def state(self):
        return np.column_stack([self.env.state(), *self.charge / self.LONGEST])


def _longer(box, more):
    return spaces.Box(-np.inf, np.inf, (box.shape[0] + more,), np.float32)


def padded_speaker_listener():
    game = marlvec.mpe.simple_speaker_listener()
    return marlvec.pad_action_space_v0(marlvec.pad_observations_v0(game))


GAMES = {
    "simple_speaker_listener, padded": padded_speaker_listener,
    "simple_reference": marlvec.mpe.simple_reference,
    "simple_spread": marlvec.mpe.simple_spread,
    "simple_spread with deaths": Batteries,
}
LEARNERS = {
    "PPO": (PPO, {}),
    "MAPPO, own": (MAPPO, {"critic_input": "own"}),
    "MAPPO, state": (MAPPO, {"critic_input": "state"}),
}
COLOURS = {"PPO": "#7d838a", "MAPPO, own": "#d9822b", "MAPPO, state": "#1f6fb2"}


def learners_of(title):
    """Without deaths or masks, MAPPO with "own" makes the same updates as PPO."""
    if GAMES[title] is Batteries:
        return list(LEARNERS)
    return ["PPO", "MAPPO, state"]


def score(game, policy, episodes):
    """The mean return of all agents."""
    result = marlvec.evaluate(game, policy, games=episodes, seed=EVALUATION_SEED)
    return float(np.mean(list(result.agent_returns.values())))


def train(title, learner, seed, options):
    """One run: its timesteps and its score at each point of the curve, and its final score."""
    game = GAMES[title]()
    kind, keywords = LEARNERS[learner]
    with marlvec.concat_vec_envs(
        game, COPIES, base_class="stable_baselines3", black_death=True
    ) as env:
        normalized = VecNormalize(env, norm_obs=False, gamma=SETTINGS["gamma"])
        model = kind("MlpPolicy", normalized, seed=seed, **SETTINGS, **keywords)
        steps, scores = [], []
        for point in range(1, options.points + 1):
            goal = options.steps * point // options.points
            model.learn(goal - model.num_timesteps, reset_num_timesteps=False)
            steps.append(model.num_timesteps)
            scores.append(score(game, model, min(CURVE_EPISODES, options.episodes)))
    return {"steps": steps, "scores": scores, "final": score(game, model, options.episodes)}


def stored_or_trained(title, learner, seed, options):
    name = f"{title} {learner} {seed} {options.steps} {options.points} {options.episodes}"
    path = options.folder / ("-".join(re.findall(r"\w+", name)) + ".json")
    if not path.exists():
        run = train(title, learner, seed, options)
        options.folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run))
        print(f"{title}, {learner}, seed {seed}: {run['final']:.1f}", flush=True)
    return json.loads(path.read_text())


def describe(results, options):
    """The parts of the text. ``results`` has each seed's run, by game and then by learner."""
    rows = []
    for title, by_learner in results.items():
        random = score(GAMES[title](), "random", options.episodes)
        cells = [_final_scores(by_learner.get(learner)) for learner in LEARNERS]
        rows.append([title, f"{random:.1f}", *cells])
    seeds = ", ".join(map(str, options.seeds))
    caption = (
        f"An agent's mean return after {options.steps:,} timesteps; higher is better. Each figure "
        f"is the mean over the training seeds {seeds}, with the worst and the best seed in "
        f"brackets. Each model played {options.episodes:,} episodes from seed {EVALUATION_SEED:,}, "
        "with its best actions."
    )
    return [caption, table(["game", "random play", *LEARNERS], rows)]


def _final_scores(runs):
    if runs is None:
        return "as PPO"
    finals = [run["final"] for run in runs]
    return f"{np.mean(finals):.1f} ({min(finals):.1f} to {max(finals):.1f})"


def draw(results, path):
    canvas = Canvas(figsize=(10, 6.5), layout="constrained")
    for axes, (title, by_learner) in zip(canvas.subplots(2, 2).flat, results.items()):
        for learner, runs in by_learner.items():
            steps = np.array(runs[0]["steps"]) / 1000
            scores = np.array([run["scores"] for run in runs])
            colour = COLOURS[learner]
            axes.plot(steps, scores.mean(0), color=colour, label=learner)
            axes.fill_between(steps, scores.min(0), scores.max(0), color=colour, alpha=0.2, lw=0)
        axes.set(title=title, xlabel="thousands of timesteps", ylabel="mean return", xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    canvas.suptitle(f"Mean and range over the seeds. Each point is {CURVE_EPISODES} episodes.")
    canvas.savefig(path, dpi=100)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="update the guide")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--steps", type=int, default=960_000, help="timesteps in each run")
    parser.add_argument("--points", type=int, default=10, help="on each curve")
    parser.add_argument("--episodes", type=int, default=1000, help="for each final score")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "learning")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    results = {}
    for title in GAMES:
        results[title] = {
            learner: [stored_or_trained(title, learner, seed, options) for seed in options.seeds]
            for learner in learners_of(title)
        }
    parts = describe(results, options)
    print(page.compose(parts))
    if options.write:
        measured = page.conditions(["stable-baselines3", "torch"])
        page.write(GUIDE, "learning", page.compose([*parts, measured]))
        draw(results, PICTURE)


if __name__ == "__main__":
    main()
