"""Trains TorchRec's DLRM on Criteo rows, prepared by TorchRec, and saves it for kjt.

usage: python dlrm.py ROWS.tsv MODEL.safetensors > scores.txt
"""

import sys
import tempfile
from pathlib import Path

import kjt
import torch
import torchrec
from torchrec.datasets import criteo
from torchrec.datasets.utils import Batch
from torchrec.models.dlrm import DLRM

ROWS_PER_TABLE = {name: 1000 + 37 * index for index, name in enumerate(criteo.DEFAULT_CAT_NAMES)}
DIM = 16


def read_batches(path: Path) -> list[Batch]:
    with tempfile.TemporaryDirectory() as folder:
        dense, sparse, labels = (f"{folder}/{name}.npy" for name in ("dense", "sparse", "labels"))
        criteo.BinaryCriteoUtils.tsv_to_npys(str(path), dense, sparse, labels)
        rows = criteo.InMemoryBinaryCriteoIterDataPipe(
            "train", [dense], [sparse], [labels], 128, 0, 1, hashes=list(ROWS_PER_TABLE.values())
        )
        return list(rows)


def make_spec(path: Path) -> dict[str, object]:
    """What read_batches does, for kjt. TorchRec shifts counts so that the smallest in the file becomes 2."""
    with path.open() as lines:
        smallest = min(int(count or 0) for line in lines for count in line.split("\t")[1:14])
    return {
        "header": False,
        "separator": "\t",
        "labels": [{"name": "label", "column": 0}],
        "dense": [
            {"name": name, "column": column, "transform": "log", "shift": 2 - smallest}
            for column, name in enumerate(criteo.DEFAULT_INT_NAMES, 1)
        ],
        "features": [
            {"name": name, "column": column, "ids": "hex", "default": 0, "buckets": rows}
            for column, (name, rows) in enumerate(ROWS_PER_TABLE.items(), 14)
        ],
    }


def train(batches: list[Batch]) -> DLRM:
    torch.manual_seed(0)
    tables = [torchrec.EmbeddingBagConfig(rows, DIM, name) for name, rows in ROWS_PER_TABLE.items()]
    model = DLRM(torchrec.EmbeddingBagCollection(tables), criteo.INT_FEATURE_COUNT, [64, DIM], [96, 32, 1])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for batch in batches * 3:
        logits = model(batch.dense_features, batch.sparse_features).squeeze(1)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, batch.labels.float()).backward()
        optimizer.step()
    return model.eval()


def main(rows: Path, path: Path) -> list[float]:
    """Returns TorchRec's probability for each row."""
    batches = read_batches(rows)
    model = train(batches)
    kjt.save_ranker(model, path, make_spec(rows))
    with torch.no_grad():
        logits = torch.cat([model(each.dense_features, each.sparse_features) for each in batches])
    return logits[:, 0].sigmoid().tolist()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(*main(Path(sys.argv[1]), Path(sys.argv[2])), sep="\n")
