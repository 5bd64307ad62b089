from numba.core import caching

from evslomo.core.compiled import compiled


def test_a_kernel_runs_where_no_cache_folder_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    double = compiled(lambda value: 2 * value)
    assert (double(21), double.stats.cache_path) == (42, None)
