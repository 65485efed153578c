"""Random sequences of every public call, with faults between and inside them, against a model.

The model is a seed, a step count and a level for each copy. Whatever is done to the env, each row
that it returns must continue its game exactly, or be flagged as cut short and have had cause to be.
"""

import contextlib
import os
import pickle
import time
from dataclasses import dataclass

import numpy as np
import psutil
import pytest
from games import Game
from harness import CHEAPEST
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from striking import interrupt_at
from waiting import running, wait_until

import marlvec
from marlvec._runtime.backends.workers import channel, lane
from marlvec._runtime.engine import dispatcher, engine, recovery

COPIES, LENGTH = 4, 4
STRUCK = (engine, dispatcher, recovery, channel, lane)

copies = st.integers(0, COPIES - 1)
some_copies = st.lists(copies, min_size=1, unique=True)
strikes = st.none() | st.tuples(st.integers(1, 90), st.sampled_from(STRUCK))


class Trapped(Game):
    """Observes [seed, step, action, level]. Its next step springs the trap that was laid."""

    def __init__(self):
        super().__init__(agents=1, length=LENGTH)
        self.level, self.trap = 0, None

    def observe(self, agent, action=0):
        return np.array([self.seed, self.t, action, self.level], float)

    def action_masks(self):
        return {"p0": np.arange(3) != self.t % 3}

    def lay(self, trap):
        self.trap = trap

    def step(self, actions):
        trap, self.trap = self.trap, None
        if trap == "die":
            os._exit(1)
        if trap == "hang":
            time.sleep(600)
        if trap in ("flake", "raise"):
            raise (ConnectionError if trap == "flake" else ZeroDivisionError)
        return super().step(actions)


@dataclass
class Expected:
    seed: int | None = None  # None: whichever the next result shows
    t: int = 0
    action: int | None = None  # None while its reset is under way
    last: object = None  # the observation that it last returned
    ended: bool = False  # and awaits its next-step reset
    pid: int | None = None  # of its worker, when its game was last known to be safe
    may_flake: bool = False


class Sequences(RuleBasedStateMachine):
    env = None

    @initialize(workers=st.sampled_from([2, 2, 4, 0]), same_step=st.booleans())
    def start(self, workers, same_step):
        options = {"timeout": 0.6, "start_method": CHEAPEST} if workers else {}
        self.env = marlvec.concat_vec_envs(
            Trapped,
            COPIES,
            workers,
            "gymnasium_v1",
            autoreset_mode="SameStep" if same_step else "NextStep",
            max_restarts=10**6,
            restart_on=ConnectionError,
            **options,
        )
        self.workers, self.same_step = workers, same_step
        self.phase, self.may_raise, self.under_way = "new", False, set()
        self.model = [Expected() for _ in range(COPIES)]
        self.levels = [0] * COPIES

    def teardown(self):
        if self.env is not None:
            self.env.close()

    def pid(self, copy):
        return self.env.worker_pids[copy * self.workers // COPIES] if self.workers else None

    def attempt(self, call, strike=None):
        """The call's result, or None if Ctrl-C or a game's error has cut it short."""
        results = []
        try:
            interrupt_at(*(strike or (-1, engine)), lambda: results.append(call() or True))
        except ZeroDivisionError:
            assert self.may_raise
        if not results:
            self.phase = "broken"
        return results[0] if results else None

    def reach(self, phase):
        """In place of preconditions, which Hypothesis needs to be independent of timing."""
        while self.phase != phase:
            if phase == "first-ready":
                self.async_reset(7)
            elif self.phase == "stepping":
                self.step_wait(None)
            elif self.phase == "ready":
                self.step_async(0)
            else:
                self.reset(7, None)

    def expect_reset(self, copies, seed):
        for copy in copies:
            flakes = self.model[copy].may_flake
            own = None if seed is None else seed + copy
            self.model[copy] = Expected(own, pid=self.pid(copy), may_flake=flakes)

    def check(self, copies, results):
        observations, rewards, terminations, truncations, infos = results
        assert not terminations.any() and len(observations) == len(copies)
        for row, copy in enumerate(copies):
            model, seen = self.model[copy], observations[row]
            flagged = infos.get("worker_restarted", np.zeros(len(copies)))[row]
            final = infos["final_obs"][row] if self.same_step and truncations[row] else seen
            if flagged:
                assert model.may_flake or model.pid != self.pid(copy), "a game was lost for nothing"
                assert (rewards[row], truncations[row]) == (0, not model.ended)
                assert model.ended or final.tolist() == model.last.tolist()
                model.seed, model.t = None, 0
            elif model.action is None or model.ended:
                assert (rewards[row], truncations[row], seen[1]) == (0, False, 0)
                assert model.seed in (None, seen[0])
                model.t = 0
            else:
                model.t += 1
                assert final[:3].tolist() == [model.seed, model.t, model.action]
                assert (rewards[row], truncations[row]) == (model.action + 1, model.t == LENGTH)
                model.t %= LENGTH
            model.ended = bool(truncations[row]) and not self.same_step
            if not (flagged and model.ended):
                model.seed = seen[0]
            assert model.ended or seen[1] == model.t
            model.last = seen

    def act(self, copies, action):
        for copy in copies:
            self.model[copy].action = (action + copy) % 3
        return [self.model[copy].action for copy in copies]

    # Lockstep.

    @rule(seed=st.none() | st.integers(0, 99), strike=strikes)
    def reset(self, seed, strike):
        self.expect_reset(range(COPIES), seed)
        if results := self.attempt(lambda: self.env.reset(seed=seed), strike):
            nothing = np.zeros(COPIES, bool)
            self.check(range(COPIES), (results[0], nothing, nothing, nothing, results[1]))
            assert results[0][:, 3].tolist() == self.levels
            self.phase = "ready"

    @rule(chosen=some_copies)
    def reset_some(self, chosen):
        self.reach("ready")
        self.expect_reset(chosen, 50)
        seen = self.env.reset(seed=50, options={"reset_mask": np.isin(range(COPIES), chosen)})[0]
        for copy, model in enumerate(self.model):
            if copy in chosen:
                assert seen[copy, :2].tolist() == [50 + copy, 0]
                model.last = seen[copy]
            assert seen[copy].tolist() == model.last.tolist()

    @rule(action=st.integers(0, 2), times=st.integers(1, 5), strike=st.none() | strikes)
    def step(self, action, times, strike):
        self.reach("ready")
        for _ in range(times):
            actions = self.act(range(COPIES), action)
            if not (results := self.attempt(lambda: self.env.step(actions), strike)):  # noqa: B023
                return
            self.check(range(COPIES), results)

    @rule(action=st.integers(0, 2))
    def step_async(self, action):
        self.reach("ready")
        self.env.step_async(self.act(range(COPIES), action))
        self.phase = "stepping"

    @rule(strike=strikes)
    def step_wait(self, strike):
        self.reach("stepping")
        if results := self.attempt(self.env.step_wait, strike):
            self.check(range(COPIES), results)
            self.phase = "ready"

    # First-ready.

    @rule(seed=st.integers(0, 99))
    def async_reset(self, seed):
        self.expect_reset(range(COPIES), seed)
        self.env.async_reset(seed)
        self.phase, self.under_way = "first-ready", set(range(COPIES))

    @rule(least=st.integers(1, COPIES), chosen=some_copies, strike=st.none() | strikes)
    def send_and_recv(self, least, chosen, strike):
        self.reach("first-ready")
        if held := [copy for copy in chosen if copy not in self.under_way]:
            self.env.send(self.act(held, least), held)
            self.under_way.update(held)
        least = min(least, len(self.under_way))
        if results := self.attempt(lambda: self.env.recv(least), strike):
            ready = results[5].tolist()
            assert len(ready) >= least and self.under_way >= set(ready)
            self.under_way -= set(ready)
            self.check(ready, results[:5])

    # Calls that leave the games as they are.

    @rule(level=st.integers(0, 9), chosen=some_copies)
    def set_attr(self, level, chosen):
        self.env.set_attr("level", level, chosen)
        self.env.set_reset_options({"level": level}, chosen)
        for copy in chosen:
            self.levels[copy] = level

    @rule(strike=strikes)
    def read(self, strike):
        phase = self.phase
        levels = self.attempt(lambda: self.env.get_attr("level"), strike)
        assert levels is None or list(levels) == self.levels
        if phase in ("new", "ready"):  # where no reply is awaited that Ctrl-C could swallow
            self.phase = phase
        assert self.env.has_attr("lay") and not any(self.env.env_is_wrapped(dict))

    @rule()
    def look(self):
        self.reach("ready")
        masks, states, alive = self.env.action_masks(), self.env.state(), self.env.alive
        assert len(self.env.render()) == COPIES
        for copy, model in enumerate(self.model):
            assert alive[copy] == (not model.ended)
            if model.pid == self.pid(copy) and not (model.ended or model.may_flake):
                assert states[copy].tolist() == [model.seed, model.t]
                assert masks[copy].tolist() == [move != model.t % 3 for move in range(3)]

    @rule()
    def call_out_of_order(self):
        calls = {
            "ready": lambda: self.env.step([0] * COPIES),
            "stepping": self.env.step_wait,
            "first-ready": self.env.recv,
        }
        for phase, call in calls.items():
            if self.phase not in (phase, "broken"):
                with pytest.raises(marlvec.OrderError):
                    call()
        assert type(pickle.loads(pickle.dumps(self.env))) is marlvec.GymnasiumVecEnv

    # Faults.

    @rule(copy=copies)
    def kill(self, copy):
        if self.workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                (worker := psutil.Process(self.pid(copy))).kill()
                wait_until(lambda: not running(worker))

    @rule(copy=copies, trap=st.sampled_from(["flake", "die", "die", "raise", "hang"]))
    def lay_trap(self, copy, trap):
        if self.workers or trap in ("flake", "raise"):
            self.env.env_method("lay", trap, indices=copy)
            self.model[copy].may_flake |= trap == "flake"
            self.may_raise |= trap == "raise"
