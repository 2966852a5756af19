"""Workers that are forked after their parent has used the library."""

import colxchg
import pytest
from samples import run_python


def test_a_dataloaders_workers_serve_the_host_and_refuse_the_parents_gpu():
    pytest.importorskip("torch")
    printed = run_python("""
        import warnings, colxchg, numpy as np, torch
        warnings.simplefilter("ignore")
        colxchg.set_thread_count(3)
        values = np.arange(1 << 21, dtype=np.int32).reshape(4, -1)
        table = colxchg.from_matrix(values.T)
        # These start the pool of workers, and CUDA if there is any, before the fork.
        colxchg.to_matrix(table, "int32")
        on_gpu = table.to("cuda") if colxchg.device_count() else None

        class Quarters(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, index):
                refused = False
                try:
                    if on_gpu is not None:
                        on_gpu.to("cpu")
                except RuntimeError as error:
                    refused = "fork" in str(error)
                rows = len(table) // 4
                matrix = colxchg.to_matrix(table[index * rows : (index + 1) * rows], "int32")
                # Bytes travel by pipe, and so need no room in shared memory.
                return torch.from_dlpack(matrix).numpy().tobytes(), refused

        loader = torch.utils.data.DataLoader(
            Quarters(), batch_size=None, collate_fn=tuple, num_workers=2,
            multiprocessing_context="fork",
        )
        quarters, refusals = zip(*loader)
        assert b"".join(quarters) == values.T.tobytes()
        if on_gpu is not None:
            assert np.array_equal(on_gpu.child(3).to("cpu"), values[3])
        print(sum(refusals))
    """)
    assert printed == ("4" if colxchg.device_count() else "0")
