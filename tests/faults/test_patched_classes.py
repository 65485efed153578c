"""A script's monkey patch on an imported class is missing in a spawned worker."""

import pytest
from games import Game, Sides
from harness import linux_only, run

import marlvec


def test_a_patched_wrapper_gets_a_warning_whose_cure_works(tmp_path):
    pytest.importorskip("supersuit")
    script = """
        import functools, warnings
        import supersuit
        from supersuit.multiagent_wrappers.black_death import black_death_par
        import marlvec
        from games import Game

        def patch():
            original = black_death_par.step

            @functools.wraps(original)
            def step(self, actions):
                observations, rewards, *rest = original(self, actions)
                return observations, dict.fromkeys(rewards, 100), *rest

            black_death_par.step = step

        patch()
        for options in [{}, {"num_cpus": 2}, {"num_cpus": 2, "worker_init": patch}]:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", marlvec.MarlvecWarning)
                warnings.filterwarnings("ignore", ".*black_death=True")
                with marlvec.concat_vec_envs(supersuit.black_death_v3(Game()), 2, **options) as env:
                    env.reset()
                    print(env.step([0] * 4)[1][0], *(each.message for each in caught))
    """
    in_process, spawned, cured = run(tmp_path, script)
    assert in_process == cured == "100.0"
    assert spawned.startswith("1.0 your script has patched black_death_par.step, but")
    assert spawned.count("worker_init") == 1


def test_each_kind_of_method_on_a_base_class_is_named(vec, monkeypatch):
    monkeypatch.setattr(Game, "reward", staticmethod(lambda action: 5))
    monkeypatch.setattr(Game, "added", property(lambda self: 1), raising=False)
    with pytest.warns(marlvec.MarlvecWarning, match="patched Game.added, Game.reward, but"):
        vec(Sides, 1, 2, worker_init=int)  # which makes no patch


def test_the_warning_may_be_an_error_and_then_leaves_no_worker_behind(monkeypatch):
    monkeypatch.setattr(Game, "reward", lambda self, action: 5)
    with pytest.raises(marlvec.MarlvecWarning, match="worker_init"):
        marlvec.concat_vec_envs(Game(), 1, 2)


def test_a_factory_that_makes_the_patch_itself_gets_no_warning(vec, monkeypatch):
    def reward(self, action):
        return 5

    def make():
        Game.reward = reward
        return Game()

    monkeypatch.setattr(Game, "reward", reward)
    env = vec(make, 1, 2)
    env.reset()
    assert env.step([0, 0])[1].tolist() == [5, 5]


@linux_only
def test_forked_workers_have_the_patch_and_get_no_warning(vec, monkeypatch):
    monkeypatch.setattr(Game, "reward", lambda self, action: 5)
    env = vec(Game(), 2, 2, start_method="fork")
    env.reset()
    assert env.step([0] * 4)[1].tolist() == [5] * 4
