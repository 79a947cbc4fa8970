"""igraph's directed census of an edge list, as a whole program: FILE and 3 or 4.

It prints the seconds of the census alone, and the count of each class by igraph's number for it.
For triads too it calls `motifs_randesu`, since `triad_census` also counts the disconnected classes.
"""

import json
import math
import sys
from time import perf_counter

import igraph
import numpy as np


def main() -> None:
    file, size = sys.argv[1], int(sys.argv[2])
    ids, ends = np.unique(np.loadtxt(file, np.int64, usecols=(0, 1)), return_inverse=True)
    graph = igraph.Graph(len(ids), ends.reshape(-1, 2), directed=True).simplify()
    started = perf_counter()
    census = graph.motifs_randesu(size)
    seconds = perf_counter() - started
    counts = [0 if math.isnan(count) else int(count) for count in census]
    print(json.dumps({"seconds": seconds, "counts": counts}))


if __name__ == "__main__":
    main()
