"""A made-up table with all that real ones have: an identifier, text, True and False, and gaps."""

import csv

import numpy as np

HEADER = ["id", "length", "mass", "colour", "ripe", "kind"]
KINDS = ["apple", "pear", "plum"]


def rows(count=120, gaps=True):
    """Sorted by kind. Mass follows length closely, and colour follows kind."""
    rng, table = np.random.RandomState(0), []
    for number in range(count):
        kind = number * 3 // count
        length = round(5 + 3 * kind + rng.normal(0, 0.7), 1)
        mass = round(20 * length + rng.normal(0, 3))
        colour = ["red", "green", "blue"][kind]
        table.append([number + 1, length, mass, colour, bool(rng.rand() < 0.5), KINDS[kind]])
    for number in range(3, count, 10) if gaps else []:
        table[number][2] = table[number + 1][3] = None
    return table


def write(path, table=None, header=HEADER):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *(table or rows())])


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))
