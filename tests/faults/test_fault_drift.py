"""A script's state and its source files change while the workers run."""

from harness import linux_only, run

REPLACING = """
    import logging, os, pathlib, sys
    import psutil
    import marlvec
    from games import Game

    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    rules = pathlib.Path("rules.py")
    rules.write_text("BONUS = 1")
    LEVEL = 10

    class Mine(Game):
        def __init__(self):
            super().__init__()
            import rules
            self.bonus = rules.BONUS

        def reward(self, action):
            return self.bonus + LEVEL

    class Printer(logging.Handler):
        def emit(self, record):
            if "another game" in (text := record.getMessage()):
                print(text.partition("since ")[2].partition(" changed")[0])

    def replace():
        psutil.Process(env.worker_pids[0]).kill()
        env.step([0, 0])
        print(env.step([0, 0])[1][0])

    logging.getLogger("marlvec").addHandler(Printer())
    env = marlvec.concat_vec_envs(Mine, 1, num_cpus=2, max_restarts=2, start_method={!r})
    env.reset()
    rules.write_text("BONUS = 1")
    LEVEL = 20
    replace()
    rules.write_text("BONUS = 2")
    replace()
    env.close()
"""


def test_a_clean_replacement_has_the_first_globals_and_names_edited_source(tmp_path):
    assert run(tmp_path, REPLACING.format("spawn")) == ["11.0", "the module rules", "12.0"]


@linux_only
def test_a_forked_replacement_names_the_globals_that_changed_too(tmp_path):
    printed = run(tmp_path, REPLACING.format("fork"))
    assert printed == ["the global LEVEL", "21.0", "the module rules", "22.0"]
