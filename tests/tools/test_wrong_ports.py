"""`check(against=)` on ports that are wrong on purpose, and what it says of a true one."""

import re
import time
import types
from pathlib import Path

import numpy as np
import pytest
from array_games import ArrayBurn, Burn
from games import Game
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marlvec
from marlvec._tools.cli import main
from marlvec._tools.comparing import compare
from marlvec._tools.player import Limit

GOAL, LENGTH = 12, 15


class Ladder:
    """Two climbers go up one rung with action 3 (or 1 or 2, from the ground), and else fall."""

    metadata = {"name": "ladder"}
    possible_agents = ["left", "right"]

    def observation_space(self, agent):
        return spaces.Box(0, 99, (2,), np.float64)

    def action_space(self, agent):
        return spaces.Discrete(4)


class PlainLadder(Ladder, ParallelEnv):
    """The wind is drawn at each reset. Whoever reaches the goal ends the episode, with a prize."""

    goal = GOAL

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        self.wind = self.rng.random()
        self.rungs = dict.fromkeys(self.agents, 0)
        return self.look(), {}

    def look(self):
        return {agent: np.array([rung, self.wind]) for agent, rung in self.rungs.items()}

    def step(self, actions):
        self.t += 1
        rewards = {}
        for agent, rung in self.rungs.items():
            climbs = actions[agent] == 3 or (rung == 0 and actions[agent] > 0)
            self.rungs[agent] = rung + 1 if climbs else 0
            rewards[agent] = 10.0 if self.rungs[agent] == self.goal else self.rungs[agent] * 0.1
        won, late = max(self.rungs.values()) == self.goal, self.t == LENGTH
        if won or late:
            self.agents = []
        return self.look(), rewards, dict.fromkeys(rewards, won), dict.fromkeys(rewards, late), {}


class ArrayLadder(Ladder, marlvec.ArrayGame):
    goal, prize, length = GOAL, 10.0, LENGTH

    def allocate(self, copies):
        self.rungs, self.t = np.zeros((2, copies), int), np.zeros(copies, int)
        self.wind = np.zeros(copies)

    def reset(self, copies, generators, options):
        self.rungs[:, copies] = self.t[copies] = 0
        self.wind[copies] = [self.draw(rng) for rng in generators]

    def draw(self, rng):
        return rng.random()

    def step(self, actions):
        self.t += 1
        moves = np.array([actions[agent] for agent in self.possible_agents])
        self.rungs = np.where(self.climbs(moves), self.rungs + 1, 0)
        return dict(zip(self.possible_agents, self.rewards())), *self.flags()

    def climbs(self, moves):
        return (moves == 3) | ((self.rungs == 0) & (moves > 0))

    def rewards(self):
        return np.where(self.rungs == self.goal, self.prize, self.rungs * 0.1)

    def flags(self):
        return (self.rungs == self.goal).any(axis=0), self.t == self.length

    def observe(self):
        return {a: np.c_[rung, self.wind] for a, rung in zip(self.possible_agents, self.rungs)}


class ShortLadder(PlainLadder):
    goal = 4  # which random play reaches


class Port(ArrayLadder):
    goal = 4


class NeverTerminates(Port):
    def flags(self):
        return np.zeros(len(self.t), bool), self.t == self.length


class SwapsItsFlags(Port):
    def flags(self):
        return super().flags()[::-1]


class OneStepLonger(Port):
    length = LENGTH + 1


class WrongPrize(Port):
    prize = 1.0


class LostARule(Port):
    def climbs(self, moves):
        return moves == 3


class SwapsItsAgents(Port):
    def climbs(self, moves):
        return super().climbs(moves[::-1])


class MissesAnAxis(Port):
    def flags(self):
        anyone_won = (self.rungs == self.goal).any()
        return np.full(len(self.t), anyone_won), self.t == self.length


class ResetsEveryCopy(Port):
    def reset(self, copies, generators, options):
        super().reset(copies, generators, options)
        self.rungs[:] = 0


class ForgetsToReset(Port):
    def reset(self, copies, generators, options):
        rungs = self.rungs.copy()
        super().reset(copies, generators, options)
        self.rungs = rungs


class DrawsTwice(Port):
    def draw(self, rng):
        return rng.random(2)[0]


class DrawsGlobally(Port):
    def draw(self, rng):
        return np.random.random()


class RoundsItsRewards(Port):
    def rewards(self):
        return super().rewards().astype(np.float32)


class OtherSpace(Port):
    def action_space(self, agent):
        return spaces.Discrete(5)


AXIS, BITS, GLOBAL = "missing axis=", "Only the last bits differ", "The games share np.random"
WRONG_PORTS = {
    NeverTerminates: (r"at step \d+, the termination of .* is False, against True", None),
    SwapsItsFlags: (r"at step \d+, the truncation of .*\n.*\nAlso .*: the termination", None),
    OneStepLonger: (r"at step 15, the truncation of .* is False, against True", None),
    WrongPrize: (r"at step \d+, the reward of .* is 1.0, against 10.0", None),
    LostARule: (r"at step 1, the reward of", None),
    SwapsItsAgents: (r"at step 1, the reward of", None),
    MissesAnAxis: (r"at step \d+, the termination of .* is True, against False", AXIS),
    ResetsEveryCopy: (r"at step \d+, the (observation|reward) of", AXIS),
    ForgetsToReset: (r"in the reset after step \d+, the observation of", None),
    DrawsTwice: (r"in the reset after step \d+, the observation of .* at \[1\]", None),
    DrawsGlobally: (r"after reset\(seed=0\), the observation of", GLOBAL),
    RoundsItsRewards: (r"at step 1, the reward of .* is 0.10000000\d+, against 0.1\.", BITS),
    OtherSpace: (r"the action space of agent 'left' is Discrete\(5\)", None),
}


@pytest.mark.parametrize("port", WRONG_PORTS, ids=lambda port: port.__name__)
def test_a_wrong_port_is_caught_and_its_first_cause_is_named(port):
    beginning, expected_hint = WRONG_PORTS[port]
    difference = compare(port, ShortLadder, Limit(100, 60)).difference
    assert re.match(beginning, difference), difference
    for hint in (AXIS, BITS, GLOBAL):
        assert (hint in difference) == (hint == expected_hint), difference


def test_the_port_that_each_of_them_is_one_cure_away_from_passes():
    found = compare(Port, ShortLadder, Limit(100, 60))
    assert (found.difference, found.steps, found.findings, found.left_out) == (None, 100, [], set())


def test_a_difference_is_placed_in_its_episode():
    class WrongLater(Port):
        steps = 0

        def rewards(self):
            self.steps += 1
            return super().rewards() + np.float64(self.steps == 10) * (np.arange(len(self.t)) == 5)

    difference = compare(WrongLater, ShortLadder, Limit(20, 60), climb).difference
    assert difference.startswith("at step 10, the reward of agent 'left' in copy 5 is 1.2, against")
    assert "That is step 2 of episode 3 after reset(seed=5)." in difference
    assert "The actions were {'left': 3, 'right': 3}." in difference


def test_a_late_time_limit_is_not_blamed_on_an_agent_that_died_earlier():
    difference = compare(
        lambda: ArrayBurn(length=5), lambda: Burn(length=4), Limit(9, 60)
    ).difference
    assert difference.startswith("at step 4, the truncation of"), difference


def test_plain_check_names_a_missing_axis_too():
    (finding,) = marlvec.check(MissesAnAxis).findings
    assert finding.startswith("Copies in one process affect each other") and AXIS in finding


def test_a_port_of_foraging_in_which_players_do_not_load_together():
    pytest.importorskip("lbforaging")
    pytest.importorskip("numba")
    source = (Path(__file__).parents[2] / "examples" / "foraging.py").read_text()
    together, singly = "strength += players[other, LEVEL]", "strength = players[number, LEVEL]"
    assert source.count(together) == 1
    uncompiled = re.sub(r"@numba.njit.*\n", "", source).replace("= List()", "= []")
    module = types.ModuleType("foraging_alone")
    exec(uncompiled.replace(together, singly), vars(module))
    found = compare(module.Foraging, module.original, Limit(100_000 // 8, 60))
    assert "the reward of agent" in found.difference


# What was seen.


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


class Counting(Burn):
    counts = {}

    def step(self, actions):
        result = _, rewards, dead, _, _ = super().step(actions)
        self.counts["rewards"] += np.count_nonzero(list(rewards.values()))
        if self.agents:
            self.counts["deaths"] += sum(dead.values())
        else:
            self.counts["terminated" if all(dead.values()) else "truncated"] += 1
        return result


def test_episodes_rewards_and_deaths_are_those_that_the_original_counted():
    counts = Counting.counts
    counts.update(terminated=0, truncated=0, rewards=0, deaths=0)
    found = compare(ArrayBurn, Counting, Limit(40, 60))
    assert min(counts.values()) > 0
    assert {name: getattr(found, name) for name in counts} == counts


class Slow(Game):
    def reward(self, action):
        time.sleep(0.005)  # 80 ms for a step of eight copies
        return action


def test_the_default_stops_at_a_third_of_the_timeout_and_says_so(capsys):
    report = marlvec.check(Slow, against=Slow, timeout=1.5, policy=climb_badly)
    text = printed(capsys)
    assert report.ok and "no difference found" in text
    assert "Time ran out after 0.5 s, short of 100,000 copy-steps" in text


def test_steps_that_the_user_gives_are_not_cut_short_even_by_the_timeout(capsys):
    arguments = ["test_wrong_ports:Slow", "--against", "test_wrong_ports:Slow", "--timeout", "3"]
    assert main(["check", *arguments, "--steps", "197"]) == 0  # at least 4 s
    text = printed(capsys)
    assert "Compared 200 copy-steps of random play" in text and "Time ran out" not in text


# Policies.


def climb(agent, observations):
    return np.full(len(observations), 3)


def climb_badly(agent, observations):
    return np.zeros(len(observations), int)


class WrongAtTheTop(ArrayLadder):
    prize = 1.0


def test_a_policy_reaches_a_rule_that_random_play_does_not(capsys):
    assert marlvec.check(WrongAtTheTop, against=PlainLadder, steps=800, policy="random").ok
    assert "0 terminated episodes, 48 truncated episodes" in printed(capsys)
    report = marlvec.check(WrongAtTheTop, against=PlainLadder, steps=800, policy=climb)
    assert not report.ok and report.findings[0].startswith(f"at step {GOAL}, the reward")
    assert marlvec.check(ArrayLadder, against=PlainLadder, steps=800, policy=climb).ok
    assert "64 terminated episodes, 0 truncated episodes" in printed(capsys)


@pytest.mark.parametrize(
    "policy",
    [{"left": "random", "right": climb}, marlvec.OpponentPool({"best": climb})],
    ids=["by agent", "pool"],
)
def test_other_kinds_of_policy(policy):
    report = marlvec.check(WrongAtTheTop, against=PlainLadder, steps=800, policy=policy)
    assert re.match(rf"at step {GOAL}, the reward", report.findings[0])


def test_a_model_plays():
    sb3 = pytest.importorskip("stable_baselines3")
    with marlvec.concat_vec_envs(ArrayLadder, 1, base_class="stable_baselines3") as env:
        model = sb3.PPO("MlpPolicy", env, device="cpu", seed=0)
    model.policy.action_net.bias.data[3] = 20
    report = marlvec.check(WrongAtTheTop, against=PlainLadder, steps=800, policy=model)
    assert report.findings[0].startswith(f"at step {GOAL}, the reward")


def test_a_policy_gets_the_masks():
    def greediest(agent, observations, masks):
        return np.maximum(masks.sum(axis=1), 1)

    assert marlvec.check(ArrayBurn, against=Burn, steps=160, policy=greediest).ok


# Masks, turns and bad arguments.


class MaskedLadder(ShortLadder):
    def action_masks(self, agent):
        return np.arange(4) > 0

    def step(self, actions):
        assert all(actions.values())
        return super().step(actions)


class MaskedPort(Port):
    def action_masks(self):
        return dict.fromkeys(self.possible_agents, np.tile(np.arange(4) > 0, (len(self.t), 1)))


def test_masks_that_only_one_game_gives_are_a_finding_until_both_do():
    report = marlvec.check(Port, against=MaskedLadder, steps=80)
    (finding,) = report.findings
    assert report.ok and "the game that it is checked against gives them" in finding
    assert "action_masks()" in finding
    (finding,) = compare(MaskedPort, ShortLadder, Limit(10, 60)).findings
    assert finding.evidence.startswith("the game gives them")
    cured = compare(MaskedPort, MaskedLadder, Limit(10, 60))
    assert not cured.findings and not cured.difference


class ShowsItsMasks(MaskedPort):
    shown = np.arange(4) > 0

    def observation_space(self, agent):
        return spaces.Dict(action_mask=spaces.MultiBinary(4))

    def observe(self):
        seen = {"action_mask": np.tile(self.shown, (len(self.t), 1))}
        return dict.fromkeys(self.possible_agents, seen)


def test_a_wrong_mask_in_the_observations_is_found_although_the_method_is_right():
    class ShowsOthers(ShowsItsMasks):
        shown = np.ones(4, bool)

    def original():
        return marlvec.array_game_to_parallel(ShowsItsMasks())

    assert not compare(ShowsItsMasks, original, Limit(20, 60)).difference
    found = compare(ShowsOthers, original, Limit(20, 60))
    assert "the observation['action_mask'] of agent 'left'" in found.difference


def test_a_turn_based_game_cannot_be_an_array_game():
    tictactoe = pytest.importorskip("pettingzoo.classic.tictactoe_v3")
    with pytest.raises(marlvec.ArgumentTypeError, match="turn-based game cannot be an array game"):
        marlvec.check(Port, against=tictactoe.env)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"steps": 10}, "for comparing two games"),
        ({"policy": "random"}, "for comparing two games"),
        ({"against": ShortLadder, "steps": 0}, "steps"),
        ({"against": ShortLadder, "steps": 2.5}, "steps"),
        ({"against": ShortLadder, "policy": "best"}, "'best'"),
        ({"against": ShortLadder, "policy": {"left": climb}}, "nobody plays.*right"),
    ],
)
def test_bad_arguments(arguments, text):
    with pytest.raises(marlvec.MarlvecError, match=text):
        marlvec.check(Port, **arguments)


def test_steps_without_against_is_a_wrong_use_of_the_command(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["check", "games:Game", "--steps", "5"])
    assert stop.value.code == 2 and "Add --against" in capsys.readouterr().err
