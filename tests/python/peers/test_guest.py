"""Threads in other libraries' workers, and modules that are not loaded yet."""

import os

import colxchg
import numpy as np
import pytest
from samples import run_python


class Counts:
    """A dataset of a worker's thread counts: the default, a chosen one, and the default again."""

    def __len__(self):
        return 1

    def __getitem__(self, index):
        before = len(os.listdir("/proc/self/task"))
        colxchg.from_dlpack(np.zeros((2000, 2000)).T, copy=True)
        counts = [len(os.listdir("/proc/self/task")) - before, colxchg.thread_count()]
        for count in (3, 0):
            colxchg.set_thread_count(count)
            counts.append(colxchg.thread_count())
        return counts


@pytest.mark.filterwarnings("ignore:os.fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("setting", [None, "2"])
def test_a_data_loader_s_worker_has_one_thread(start, setting, monkeypatch):
    data = pytest.importorskip("torch.utils.data")
    if setting:
        monkeypatch.setenv("COLXCHG_THREADS", setting)
    own, default = colxchg.thread_count(), int(setting or 1)
    loader = data.DataLoader(Counts(), None, num_workers=1, multiprocessing_context=start)
    assert list(loader) == [[default - 1, default, 3, default]]
    assert colxchg.thread_count() == own


@pytest.mark.parametrize("first", ["make_lazy()", "import colxchg"])
def test_no_lazy_module_is_loaded_by_looking(first):
    code = f"""
        import importlib.util, sys, types
        NAMES = "pyarrow", "polars", "duckdb", "pandas", "torch", "datasets", "cupy", "jax"

        class Trap(types.ModuleType):
            def __getattr__(self, name):
                raise SystemExit(f"{{self.__name__}}.{{name}} was asked for")

        def make_lazy():
            spec = importlib.util.find_spec("pyarrow")
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules["pyarrow"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["pyarrow"])
            sys.modules.update((name, Trap(name)) for name in NAMES[1:])

        import numpy
        {first}
        "pyarrow" in sys.modules or make_lazy()
        import colxchg

        table = colxchg.from_children({{"a": numpy.arange(3)}})
        for export in table.__arrow_c_array__, table.__arrow_c_stream__:
            colxchg.to_matrix(colxchg.from_arrow(export()))
        table.__arrow_c_schema__(), table.explain("arrow"), list(colxchg.Stream([table]))
        print("pyarrow.lib" in sys.modules)
        for name in NAMES[1:]:
            del sys.modules[name]
        pyarrow = sys.modules["pyarrow"]
        half = colxchg.to_matrix(table, "bfloat16")
        print(pyarrow.array(half).type.value_type.extension_name, type(pyarrow.__loader__).__name__)
    """
    assert run_python(code).split() == ["False", "colxchg.dlpack_dtype", "SourceFileLoader"]
