"""What cannot work ends in an error that names the cause."""

import pytest
from games import Game

import marlvec


@pytest.mark.parametrize(
    "name",
    ["max_restarts", "max_task_retries", "max_concurrency", "lifetime", "name", "address"],
)
def test_options_that_would_break_a_guarantee(on_ray, name):
    with pytest.raises(ValueError, match=f"leave '{name}' out of ray_options"):
        on_ray(Game(), 1, 1, ray_options={name: 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ray_options": {"num_cpu": 1}}, "Ray does not accept.*num_cpu"),
        ({"ray_options": {"num_cpus": -1}}, "Ray does not accept.*num_cpus"),
        ({"ray_options": {"runtime_env": "pip"}}, "must be dicts"),
        ({"ray_options": {"runtime_env": {"env_vars": {"A": 1}}}}, "Ray does not accept.*env_vars"),
        (
            {"ray_options": {"runtime_env": {"env_vars": {"A": "1"}}}, "worker_env": {"A": "2"}},
            "give A different values",
        ),
    ],
)
def test_options_that_make_no_sense(on_ray, options, message):
    with pytest.raises(marlvec.MarlvecError, match=message):
        on_ray(Game(), 1, 1, **options)


def test_too_few_resources(on_ray, caplog):
    message = r"(?s)did not start the actor.*2 wanted, each with 1 CPU, 1 GPU.*has 8 CPU, 0 GPU"
    with pytest.raises(marlvec.WorkerTimeoutError, match=message):
        on_ray(Game(), 2, 2, ray_options={"num_gpus": 1}, start_timeout=1)
    assert "room for 0 of the actors" in caplog.text


def test_a_runtime_env_that_cannot_be_set_up(on_ray, tmp_path):
    runtime_env = {"py_modules": [(tmp_path / "missing.zip").as_uri()]}
    with pytest.raises(marlvec.MarlvecError, match=r"(?s)set up the runtime_env.*missing\.zip"):
        on_ray(Game(), 1, 1, ray_options={"runtime_env": runtime_env})


def test_ray_is_not_imported_until_wanted_and_its_absence_is_named(script):
    process = script("""
        import sys, marlvec
        print("ray" in sys.modules)
        sys.modules["ray"] = None  # makes its import fail
        try:
            marlvec.concat_vec_envs(lambda: None, 2, 2, backend="ray")
        except ImportError as error:
            print(isinstance(error, marlvec.MarlvecError), error)
    """)
    imported, error = process.communicate(timeout=120)[0].splitlines()
    assert imported == "False"
    assert error.startswith("True") and error.endswith("pip install ray")
