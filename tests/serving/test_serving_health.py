"""gRPC's health protocol."""

import contextlib
import signal

import grpc
import pytest
import raw
from harness import PATIENCE, wait_until
from raw import Code

SERVICE_UNKNOWN = b"\x08\x03"


def watch(channel, service=""):
    request = b"\x0a" + bytes([len(service)]) + service.encode()
    return channel.unary_stream("/grpc.health.v1.Health/Watch")(request, timeout=PATIENCE)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"\x0a\x03odd", Code.NOT_FOUND),
        (b"\xff", Code.INVALID_ARGUMENT),
        (b"\x0a\x88\x27" + b"a" * 5000, Code.INVALID_ARGUMENT),
    ],
    ids=["unknown", "malformed", "long"],
)
def test_a_check_of_no_service_is_refused(server, message, code):
    with raw.channel(server.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert raw.refusal(check, message).code() == code
        assert check(b"") == raw.SERVING


def test_a_watch_tells_each_change_and_does_not_hold_up_the_exit(start_server):
    server = start_server("--shutdown-delay", "1h", "--shutdown-grace", "1h")
    with raw.channel(server.address) as channel:
        ready, live, unknown = (watch(channel, name) for name in ("", "liveness", "odd"))
        assert [next(ready), next(live), next(unknown)] == [raw.SERVING] * 2 + [SERVICE_UNKNOWN]
        server.process.send_signal(signal.SIGTERM)
        assert next(ready) == raw.NOT_SERVING
        assert not live.done()
        assert server.stop() == 0
        for each in (ready, live, unknown):
            assert each.code() == Code.UNAVAILABLE


def test_watches_are_limited_and_give_their_places_back(start_server):
    server = start_server("--max-connections", 2, "--max-calls", 1)
    with raw.channel(server.address) as channel:
        watches = [watch(channel) for _ in range(4)]
        assert [next(each) for each in watches] == [raw.SERVING] * 4
        refused = watch(channel)
        assert refused.code() == Code.RESOURCE_EXHAUSTED
        assert "--max-connections" in refused.details()
        raw.assert_serves(raw.connect(server))

        def is_admitted():
            with contextlib.suppress(grpc.RpcError):
                return next(watch(channel)) == raw.SERVING

        watches[0].cancel()
        wait_until(is_admitted, "the cancelled watch has ended")
