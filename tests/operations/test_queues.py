"""Which queue a job is sent to, on a real Redis. test_cluster.py runs a mixed fleet."""

import pytest
import redis

from lacuna.jobs import broker
from lacuna.jobs.broker import GPU_QUEUE, QUEUE
from tests.servers import Redis


@pytest.fixture(scope="module")
def server():
    with Redis() as server, redis.Redis.from_url(server.url) as client:
        yield server.url, client


@pytest.mark.parametrize(
    ("read", "lengths"),
    [([], [3, 0]), ([QUEUE], [3, 0]), ([GPU_QUEUE], [0, 3]), ([QUEUE, GPU_QUEUE], [2, 1])],
)
def test_only_trainings_go_to_a_gpu_unless_nobody_else_is_there(server, read, lengths):
    url, client = server
    client.flushall()
    for queue in read:
        broker.attend(url, queue)
    for _ in range(2):
        broker.send(url, [1, 2, 3], trainings={2})
    assert [client.llen(QUEUE), client.llen(GPU_QUEUE)] == lengths


@pytest.mark.parametrize(("gone", "left"), [(QUEUE, GPU_QUEUE), (GPU_QUEUE, QUEUE)])
def test_the_messages_of_a_queue_that_nobody_reads_are_taken_over_in_order(server, gone, left):
    url, client = server
    client.flushall()
    broker.attend(url, gone)
    broker.send(url, [1, 2], trainings={1})
    messages = client.lrange(gone, 0, -1)
    broker.attend(url, left)
    assert not client.llen(left) and 0 < client.ttl(broker.mark_of(gone)) <= broker.READ_SECONDS
    client.delete(broker.mark_of(gone))
    broker.attend(url, left)
    assert len(messages) == 2 and client.lrange(left, 0, -1) == messages
