"""Timed transfers with planted rings and a hub, and ids that are full of markup."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COUNT, RINGS, SIZE = 1500, 12, 5
HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "{{7*7}} & =1+1",
    "</text></svg>" + "y" * 200,
    "口座\x1b[31m番号一二三四五六七八九",
]
HUB = "exchange"
IDS = [*HOSTILE, *(f"acct-{n:04d}" for n in range(len(HOSTILE), COUNT - 1)), HUB]
PLANTED = [set(IDS[SIZE * ring : SIZE * (ring + 1)]) for ring in range(RINGS)]
START, HOUR = 1_770_000_000_000_000, 3_600_000_000


def transfers(seed=0):
    """Rows of (src, dst, amount, microseconds). Each ring passes a large sum round twice."""
    rng = np.random.default_rng(seed)
    pairs = [(a, b) for a, b in rng.integers(COUNT - 1, size=(3000, 2)) if a != b]
    pairs += [(payer, COUNT - 1) for payer in range(1200)]
    pairs += [(COUNT - 1, payee) for payee in range(100, 140)]
    rows = [(a, b, rng.lognormal(3), rng.integers(700)) for a, b in pairs]
    for first in range(0, RINGS * SIZE, SIZE):
        begins = rng.integers(600)
        for step in range(2 * SIZE):
            ends = first + step % SIZE, first + (step + 1) % SIZE
            rows.append((*ends, 5000 - 10 * step + rng.uniform(), begins + step))
    return [(IDS[a], IDS[b], round(w, 2), START + int(hours) * HOUR) for a, b, w, hours in rows]


def write_transfers(folder, seed=0):
    """The options that read and rank them. The first two rings are not on the list of frauds."""
    src, dst, amount, time = zip(*transfers(seed), strict=True)
    times = pa.array(time, pa.timestamp("us", "UTC"))
    table = pa.table({"src": src, "dst": dst, "amount": amount, "time": times})
    folder.mkdir(exist_ok=True)
    pq.write_table(table, folder / "transfers.parquet")
    known = IDS[2 * SIZE : RINGS * SIZE]
    pq.write_table(pa.table({"id": known, "label": ["fraud"] * len(known)}), folder / "bad.parquet")
    load = {"graph": folder / "transfers.parquet", "nodes": folder / "bad.parquet"}
    load |= {"directed": True, "weight": "amount", "time": "time", "duplicates": "sum"}
    rank = {"positive": "fraud", "unlabelled": "negative", "models": "trees", "reasons": 30}
    return {"load": load, "rank": rank, "cluster": {"workers": 1, "threads": 1}}
