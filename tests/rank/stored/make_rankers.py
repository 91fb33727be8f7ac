"""Wrote a ranker of each kind, a few rows, and the scores that each gave them. Run it in an empty folder."""

import json
import os
import subprocess
from pathlib import Path

import kjt
import numpy as np

SPEC = {
    "labels": [{"name": "click"}, {"name": "stars"}],
    "dense": [{"name": "price"}],
    "features": [{"name": "user"}, {"name": "item"}, {"name": "tags", "split": "|"}],
}
SMALL = {
    "linear": {},
    "fm": {"dim": 4},
    "deepfm": {"dim": 4, "hidden": [4, 3]},
    "dlrm": {"dim": 4, "hidden": [4, 3]},
    "dcn": {"dim": 4, "hidden": [4], "cross_layers": 2, "cross_rank": 2},
}

rng = np.random.default_rng(1)
likes = rng.random((6, 6)) < 0.5
lines = ["click,stars,price,user,item,tags\n"]
for user, item, tag, price in rng.integers(6, size=(1500, 4)):
    click = int(rng.random() < 0.1 + 0.7 * likes[user, item] + 0.03 * price)
    lines.append(f"{click},{1 + 2 * click + tag % 3},{price},{user},{item},{tag}|{(tag + price) % 6}\n")
log = "".join(lines).encode()
Path("rows.csv").write_text("".join(lines[:8]) + "0,1,,77,2,\n")

for network, sizes in SMALL.items():
    kjt.train(log, f"{network}.safetensors", spec=SPEC, label="click", network=network, epochs=9, **sizes)
kjt.train(log, "stars.safetensors", spec=SPEC, label="stars", network="fm", dim=4, epochs=9)
quantize = ["quantize", "deepfm.safetensors", "--to=int8", "-o", "int8.safetensors"]
subprocess.run([os.environ["KJT_PROGRAM"], *quantize], check=True)

# Couples are found only where pairs differ with no pattern, among more ids than short vectors can tell apart.
likes = rng.random((15, 15)) < 0.5
pairs = "".join(
    f"{int(rng.random() < 0.1 + 0.8 * likes[user, item])},{user},{item}\n"
    for user, item in rng.integers(15, size=(2500, 2))
)
spec = {
    "labels": SPEC["labels"][:1],
    "features": SPEC["features"][:2],
    "tables": [{"name": name, "num_embeddings": 78, "embedding_dim": 2} for name in ("user", "item")],
}
kjt.train(f"click,user,item\n{pairs}".encode(), "couples.safetensors", spec=spec)

scores = {path.stem: kjt.predict(path, "rows.csv").tolist() for path in sorted(Path().glob("*.safetensors"))}
Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
