"""Made-up interactions with something to learn: each user mostly keeps to one genre."""

import numpy as np
import pandas as pd

GENRES = 6


def tastes(users=150, items=120, each=12, seed=0, drift=False):
    """Item i is of genre i modulo `GENRES`. With `drift`, users move on to the next genre."""
    rng, rows = np.random.default_rng(seed), []
    popularity = 1 / (1 + np.arange(items) // GENRES) ** 0.7
    for user in range(users):
        chances = np.tile(popularity, (each, 1))
        for time in range(each):
            genre = user + (drift and time >= each // 2)
            chances[time] *= np.where((np.arange(items) - genre) % GENRES, 0.02, 1)
            item = rng.choice(items, p=chances[time] / chances[time].sum())
            chances[:, item] = 0
            rows.append((user, item, time))
    return pd.DataFrame(rows, columns=["src", "dst", "time"])
