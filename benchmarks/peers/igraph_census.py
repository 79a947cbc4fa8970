"""igraph's directed census of an edge list, as a whole program: FILE and 3 or 4.

It prints the seconds of the census alone, and the count of each class: by triad code, or by
igraph's number for the class.
"""

import json
import math
import sys
from time import perf_counter

import igraph
import numpy as np

TRIADS = "003 012 102 021D 021U 021C 111D 111U 030T 030C 201 120D 120U 120C 210 300"


def main() -> None:
    file, size = sys.argv[1], int(sys.argv[2])
    ids, ends = np.unique(np.loadtxt(file, np.int64, usecols=(0, 1)), return_inverse=True)
    graph = igraph.Graph(len(ids), ends.reshape(-1, 2), directed=True).simplify()
    started = perf_counter()
    census = graph.triad_census() if size == 3 else graph.motifs_randesu(size)
    seconds = perf_counter() - started
    if size == 3:
        counts = {code: census[code] for code in TRIADS.split()}
    else:
        counts = {str(i): int(n) for i, n in enumerate(census) if not math.isnan(n)}
    print(json.dumps({"seconds": seconds, "counts": counts}))


if __name__ == "__main__":
    main()
