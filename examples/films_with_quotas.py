"""Which eight films should a home page feature for four groups of users, two a genre at most?

    python examples/films_with_quotas.py [MOVIELENS_FOLDER]

A user is served by the featured film that they rate highest. Each group keeps its ratings, a long
table of user, film and rating, to itself. Without a folder (movies.csv, ratings.csv), the data is
made up.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from flwr_fsm import select


def made_up():
    rng = np.random.default_rng(0)
    genres = np.array(["Action", "Comedy", "Drama", "Horror", "Western"])
    films = pd.DataFrame({"movieId": range(100), "genres": np.tile(genres, 20)})
    films["title"] = films.genres + " " + films.movieId.astype(str)
    user, film = np.nonzero(rng.random((400, 100)) < rng.beta(1, 8, 100))
    rating = rng.integers(1, 4, len(user)) + 2 * (film % 5 == user % 4)
    return films, pd.DataFrame({"userId": user, "movieId": film, "rating": rating})


if sys.argv[1:]:
    films, ratings = (pd.read_csv(Path(sys.argv[1], f"{n}.csv")) for n in ("movies", "ratings"))
else:
    films, ratings = made_up()
films["genre"] = films.genres.str.split("|").str[0]

groups = ratings.groupby(ratings.userId % 4)
result = select(films, groups, rank=8, group_column="genre", quotas=2)
print(result)
