"""What cannot fit is refused before it is built, and a limit that is hit is named."""

import pytest
from harness import linux_only, run

import marlvec
from marlvec._base import machine
from marlvec._batch import limits


def never():
    raise AssertionError("nothing may be built")


@pytest.mark.parametrize(
    ("copies", "workers", "message"),
    [(10**8, 0, "at most 131072 copies"), (10**4, 10**4, "at most 2048")],
)
def test_absurd_counts_are_refused(copies, workers, message):
    with pytest.raises(marlvec.ArgumentError, match=message):
        marlvec.concat_vec_envs(never, copies, workers)


def test_workers_that_memory_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "usable_memory", lambda: 10**9)
    with pytest.raises(marlvec.BatchTooLargeError, match=r"500 workers take at least 10.00 GB"):
        marlvec.concat_vec_envs(never, 500, 500)


def test_a_containers_memory_in_use_counts_but_its_cache_does_not(tmp_path, monkeypatch):
    files = {
        "membership": "0::/",
        "memory.max": "9000",
        "memory.current": "8000",
        "memory.stat": "anon 5000\nactive_file 1000\ninactive_file 2000",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert machine.usable_memory() == 4000


@linux_only
def test_the_systems_limits_are_named(tmp_path):
    script = """
        import resource
        import psutil
        import marlvec
        from faulty import Heavy
        from games import Game

        def refusal(*args, **options):
            try:
                marlvec.concat_vec_envs(*args, **options)
            except marlvec.MarlvecError as error:
                print(type(error).__mro__[type(error).__name__[0] == "_"].__name__, error)

        def factory():
            print("built")
            return Heavy(10**6)

        refusal(Game(), 1)  # for the imports
        most = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (most, -1))
        refusal(Heavy(10**6), 20_000, 2)
        refusal(factory, 20_000)
        resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))
        refusal(Game(), 20, 20, start_method="fork")
        print(psutil.Process().children())
    """
    instance, built, factory, descriptors, children = run(tmp_path, script)
    assert instance[:70] == factory[:70]
    assert instance.startswith("BatchTooLargeError") and "ulimit -v" in instance
    assert descriptors.startswith("BackendError") and "ulimit -n" in descriptors
    assert (built, children) == ("built", "[]")
