"""Level-based foraging (lbforaging 2.0.0) as an array game, with its loops compiled by Numba.

Players walk on a grid and load food. Each player and each food has a level. A food is loaded only
if the levels of the players who load it in the same step add up to its level.

`Foraging(...)` is the port, and `original(...)` is lbforaging's game on the same board. They give
the same bits for the same seeds and actions. `train_foraging.py` compares them and trains.

The rules are in a module of their own because Numba caches only the functions that a worker
imports. Each worker would compile a function from the main script again.
"""

import gymnasium
import numba
import numpy as np
from gymnasium.spaces import Box, Discrete
from numba.typed import List

import marlvec

STAY, NORTH, SOUTH, WEST, EAST, LOAD = range(6)
ROW, COLUMN, LEVEL = range(3)  # what describes a player, or a food in an observation
NOWHERE = -1
HIGHEST_PLAYER_LEVEL = 2
STRONGEST_GROUP = 3  # no food needs more players than this
EPISODE_LENGTH = 50
TRIES = 1000  # to find a free cell


def original(size=8, players=2, foods=2, coop=False, sight=None):
    """lbforaging's own game as a PettingZoo game. The arguments are those of `Foraging`."""
    env = gymnasium.make(
        "lbforaging:Foraging-8x8-2p-2f-v3",
        field_size=(size, size),
        players=players,
        max_num_food=foods,
        force_coop=coop,
        sight=size if sight is None else sight,
    )
    return marlvec.tuple_env_to_parallel(env.unwrapped)


class Foraging(marlvec.ArrayGame):
    """The port. The defaults give the board that lbforaging calls Foraging-8x8-2p-2f-v3.

    Args:
        size: The number of rows, and of columns.
        players: The number of players.
        foods: The number of foods in an episode, if they fit on the board.
        coop: Whether every food is so heavy that players must load it together.
        sight: How many cells a player sees in each direction. None is the whole board.
    """

    metadata = {"name": "foraging"}

    def __init__(self, size=8, players=2, foods=2, coop=False, sight=None):
        self.possible_agents = [f"agent_{number}" for number in range(players)]
        self.size, self.foods, self.coop = size, foods, coop
        self.sight = size if sight is None else sight

    def observation_space(self, agent):
        """The row, column and level of each food, then of this player, then of the others."""
        players, edge = len(self.possible_agents), self.size - 1
        heaviest = HIGHEST_PLAYER_LEVEL * min(players, STRONGEST_GROUP)
        low = [NOWHERE, NOWHERE, 0] * (self.foods + players)
        high = [edge, edge, heaviest] * self.foods + [edge, edge, HIGHEST_PLAYER_LEVEL] * players
        return Box(np.float32(low), np.float32(high))

    def action_space(self, agent):
        return Discrete(6)

    def allocate(self, copies):
        players = len(self.possible_agents)
        self.boards = np.zeros((copies, self.size, self.size), np.int64)  # each cell's food level
        self.players = np.full((copies, players, 3), NOWHERE, np.int64)
        self.total_food = np.zeros(copies, np.int64)  # the sum of its levels when the episode began
        self.steps = np.zeros(copies, np.int64)
        self.over = np.zeros(copies, bool)
        self.seen = np.zeros((players, copies, self.foods + players, 3), np.float32)
        # Handing a generator to Numba is slow. So each is handed over once, into a typed list,
        # and the plain list tells which have been.
        self.generators = [None] * copies
        self.typed_generators = new_typed_list(np.random.default_rng(0), copies)

    def reset(self, copies, generators, options):
        for copy, rng in zip(copies.tolist(), generators):
            if rng is not self.generators[copy]:  # the first reset, or one with a seed
                self.generators[copy] = rng
                put(self.typed_generators, copy, rng)
        set_up(copies, self.typed_generators, self.boards, self.players, self.foods, self.coop)
        self.total_food[copies] = self.boards[copies].sum(axis=(1, 2))
        self.steps[copies] = 0
        self.over[copies] = False

    def step(self, actions):
        moves = np.array([actions[agent] for agent in self.possible_agents])
        rewards = np.zeros(moves.shape)
        play(moves, self.boards, self.players, self.total_food, self.steps, self.over, rewards)
        # lbforaging reports its time limit as a termination, so nothing is ever truncated.
        return dict(zip(self.possible_agents, rewards)), self.over, np.zeros(len(self.over), bool)

    def observe(self):
        look(self.boards, self.players, self.foods, self.sight, self.seen)
        flat = self.seen.reshape(len(self.possible_agents), len(self.boards), -1)
        return dict(zip(self.possible_agents, flat))


# A typed list's own methods are compiled in every process that calls them from Python. These two
# functions do the same work, and are cached.
@numba.njit(cache=True)
def new_typed_list(placeholder, length):
    items = List()
    for _ in range(length):
        items.append(placeholder)
    return items


@numba.njit(cache=True)
def put(items, index, item):
    items[index] = item


@numba.njit(cache=True)
def set_up(copies, generators, boards, players, foods, coop):
    """Starts an episode in each of these copies."""
    for copy in copies:
        boards[copy] = 0
        place_players(generators[copy], players[copy], boards.shape[1])
        place_food(generators[copy], boards[copy], players[copy], foods, coop)


@numba.njit(cache=True)
def place_players(rng, players, size):
    """As in lbforaging, a player who is not placed yet blocks its cell of the last episode."""
    shuffle_nothing(rng, len(players))
    for player in players:
        for _ in range(TRIES):
            row = rng.integers(0, size)
            column = rng.integers(0, size)
            if not has_player(players, row, column):
                player[ROW] = row
                player[COLUMN] = column
                player[LEVEL] = rng.integers(1, HIGHEST_PLAYER_LEVEL + 1)
                break


@numba.njit(cache=True)
def place_food(rng, board, players, foods, coop):
    heaviest = strength_of_the_weakest(players)
    shuffle_nothing(rng, foods)
    placed = 0
    for _ in range(TRIES):
        if placed == foods:
            break
        row = rng.integers(1, len(board) - 1)  # never on the edge
        column = rng.integers(1, len(board) - 1)
        if has_player(players, row, column) or has_food_within_two_moves(board, row, column):
            continue
        board[row, column] = heaviest if coop else rng.integers(1, heaviest + 1)
        placed += 1


@numba.njit(cache=True)
def shuffle_nothing(rng, length):
    """lbforaging shuffles ranges of levels, which are all alike here. Its draws must be made."""
    rng.shuffle(np.empty(length))


@numba.njit(cache=True)
def strength_of_the_weakest(players):
    """The sum of the lowest STRONGEST_GROUP levels."""
    strength = members = 0
    for level in range(1, HIGHEST_PLAYER_LEVEL + 1):
        for player in players:
            if player[LEVEL] == level and members < STRONGEST_GROUP:
                strength += level
                members += 1
    return strength


@numba.njit(cache=True)
def has_player(players, row, column):
    for player in players:  # noqa: SIM110  (Numba cannot compile any() of a generator)
        if player[ROW] == row and player[COLUMN] == column:
            return True
    return False


@numba.njit(cache=True)
def has_food_within_two_moves(board, row, column):
    """Foods lie further apart than this, so no player ever stands beside two of them."""
    for r in range(max(row - 2, 0), min(row + 3, len(board))):
        for c in range(max(column - 2, 0), min(column + 3, len(board))):
            if board[r, c] > 0 and abs(r - row) + abs(c - column) <= 2:
                return True
    return False


@numba.njit(cache=True)
def play(moves, boards, players, total_food, steps, over, rewards):
    """Steps every copy. `moves` and `rewards` go by player, and then by copy."""
    targets = np.empty((len(moves), 2), np.int64)
    for copy in range(len(boards)):
        # Under next-step resets, marlvec steps an ended copy once more. Its players must stay
        # where they are, because their cells bear on the next episode.
        if over[copy]:
            continue
        walk(moves[:, copy], boards[copy], players[copy], targets)
        load(moves[:, copy], boards[copy], players[copy], total_food[copy], rewards[:, copy])
        steps[copy] += 1
        over[copy] = steps[copy] == EPISODE_LENGTH or boards[copy].sum() == 0


@numba.njit(cache=True)
def walk(moves, board, players, targets):
    """A player moves unless the edge or a food is in the way, or another wants the same cell."""
    for number in range(len(players)):
        row, column = players[number, ROW], players[number, COLUMN]
        if moves[number] == NORTH:
            row -= 1
        elif moves[number] == SOUTH:
            row += 1
        elif moves[number] == WEST:
            column -= 1
        elif moves[number] == EAST:
            column += 1
        elif moves[number] != STAY and moves[number] != LOAD:
            raise ValueError("an action must be a number from 0 to 5")
        on_the_board = 0 <= row < len(board) and 0 <= column < len(board)
        if not on_the_board or board[row, column] > 0:
            row, column = players[number, ROW], players[number, COLUMN]
        targets[number, ROW] = row
        targets[number, COLUMN] = column

    for number in range(len(players)):
        row, column = targets[number, ROW], targets[number, COLUMN]
        claims = 0
        for other in range(len(players)):
            if targets[other, ROW] == row and targets[other, COLUMN] == column:
                claims += 1
        if claims == 1:
            players[number, ROW] = row
            players[number, COLUMN] = column


@numba.njit(cache=True)
def load(moves, board, players, total_food, rewards):
    """The players who load a food share it by their levels. All of an episode's food is worth 1."""
    for number in range(len(players)):
        if moves[number] != LOAD:
            continue
        row, column = food_beside(board, players[number, ROW], players[number, COLUMN])
        if row == NOWHERE:
            continue
        strength = 0
        for other in range(len(players)):
            if moves[other] == LOAD and is_beside(players[other], row, column):
                strength += players[other, LEVEL]
        food = board[row, column]
        if strength < food:
            continue
        for other in range(len(players)):
            if moves[other] == LOAD and is_beside(players[other], row, column):
                rewards[other] = players[other, LEVEL] * food / (strength * total_food)
        board[row, column] = 0


@numba.njit(cache=True)
def food_beside(board, row, column):
    for r, c in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
        if 0 <= r < len(board) and 0 <= c < len(board) and board[r, c] > 0:
            return r, c
    return NOWHERE, NOWHERE


@numba.njit(cache=True)
def is_beside(player, row, column):
    return abs(player[ROW] - row) + abs(player[COLUMN] - column) == 1


@numba.njit(cache=True)
def look(boards, players, foods, sight, seen):
    """Fills `seen`, which goes by player, and then by copy."""
    for copy in range(len(boards)):
        for number in range(players.shape[1]):
            look_around(number, boards[copy], players[copy], foods, sight, seen[number, copy])


@numba.njit(cache=True)
def look_around(number, board, players, foods, sight, seen):
    """Lists what one player sees. Positions count from the top left corner of its view."""
    for line in range(len(seen)):
        note(seen, line, NOWHERE, NOWHERE, 0)
    row, column = players[number, ROW], players[number, COLUMN]
    top, left = max(row - sight, 0), max(column - sight, 0)

    line = 0
    for r in range(top, min(row + sight + 1, len(board))):
        for c in range(left, min(column + sight + 1, len(board))):
            if board[r, c] > 0:
                note(seen, line, r - top, c - left, board[r, c])
                line += 1

    note(seen, foods, row - top, column - left, players[number, LEVEL])
    line = foods + 1
    for other in range(len(players)):
        r, c = players[other, ROW] - top, players[other, COLUMN] - left
        # At the top and left edges, lbforaging shows players from further away than food.
        if other != number and 0 <= r <= 2 * sight and 0 <= c <= 2 * sight:
            note(seen, line, r, c, players[other, LEVEL])
            line += 1


@numba.njit(cache=True)
def note(seen, line, row, column, level):
    seen[line, ROW] = row
    seen[line, COLUMN] = column
    seen[line, LEVEL] = level
