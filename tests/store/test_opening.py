import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from memsvc.store.engines import Sqlite


def test_a_new_sqlite_file_can_be_opened_by_several_at_once(tmp_path):
    together = threading.Barrier(4)

    def journal_mode(path):
        with closing(Sqlite(path)) as backend:
            together.wait(timeout=30)
            with backend.snapshot() as connection:
                return connection.exec_driver_sql("PRAGMA journal_mode").scalar()

    with ThreadPoolExecutor(together.parties) as pool:
        for number in range(60):
            paths = [tmp_path / f"{number}.db"] * together.parties
            assert set(pool.map(journal_mode, paths)) == {"wal"}
