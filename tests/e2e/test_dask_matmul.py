"""Dask arrays multiplied on a set of servers."""

import dask.array as da
import distributed
import numpy as np
import pytest
from harness import wait_until
from reference import assert_same, full_range, small

import tilewire as tw
import tilewire.dask


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((9, 11), (11, 7)),
        ((11,), (11, 7)),
        ((9, 11), (11,)),
        ((11,), (11,)),
        ((2, 1, 5, 6), (5, 6, 4)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_shapes_and_unequal_chunks(client, rng, a_shape, b_shape, dtype):
    a, b = small(rng, a_shape, dtype), small(rng, b_shape, dtype)
    product = tilewire.dask.matmul(da.from_array(a, 4), da.from_array(b, 3), client)
    assert (product.shape, product.dtype) == ((a @ b).shape, dtype)
    assert_same(product.compute(), a @ b)


def test_integer_sums_may_pass_int32(server, rng):
    a, b = np.full((2, 80_000), 255, np.uint8), full_range(rng, (80_000, 3), np.uint8)
    product = tilewire.dask.matmul(da.from_array(a, 20_000), b, server.address, b_zero_point=1)
    expected = a.astype(np.int64) @ (b.astype(np.int64) - 1)
    assert expected.min() > 2**31
    assert_same(product.compute(), expected)


def test_mistakes_show_before_computing(client):
    with pytest.raises(tw.Error, match=r"a is \[2, 3\] but b is \[4, 5\]"):
        tilewire.dask.matmul(da.ones((2, 3)), da.ones((4, 5)), client)
    with pytest.raises(tw.Error, match="int64.*cast"):
        tilewire.dask.matmul(da.ones((2, 2), dtype=int), da.ones((2, 2), dtype=int), client)


def test_a_product_larger_than_the_servers_survives_the_loss_of_one(start_server, rng):
    limit = 64 << 20
    servers = [start_server("--memory-limit", limit, "--threads", 1) for _ in range(2)]
    a, b = small(rng, (4608, 256)), small(rng, (256, 4096))
    with tw.Client(servers[0].address) as client, pytest.raises(tw.Error, match="--memory-limit"):
        client.matmul(a, b)

    left, right = da.from_array(a, (512, 128)), da.from_array(b, (128, 512))
    product = tilewire.dask.matmul(left, right, [server.address for server in servers])
    assert product.nbytes > limit
    calls = product.npartitions * 2

    def answered(server):
        return server.metric("tilewire_requests_total", op="matmul", code="OK")

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as scheduler,
    ):
        future = scheduler.compute(product)
        wait_until(lambda: answered(servers[0]) >= calls // 4, "the product is half done")
        servers[0].kill()
        at_the_loss = answered(servers[1])
        result = future.result(timeout=300)
    assert answered(servers[1]) > at_the_loss
    assert_same(result, a @ b)
