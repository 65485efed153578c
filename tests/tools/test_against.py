"""`check(game, against=other)`, and the tools on array games."""

import sys

import numpy as np
import pytest
from array_games import ArrayBurn, Burn
from games import Game

import marlvec
from marlvec._tools.cli import main
from marlvec._tools.comparing import compare
from marlvec._tools.player import Limit


def test_a_true_port_passes(capsys):
    report = marlvec.check(ArrayBurn(), against=Burn, steps=1000)
    assert report.ok and not report.findings
    text = capsys.readouterr().out
    assert text.startswith("Compared 1,000 copy-steps of random legal play: no difference found.")
    assert "Not compared" not in text and "Time ran out" not in text


def test_the_command_fails_on_the_first_difference(capsys):
    assert main(["check", "array_games:ArrayBurn", "--against", "games:Game"]) == 1
    assert "its agents are ['red_0'," in capsys.readouterr().out
    assert main(["check", "array_games:ArrayBurn", "--against", "games:Nope"]) == 2
    assert "error: games:Nope" in capsys.readouterr().err


def spoilt(method, spoil):
    """A port whose method is wrong, from the second step on, for blue_0 in copy 5."""

    def wrong(self, *args):
        result = getattr(ArrayBurn, method)(self, *args)
        if self.t[5] == 2:
            spoil(result)
        return result

    return lambda: type("Port", (ArrayBurn,), {method: wrong})(least_fuel=20)


def nudge(array, *index):
    array[(5, *index)] = np.nextafter(array[(5, *index)], 9) if array.dtype == float else 0


@pytest.mark.parametrize(
    ("method", "spoil", "expected"),
    [
        ("step", lambda x: nudge(x[0]["blue_0"]), "the reward of agent 'blue_0' in copy 5 is 0."),
        (
            "observe",
            lambda x: nudge(x["blue_0"], 1),
            "'blue_0' in copy 5 is 0.0 at [1], against 2.0",
        ),
        ("action_masks", lambda x: nudge(x["blue_0"], 2), "the action mask of agent 'blue_0'"),
        ("infos", lambda x: nudge(x["blue_0"]["pair"], 0), "the info['pair'] of agent 'blue_0'"),
        ("state", lambda x: nudge(x, 4), "the state in copy 5 is 0.0 at [4]"),
        ("alive", lambda x: nudge(x["blue_0"]), "the alive flag of agent 'blue_0' in copy 5"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_the_first_value_that_differs_is_shown(method, spoil, expected):
    found = compare(spoilt(method, spoil), lambda: Burn(least_fuel=20), Limit(50, 60))
    assert found.difference.startswith("at step 2, ") and expected in found.difference


def test_what_only_one_game_gives_is_named():
    class Terse(ArrayBurn):
        state = None

        def infos(self):
            return {agent: {"fuel": own["fuel"]} for agent, own in super().infos().items()}

    found = compare(Terse, Burn, Limit(20, 60))
    assert not found.difference
    assert found.left_out == {"the state", "the info['pair']", "the info['terminal_state']"}


def test_check_and_bench_take_an_array_game(capsys):
    report = marlvec.check(ArrayBurn())
    assert report.call == "marlvec.concat_vec_envs(env, 8, num_cpus=2, black_death=True)"
    assert len(report.findings) == 1
    assert main(["bench", "marlvec.mpe:simple_spread", "--seconds", "0.3"]) == 0
    shares = [line.split()[-2] for line in capsys.readouterr().out.splitlines() if " ms " in line]
    assert len(shares) == 3 and all(0 < int(share[:-1]) <= 100 for share in shares)


def test_a_close_that_exits_is_named():
    class Exiting(Game):
        def close(self):
            sys.exit(3)

    (finding,) = marlvec.check(Exiting).findings
    assert "sys.exit(3)" in finding and "during close" in finding


def test_ragged_lists_in_infos_are_compared_item_by_item():
    def telling(route):
        class Telling(Game):
            def reset(self, seed=None, options=None):
                observations, infos = super().reset(seed, options)
                return observations, {agent: {"route": route} for agent in infos}

        return Telling

    def difference(other):
        return compare(telling([1, [2, 3]]), telling(other), Limit(1, 60)).difference

    assert difference([1, [2, 3]]) is None
    assert "['route'][1][1] of agent 'p0' in copy 0 is 3, against 4" in difference([1, [2, 4]])
    assert "['route'][1]'s length of agent 'p0' in copy 0 is 2, against 1" in difference([1, [2]])


def test_the_command_reports_a_game_that_fails_in_a_comparison(capsys):
    assert main(["check", "games:Game", "--against", "pettingzoo.classic.tictactoe_v3:env"]) == 1
    assert "turn-based" in capsys.readouterr().err
