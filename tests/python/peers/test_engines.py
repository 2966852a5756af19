"""Batches and encoders under the engines that spread work, each with two local workers."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from batch_samples import DENSE, IDS, checked_ids, epoch, flat, numbered, write_files
from colxchg import Batches

need = pytest.importorskip


def run_script(folder, code):
    """What it writes to `result.json`. The engines start their workers from its file."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(code))
    write_files(folder / "rows", numbered(101), [[30, 0, 11], [60]])
    paths = [str(Path(__file__).parents[1]), *sys.path]
    # The workers meet on the loopback interface.
    local = {"GLOO_SOCKET_IFNAME": "lo", "RAY_USAGE_STATS_ENABLED": "0"}
    environment = os.environ | local | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads((folder / "result.json").read_text())


def test_ranks_of_torch_distributed_meet_at_every_step(tmp_path):
    need("torch")
    code = """
    import json, os, colxchg, torch, torch.distributed as dist
    from batch_samples import IDS

    def work(rank):
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        place = {"rank": dist.get_rank(), "world_size": dist.get_world_size()}
        seen, steps = torch.zeros(101), 0
        for memory in None, 600:
            for batch in colxchg.Batches(
                "rows", IDS, 10, shuffle=True, memory=memory, format="torch", **place
            ):
                own = torch.bincount(batch["id"], minlength=101)
                dist.all_reduce(own)
                seen, steps = seen + own, steps + 1
        if rank == 0:
            with open("result.json", "w") as file:
                json.dump([steps, seen.tolist()], file)
        dist.destroy_process_group()

    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """
    assert run_script(tmp_path, code) == [12, [2] * 101]


def test_lightning_resumes_two_ranks_from_a_checkpoint_of_any_step(tmp_path):
    need("lightning")
    code = """
    import json, colxchg, lightning, torch
    from batch_samples import IDS
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), []

        def train_dataloader(self):
            place = {"rank": self.global_rank, "world_size": self.trainer.world_size}
            return colxchg.Batches("rows", IDS, 20, shuffle=True, format="torch", **place)

        def training_step(self, batch):
            self.seen.append(batch["id"].tolist())
            return self.layer(batch["id"].float()[:, None]).mean()

        def on_train_end(self):
            with open(f"{self.global_rank}.json", "w") as file:
                json.dump(self.seen, file)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.001)

    def fit(checkpoint):
        savers = [
            ModelCheckpoint("steps", "{step}", every_n_train_steps=1, save_top_k=-1),
            ModelCheckpoint("epochs", "{step}", save_top_k=-1),
        ]
        trainer = lightning.Trainer(
            accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=3, logger=False,
            callbacks=savers, enable_progress_bar=False, enable_model_summary=False,
        )
        trainer.fit(Model(), ckpt_path=checkpoint)
        return [json.load(open(f"{rank}.json")) for rank in (0, 1)]

    names = None, "steps/step=4.ckpt", "steps/step=3.ckpt", "epochs/step=3.ckpt"
    with open("result.json", "w") as file:
        json.dump([fit(name) for name in names], file)
    """
    whole, *resumed = run_script(tmp_path, code)
    for rank in 0, 1:
        batches = Batches(tmp_path / "rows", IDS, 20, shuffle=True, rank=rank, world_size=2)
        assert whole[rank] == flat(epoch(batches) for _ in range(3))
        assert [each[rank] for each in resumed] == [whole[rank][step:] for step in (4, 3, 3)]


def test_torchdata_saves_and_resumes_two_workers():
    torch, stateful = need("torch"), need("torchdata.stateful_dataloader")

    class Shares(torch.utils.data.IterableDataset):
        batches = None

        def own(self):
            worker = torch.utils.data.get_worker_info()
            place = {"rank": worker.id, "world_size": worker.num_workers}
            self.batches = self.batches or Batches(numbered(90), IDS, 8, shuffle=True, **place)
            return self.batches

        def __iter__(self):
            return map(checked_ids, self.own())

        def state_dict(self):
            return self.own().state_dict()

        def load_state_dict(self, state):
            self.own().load_state_dict(state)

    def loader():
        return stateful.StatefulDataLoader(
            Shares(), None, num_workers=2, multiprocessing_context="fork"
        )

    first, resumed = loader(), loader()
    iterator = iter(first)
    head = [next(iterator) for _ in range(5)]
    resumed.load_state_dict(first.state_dict())
    rest = list(iterator)
    assert list(resumed) == rest
    assert sorted(flat(head + rest)) == list(range(90))


def test_torchdatas_nodes_take_batches_as_they_are():
    nodes = need("torchdata.nodes")
    first, resumed = (
        nodes.Loader(nodes.IterableWrapper(Batches(numbered(90), IDS, 8, shuffle=True)))
        for _ in range(2)
    )
    iterator = iter(first)
    epoch(iterator, 5)
    resumed.load_state_dict(first.state_dict())
    assert [epoch(resumed), epoch(resumed)] == [epoch(iterator), epoch(first)]


def expected_cells():
    return np.asarray(DENSE(numbered(101))["dense"]).tolist()


def test_an_encoder_maps_the_batches_of_ray_data(tmp_path):
    need("ray.data")
    code = """
    import json, os, ray
    from batch_samples import DENSE, numbered
    from colxchg import Encoder, Matrix, Tensor

    class Encode:
        def __init__(self, encoder):
            self.encoder = encoder

        def __call__(self, batch):
            return self.encoder(batch, format="numpy") | {"pid": [os.getpid()] * len(batch)}

    ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    data = ray.data.from_arrow([numbered(101)[at : at + 20] for at in range(0, 101, 20)])
    # Ray's default format turns nulls into NaN.
    of_numpy = Matrix(["half", "word"], fill=-1, nan_is_null=True)
    two = {"compute": ray.data.ActorPoolStrategy(size=2), "fn_constructor_args": [DENSE]}
    routes = [
        data.map_batches(DENSE, batch_format="pyarrow", fn_kwargs={"format": "numpy"}),
        data.map_batches(Encoder({"id": Tensor("id"), "dense": of_numpy}, numbered(4))),
        data.map_batches(Encode, batch_format="pandas", **two),
    ]
    rows = [sorted(each.take_all(), key=lambda row: row["id"]) for each in routes]
    assert os.getpid() not in {row["pid"] for row in rows[2]}
    with open("result.json", "w") as file:
        json.dump([[row["dense"].tolist() for row in each] for each in rows], file)
    """
    assert run_script(tmp_path, code) == [expected_cells()] * 3


def test_an_encoder_maps_the_partitions_of_dask(tmp_path):
    distributed, frames = need("distributed"), need("dask.dataframe")
    folder = write_files(tmp_path, numbered(101), [[30], [11], [60]])
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
    ):
        cells = frames.read_parquet(folder, columns=DENSE.columns).map_partitions(
            lambda frame, encoder: encoder(frame, format="numpy")["dense"],
            DENSE,
            meta=np.empty((0, 2), np.float32),
        )
        assert cells.compute().tolist() == expected_cells()
