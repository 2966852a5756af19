"""Scores a Parquet file of numbers by a model: python parquet_to_model.py IN.parquet OUT.parquet"""

import sys

import colxchg
import pyarrow.parquet as pq
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = torch.nn.LazyLinear(1, device=device)

table = pq.read_table(sys.argv[1])
features = torch.from_dlpack(colxchg.to_matrix(table, "float32", fill=0, device=device))
scores = colxchg.from_dlpack(model(features).detach()[:, 0], device="cpu")
pq.write_table(table.append_column("score", [scores]), sys.argv[2])
