"""Writes sound inputs for each fuzz target into FOLDER/TARGET, for the fuzzer to start from."""

import argparse
import collections
import gzip
import json
import pickle
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from text_seeds import TEXT_SEEDS

sys.path.insert(0, str(Path(__file__).parents[1] / "files"))

import made_files as made

PLAIN_DATA = {
    "numbers": [None, True, -1, 300, 1 << 20, 1 << 40, 1 << 70, 0.5],
    "containers": ((), (1,), (1, 2), (1, 2, 3), {1}, collections.OrderedDict(a=b"\xff"), collections.defaultdict(list)),
    "others": [argparse.Namespace(rate=1), Path("/a/b"), np.float32(2), made.GRID.T],
}
IDX = struct.pack(">HBBII", 0, 8, 2, 2, 3) + bytes(6)

# A name begins with its target.
SEEDS = {name: data for name, (_, data) in made.SAMPLES.items()} | {
    "idx": IDX,
    "idx-gzipped": gzip.compress(IDX, mtime=0),
    "image-png": made.png(3, 2),
    "image-jpeg": made.jpeg(3, 2),
    "index": json.dumps({"metadata": {"total_size": 8}, "weight_map": {"a": "../x", "b": "y/z"}}).encode(),
    "index-found": json.dumps({"weight_map": {"a": "fuzz-input", "b": "fuzz-input"}}).encode(),
    "json": '{"a": [1, -2.5e3, true, null, {"é\\u00e9\\n": []}], "b": 18446744073709551615}'.encode(),
    "npy-version-3": made.npy(made.GRID > 2, (3, 0)),
    "npy-compressed": made.zipped({"w.npy": made.npy(made.GRID)}, zipfile.ZIP_DEFLATED),
    "pickle": made.pickled(made.STATE),
    "pickle-parameter": made.pickled(made.call("torch._utils", "_rebuild_parameter", made.view((4, 2), (0, 3), 1))),
    "pickle-2": pickle.dumps(PLAIN_DATA, 2),
    "pickle-4": pickle.dumps(PLAIN_DATA, 4),
    "tar-gnu": made.tarred({"x" * 120: b"a", "link": (tarfile.SYMTYPE, "x" * 120)}, tarfile.GNU_FORMAT),
    "tar-gzipped": gzip.compress(made.tarred({"x" * 60 + "/" + "y" * 60: b"a"}, tarfile.USTAR_FORMAT), mtime=0),
    "torch-compressed": made.checkpoint(made.STATE, "big", zipfile.ZIP_DEFLATED),
}

if __name__ == "__main__":
    for name, data in (SEEDS | TEXT_SEEDS).items():
        path = Path(sys.argv[1], name.partition("-")[0], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
