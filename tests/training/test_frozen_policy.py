"""`FrozenPolicy` and a pool's snapshots, compared with models behind their real wrappers."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import deployment
import numpy as np
import pytest
import torch
from deployment import GAMES, SEEDS, Drifting, moves_in_a_plain_loop
from games import Echo, Game
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecExtractDictObs, VecFrameStack, VecNormalize
from torch.nn.utils import parametrize

import marlvec
from marlvec.sb3 import FrozenPolicy, SelfPlayCallback

pytestmark = pytest.mark.usefixtures("one_torch_thread")

STORED = Path(__file__).parents[1] / "stored"
SB3 = {"base_class": "stable_baselines3"}
ON_POLICY = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
OFF_POLICY = {"buffer_size": 32, "learning_starts": 8, "batch_size": 4}
SETTINGS = {
    **dict.fromkeys((PPO, MaskablePPO, RecurrentPPO), ON_POLICY),
    **dict.fromkeys((DQN, QRDQN, SAC, TD3, TQC, CrossQ), OFF_POLICY),
    A2C: {},
    ARS: {"n_delta": 1, "zero_policy": False},
}


def build(algorithm, env, policy=None, policy_kwargs=(), **options):
    recurrent = algorithm is RecurrentPPO
    kind = "MultiInput" if hasattr(env.observation_space, "spaces") else "Mlp"
    network = {"net_arch": [16], **({"lstm_hidden_size": 8} if recurrent else {})}
    return algorithm(
        policy or f"{kind}{'Lstm' * recurrent}Policy",
        env,
        policy_kwargs={**network, **dict(policy_kwargs)},
        **{"seed": 0, "device": "cpu", **SETTINGS[algorithm], **options},
    )


def stacked(env):
    return VecFrameStack(VecNormalize(env), 3)


def stacked_twice(env):
    return VecNormalize(VecFrameStack(VecFrameStack(env, 2), 2), clip_obs=1)


def stacked_dicts(env):
    return VecFrameStack(VecNormalize(env, norm_obs_keys=["place"]), 2)


def extracted(env):
    return stacked(VecExtractDictObs(env, "observation"))


def scripts_own_network():
    class Squashing(FlattenExtractor):
        def forward(self, observations):
            return super().forward(observations).tanh()

    return {"features_extractor_class": Squashing, "share_features_extractor": False}


# By the game's name and a label: the algorithm, its wrappers, and options for `build`.
CASES = {
    "vectors-ppo": (PPO, VecNormalize, {"policy_kwargs": scripts_own_network()}),
    "vectors-a2c": (A2C, stacked_twice, {"use_sde": True}),
    "vectors-recurrent": (RecurrentPPO, stacked, {"policy_kwargs": {"n_lstm_layers": 2}}),
    "vectors-sac": (SAC, VecNormalize, {"use_sde": True}),
    "vectors-td3": (TD3, stacked_twice, {"policy_kwargs": {"share_features_extractor": True}}),
    "vectors-tqc": (TQC, stacked_twice, {}),
    "vectors-crossq": (CrossQ, VecNormalize, {}),
    "vectors-ars": (ARS, VecNormalize, {}),
    "masks-maskable": (MaskablePPO, stacked, {}),
    "pictures-ppo": (PPO, lambda env: VecFrameStack(env, 2), {}),
    "dicts-recurrent": (RecurrentPPO, stacked_dicts, {}),
    "nim-maskable": (MaskablePPO, extracted, {}),
}


def take_one(agent, observations):
    return np.zeros(len(observations["observation"]), int)


def env_of(name):
    options = {"learners": ["first"], "opponent": take_one} if name == "nim" else {}
    return marlvec.concat_vec_envs(GAMES[name], 1, **SB3, **options)


def moves_behind_the_wrappers(model):
    env, moves = model.get_env(), []
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    for seed in SEEDS:
        env.seed(seed)
        observations, state, done = env.reset(), None, False
        while not done:
            masked = isinstance(model, MaskablePPO)
            masks = {"action_masks": np.stack(env.env_method("action_masks"))} if masked else {}
            actions, state = model.predict(observations, state, deterministic=True, **masks)
            moves.append(actions)
            observations, _, (done, *_), _ = env.step(actions)
    return np.array(moves)


@pytest.fixture(scope="module")
def trained():
    """For each case, the frozen policy and the moves that its model makes."""
    found = {}
    for case, (algorithm, wrap, options) in CASES.items():
        with env_of(case.split("-")[0]) as env:
            model = build(algorithm, wrap(env), **options).learn(16)
            if hasattr(model, "rollout_buffer"):  # its first weights act alike everywhere
                torch.nn.init.normal_(model.policy.action_net.weight)
            if algorithm is RecurrentPPO:  # so that it samples its best action, as an opponent
                torch.nn.init.constant_(model.policy.log_std, -30)
            found[case] = FrozenPolicy(model), moves_behind_the_wrappers(model)
            assert len(np.unique(found[case][1])) > 1, case
    return found


def test_a_saved_policy_makes_its_models_moves_in_a_fresh_process(trained, tmp_path):
    for case, (policy, _) in trained.items():
        policy.save(tmp_path / "made" / f"{case}.pt")
    paths = [Path(marlvec.__file__).parents[1], STORED.parent / "support"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, deployment.__file__, tmp_path / "made"]
    subprocess.run(command, env=environment, check=True, timeout=150)
    moves = pickle.loads((tmp_path / "made" / "moves.pickle").read_bytes())
    for case, (_, expected) in trained.items():
        np.testing.assert_allclose(moves[case], expected, atol=1e-5, err_msg=case)


@pytest.mark.parametrize("case", [case for case in CASES if "nim" not in case])
def test_it_makes_the_same_moves_in_evaluate_and_as_a_stored_pools_member(trained, case):
    policy, moves = trained[case]
    expected = moves[:, 0].reshape(len(SEEDS), -1).sum(axis=1)
    pool = pickle.loads(pickle.dumps(marlvec.OpponentPool({"frozen": policy})))
    for player in policy, pool:
        result = marlvec.evaluate(GAMES[case.split("-")[0]], player, len(SEEDS), seed=SEEDS[0])
        np.testing.assert_allclose(result.returns["p0"], expected, atol=1e-4)


def test_an_opponent_keeps_each_agents_memory_and_clears_it_with_the_episode(trained, make):
    policy, moves = trained["vectors-recurrent"]
    env = make(Drifting, 2, learners=["p0"], opponent=policy)
    for _ in range(2):
        env.reset(seed=SEEDS[0])
        for step in range(5):
            env.step(np.zeros((2, 2), np.float32))
            made = [last["p1"] for last in env.get_attr("last_actions")]
            np.testing.assert_allclose(made, moves[[step, 6 + step], 1], atol=1e-5)


def test_predict_carries_frames_and_memory_in_its_state_for_a_batch_or_one_row(trained, vec):
    policy, moves = trained["vectors-recurrent"]
    env, batch, one = vec(Drifting, 1, **SB3), None, None
    for step, expected in enumerate(moves):
        if start := step % 6 == 0:
            env.seed(SEEDS[step // 6])
            observations = env.reset()
        before, kept = batch, copy.deepcopy(batch)
        actions, batch = policy.predict(observations, batch, np.full(2, start), deterministic=True)
        action, one = policy.predict(observations[1], one, np.array([start]), deterministic=True)
        np.testing.assert_allclose(actions, expected, atol=1e-5)
        np.testing.assert_allclose(action, expected[1], atol=1e-5, strict=True)
        np.testing.assert_equal(before, kept)
        observations = env.step(actions)[0]
    assert trained["vectors-ppo"][0].predict(observations)[1] is None


def test_reset_clears_only_the_agents_that_it_names(trained):
    policy, seen = copy.deepcopy(trained["vectors-recurrent"][0]), np.full(4, 9.0)
    first = policy.act({"a": seen, "b": seen}, deterministic=True)["a"]
    policy.reset(["a", "never seen"])
    again = policy.act({"b": seen, "a": seen}, deterministic=True)
    assert np.allclose(again["a"], first) and not np.allclose(again["b"], first)
    assert policy.act({}) == {}


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_it_holds_only_what_acts_and_a_snapshot_holds_no_optimiser(vec, algorithm):
    discrete = algorithm in (DQN, QRDQN, MaskablePPO)
    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Drifting(choices=4 * discrete), 2, learners=["p0"], opponent=pool, **SB3)
    model = build(algorithm, env, policy_kwargs={"net_arch": [256, 256]})
    policy = model.learn(16, SelfPlayCallback(pool, every=16)).policy
    acting = ("actor", "q_net", "quantile_net", "lstm_actor", "action_net", "mlp_extractor.policy")
    sizes = {name: 4 * weights.numel() for name, weights in policy.state_dict().items()}
    needed = sum(n for name, n in sizes.items() if name.startswith(acting) and "target" not in name)
    snapshot = list(pool.members.values())[-1]
    for frozen in FrozenPolicy(model), FrozenPolicy(policy), FrozenPolicy(snapshot):
        assert needed < len(pickle.dumps(frozen)) < 1.15 * needed
    assert len(pickle.dumps(snapshot)) < 1.15 * sum(sizes.values())
    torch.testing.assert_close(snapshot.state_dict(), policy.state_dict())
    seen = env.reset()
    np.testing.assert_array_equal(
        frozen.predict(seen, deterministic=True)[0], model.predict(seen, deterministic=True)[0]
    )


def test_a_policy_class_of_the_users_own_may_act_through_its_critic(vec):
    class ByForward(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return self(observation, deterministic)[0]

    model = build(PPO, VecNormalize(vec(Drifting, 1, **SB3)), ByForward)
    moves = moves_behind_the_wrappers(model)
    np.testing.assert_allclose(moves_in_a_plain_loop("vectors", FrozenPolicy(model)), moves)


def snapshot_and_model(vec, name, wrap, prepare=lambda model: None, algorithm=PPO):
    pool = marlvec.OpponentPool({"random": "random"})
    model = build(algorithm, wrap(vec(GAMES[name], 2, learners=["p0"], opponent=pool, **SB3)))
    prepare(model)
    model.learn(32, SelfPlayCallback(pool, every=16))
    return pool.members["step_32"], model


def test_a_snapshot_takes_raw_observations_and_still_serves_as_an_sb3_policy(vec, tmp_path):
    snapshot, model = snapshot_and_model(vec, "vectors", VecNormalize)
    raw = model.env.get_original_obs()
    normalized = model.env.normalize_obs(raw)
    expected = model.predict(normalized, deterministic=True)[0]
    snapshot.save(tmp_path / "snapshot.pt")
    stored = pickle.loads(pickle.dumps(marlvec.OpponentPool({"live": model}))).members["live"]
    for each in snapshot, stored, FrozenPolicy.load(tmp_path / "snapshot.pt"):
        np.testing.assert_array_equal(each.predict(raw, deterministic=True)[0], expected)
    as_sb3 = ActorCriticPolicy.load(tmp_path / "snapshot.pt", "cpu")
    np.testing.assert_array_equal(as_sb3.predict(normalized, deterministic=True)[0], expected)
    tensor = torch.as_tensor(normalized)
    torch.testing.assert_close(snapshot(tensor, True), model.policy(tensor, True))
    assert snapshot.observation_space == model.observation_space
    model.learn(16)
    assert not np.array_equal(model.predict(normalized, deterministic=True)[0], expected)
    model.policy.load_state_dict(snapshot.state_dict())
    np.testing.assert_array_equal(model.predict(normalized, deterministic=True)[0], expected)


def test_a_snapshot_still_takes_frames_that_are_already_stacked(vec):
    snapshot, model = snapshot_and_model(vec, "pictures", lambda env: VecFrameStack(env, 2))
    seen = model.env.reset()
    for each in seen, seen[0]:
        expected = model.predict(each, deterministic=True)[0]
        np.testing.assert_array_equal(snapshot.predict(each, deterministic=True)[0], expected)


@pytest.mark.filterwarnings("ignore:::torch")
@pytest.mark.parametrize(
    ("owner", "part"),
    [("", "policy"), ("policy", "mlp_extractor"), ("policy", "forward"), ("policy", None)],
)
def test_a_snapshot_leaves_a_compiled_model_alone(vec, owner, part):
    def compile_part(model):
        whole = getattr(model, owner, model)
        if part is None:
            whole.compile(backend="eager")
        else:
            setattr(whole, part, torch.compile(getattr(whole, part), backend="eager"))

    snapshot, model = snapshot_and_model(vec, "vectors", VecNormalize, compile_part)
    assert model.policy.optimizer.state and not hasattr(model.policy, "marlvec_sight")
    assert all(weights.requires_grad for weights in model.policy.parameters())
    twin, _ = snapshot_and_model(vec, "vectors", VecNormalize)
    torch.testing.assert_close(snapshot.state_dict(), twin.state_dict())
    assert b"torch._dynamo" not in pickle.dumps(snapshot)


def test_what_was_saved_on_a_gpu_loads_without_one(trained, tmp_path, monkeypatch):
    """Tensors are tagged as a GPU's are. `save` moves them to the CPU, and `pickle` does not."""
    policy, moves = trained["vectors-recurrent"]
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        policy.save(tmp_path / "policy.pt")
        pickled = pickle.dumps(policy)
    assert b"cuda:0" in pickled and b"cuda:0" in (tmp_path / "policy.pt").read_bytes()
    for loaded in FrozenPolicy.load(tmp_path / "policy.pt", "cpu"), pickle.loads(pickled):
        np.testing.assert_allclose(moves_in_a_plain_loop("vectors", loaded), moves, atol=1e-5)


def test_a_file_of_the_first_format_opens():
    """It has statistics, stacked frames and an LSTM. These are the moves that its model made."""
    policy = FrozenPolicy.load(STORED / "format1_frozen_policy.pt", "cpu")
    moves = [policy.act({"a": np.full(4, 9.0 * t)}, deterministic=True)["a"] for t in (1, 2, 3)]
    expected = [[0.025221, 0.61142], [-0.202426, 0.547848], [-0.207466, 0.31678]]
    np.testing.assert_allclose(moves, expected, atol=1e-5)


def test_bare_policies_in_a_pool_from_an_earlier_release_play_as_they_did():
    pool = pickle.loads((STORED / "format2_pool_of_policies.pickle").read_bytes())
    for player in pool, FrozenPolicy(pool.members["step_16"]):
        returns = marlvec.evaluate(Game(length=6), player, 8).returns["p0"]
        assert returns.tolist() == [8, 10, 15, 12, 9, 10, 12, 11]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: FrozenPolicy("model.zip"), "FrozenPolicy.load"),
        (lambda p: FrozenPolicy(ActorCriticPolicy), "needs an SB3 model"),
        (lambda p: p.act(np.zeros(4)), "dict of observations by agent"),
        (lambda p: p.act({"a": np.zeros(1)}), r"of 'a' has shape \(1,\).*takes Box"),
        (lambda p: p.act({"a": None}), "of 'a' is None"),
        (lambda p: p.act({"a": {"observation": np.zeros(4)}}), "wrapped as it was in training"),
        (lambda p: p.act({"a": np.zeros(4)}, {"a": {"action_mask": [1]}}), "mask has shape"),
        (lambda p: p.predict(np.zeros((2, 12))), r"has shape \(2, 12\)"),
        (lambda p: p.predict(np.zeros((2, 4)), p.predict(np.zeros(4))[1]), "for a batch of 2"),
        (lambda p: p.reset("a"), r"Pass \['a'\]"),
        (lambda p: p.__setstate__({"marlvec_policy_format": 2}), "Upgrade marlvec"),
    ],
)
def test_a_mistake_names_its_cause(trained, mistake, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        mistake(trained["masks-maskable"][0])


def test_other_files_are_refused(vec, tmp_path):
    model = build(PPO, vec(Drifting, 1, **SB3))
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "bare")
    FrozenPolicy(model).save(tmp_path / "cut")
    os.truncate(tmp_path / "cut", 5000)
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello")
    (tmp_path / "pickle").write_bytes(pickle.dumps([1]))
    for path in tmp_path.iterdir():
        with pytest.raises(marlvec.ArgumentError, match="not a whole file from FrozenPolicy"):
            FrozenPolicy.load(path)


def test_it_says_when_masks_or_statistics_are_lost(trained, vec, tmp_path):
    with pytest.warns(marlvec.MarlvecWarning, match="learned with masks"):
        trained["masks-maskable"][0].act({"a": np.zeros(4)})
    build(PPO, VecNormalize(vec(GAMES["masks"], 1, **SB3))).learn(1).save(tmp_path / "model")
    with pytest.warns(marlvec.MarlvecWarning, match="loaded without it"):
        unmasked = FrozenPolicy(PPO.load(tmp_path / "model"))
    with pytest.warns(marlvec.MarlvecWarning, match="learned without action masks"):
        unmasked.act(*GAMES["masks"]().reset())


@pytest.mark.parametrize(
    "space", [spaces.Discrete(4), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)]
)
def test_act_samples_actions_that_the_space_contains_and_the_mask_allows(vec, space):
    policy = FrozenPolicy(build(MaskablePPO, vec(Echo(space), 1, **SB3)))
    space.seed(0)
    mask = {
        spaces.Discrete: np.int8([0, 0, 1, 0]),
        spaces.MultiDiscrete: (np.int8([0, 1]), np.int8([1, 0, 0])),
        spaces.MultiBinary: np.int8([1, 0, 1]),
    }[type(space)]
    for _ in range(8):
        action = policy.act({"a": space.sample()}, {"a": {"action_mask": mask}})["a"]
        assert space.contains(action) and np.array_equal(action, space.sample(mask))


@pytest.mark.parametrize("case", ["vectors-recurrent", "masks-maskable", "dicts-recurrent"])
def test_an_empty_batch_gets_no_actions(trained, vec, case):
    policy, env = trained[case][0], vec(GAMES[case.split("-")[0]], 1, **SB3)
    full = env.reset()
    empty = {key: part[:0] for key, part in full.items()} if "dicts" in case else full[:0]
    expected = policy.predict(full)[0][:0]
    actions, state = policy.predict(empty, action_masks=np.ones((0, 8), bool))
    np.testing.assert_array_equal(actions, expected, strict=True)
    assert len(policy.predict(empty, state, np.zeros(0, bool))[0]) == 0


class Symmetric(torch.nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).T


PARAMETRIZATIONS = {
    "spectral": torch.nn.utils.parametrizations.spectral_norm,
    "weight": torch.nn.utils.parametrizations.weight_norm,
    "orthogonal": torch.nn.utils.parametrizations.orthogonal,
    "custom": lambda layer: parametrize.register_parametrization(layer, "weight", Symmetric()),
    "hook": torch.nn.utils.spectral_norm,
}


@pytest.mark.parametrize("kind", PARAMETRIZATIONS)
def test_a_parametrized_network_is_copied_and_left_alone(vec, tmp_path, kind):
    class Constrained(FlattenExtractor):
        def __init__(self, space):
            super().__init__(space)
            self.layer = PARAMETRIZATIONS[kind](torch.nn.Linear(4, 4))

        def forward(self, observations):
            return self.layer(observations / 50)

    pool = marlvec.OpponentPool({"random": "random"})
    env = vec(Drifting, 2, learners=["p0"], opponent=pool, **SB3)
    model = build(PPO, env, policy_kwargs={"features_extractor_class": Constrained})
    model.learning_rate = 0.05
    model._setup_lr_schedule()
    model.learn(32, SelfPlayCallback(pool, every=16))
    before = copy.deepcopy(model.policy.state_dict())
    FrozenPolicy(model).save(tmp_path / "policy.pt")
    torch.testing.assert_close(model.policy.state_dict(), before, rtol=0, atol=0)
    assert model.policy.training and all(part.training for part in model.policy.modules())

    seen = env.reset()
    expected = model.predict(seen, deterministic=True)[0]
    older, newer = pool.members["step_16"], pool.members["step_32"]
    assert not np.allclose(older.predict(seen, deterministic=True)[0], expected)
    older.load_state_dict(before)
    stored = pickle.loads(pickle.dumps(pool)).members["step_32"]
    loaded = FrozenPolicy.load(tmp_path / "policy.pt")
    for each in older, newer, stored, loaded, FrozenPolicy(newer):
        np.testing.assert_allclose(each.predict(seen, deterministic=True)[0], expected, atol=1e-6)
    model.policy.load_state_dict(newer.state_dict())


def test_a_parametrized_lstm_is_copied(vec):
    model = build(RecurrentPPO, vec(Drifting, 1, **SB3))
    torch.nn.utils.parametrizations.spectral_norm(model.policy.lstm_actor, "weight_hh_l0")
    moves = moves_behind_the_wrappers(model)
    frozen = moves_in_a_plain_loop("vectors", FrozenPolicy(model))
    np.testing.assert_allclose(frozen, moves, atol=1e-6)
