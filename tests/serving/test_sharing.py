"""Requests share a state, and a write has it alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

from lacuna.serving.state.lock import SharedLock
from tests import shop
from tests.servers import eventually


def test_a_slow_request_holds_up_no_other_even_while_a_write_waits_for_it(bookshop):
    state = shop.engine_of(bookshop).live.state
    with ThreadPoolExecutor(2) as pool:
        with state.lock:
            write = pool.submit(shop.like, bookshop, "newcomer", "book-1")
            eventually(lambda: state.lock._writers)
            read = pool.submit(bookshop.get, "/users/reader-1/recommendations?tag=music&explain=true")
            assert read.result(60).status_code == 200
            assert not write.done()
        write.result(60)
    assert bookshop.get("/users/newcomer/recommendations").json()["source"] == "personal"


def test_no_reader_sees_half_of_a_write_and_no_writer_starves():
    lock, pair, done = SharedLock(), [0, 0], threading.Event()

    def read():
        while not done.is_set():
            with lock, lock:
                first = pair[0]
                done.wait(0.003)
                assert pair == [first, first]

    def write():
        for _ in range(10):
            with lock.alone():
                pair[0] += 1
                done.wait(0.0005)
                pair[1] += 1

    with ThreadPoolExecutor(5) as pool:
        readers, writers = [pool.submit(read) for _ in range(3)], [pool.submit(write) for _ in range(2)]
        try:
            for writer in writers:
                writer.result(60)
        finally:
            done.set()
        for reader in readers:
            reader.result()
    assert pair == [20, 20]
