"""The HTTP port: what it makes of odd requests, large ones and slow ones."""

import json
import signal
import socket
from contextlib import closing
from http.client import HTTPResponse

import numpy as np
import pytest
import raw
from front_ends import JSON_LENGTH, Http, save_scaling
from harness import PATIENCE, Server, wait_until

import tilewire as tw

INFER = "/v2/models/double/infer"
X = {"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}
BINARY = {"name": "x", "datatype": "FP32", "shape": [1, 4], "parameters": {"binary_data_size": 16}}


def body(tensor=X, **members):
    return json.dumps({"inputs": [tensor], **members}).encode()


@pytest.fixture(autouse=True)
def _model(folder):
    save_scaling(folder / "double.tw", 2)


@pytest.fixture(scope="module")
def _common(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    save_scaling(folder / "models/double.tw", 2)
    flags = ["--model-dir", folder / "models", "--http-listen", "127.0.0.1:0"]
    server = Server(folder, *flags, "--max-message-size", "1MiB")
    yield server
    assert server.stop() == 0


@pytest.fixture
def http(_common):
    with closing(Http(_common)) as caller:
        yield caller
        assert caller.infer("double", np.ones((1, 4), np.float32)).tolist() == [2] * 4


def dial(server, data=b""):
    host, port = server.http_address.split(":")
    connection = socket.create_connection((host, int(port)), PATIENCE)
    connection.sendall(data)
    return connection


def status_from(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        response.read()
        return response.status


def post(content, length=None, more="", path=INFER):
    length = len(content) if length is None else length
    return f"POST {path} HTTP/1.1\r\nContent-Length: {length}\r\n{more}\r\n".encode() + content


def test_http_is_off_by_default(server):
    assert not server.http_address


@pytest.mark.parametrize(
    "content",
    [
        body(X | {"data": [[1, 2.0, 3e0, 4]]}),
        body(id="first", parameters={"priority": 1}, outputs=[{"name": "y"}]),
        [body()[:9], body()[9:]],
    ],
    ids=["nested", "further members", "chunked"],
)
def test_spellings_of_one_request(http, content):
    (output,) = json.loads(http.request(INFER, content).body)["outputs"]
    assert output == {"name": "y", "datatype": "FP32", "shape": [1, 4], "data": [2, 4, 6, 8]}


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (body()[:-1], 400, "not JSON"),
        (b"[]", 400, "not a JSON object"),
        (b'{"id": "\xff"}', 400, "UTF-8"),
        (b"[" * 100_000 + b"]" * 100_000, 400, "nested deeper"),
        (b"{}", 400, '"inputs" is missing'),
        (b'{"inputs": []}', 400, 'input "x" is missing'),
        (body(inputs=[X, X]), 400, "given twice"),
        (body(X | {"name": "z"}), 400, 'no input "z", only "x"'),
        (body(X | {"datatype": "FP64"}), 400, "the model takes FP32"),
        (body(X | {"shape": [2, 4]}), 400, "needs 8 values, but has 4"),
        (body(X | {"shape": [-1, 4]}), 400, "-1"),
        (body(X | {"shape": [1 << 62, 4]}), 400, "elements"),
        (body(X | {"data": [1, 2, "3", 4]}), 400, "value 2 is not a number"),
        (body(BINARY), 400, JSON_LENGTH),
        (body(outputs=[{"name": "z"}]), 400, 'no output "z"'),
        (body(outputs=[{"name": "y", "parameters": {"classification": 1}}]), 501, "classification"),
        (body(parameters={"timeout": "soon"}), 400, "microseconds"),
        (b" " * (2 << 20), 413, "--max-message-size"),
        ([b" " * (1 << 16)] * 32, 413, "--max-message-size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(http, content, status, cause):
    response = http.request(INFER, content)
    assert response.status == status
    assert cause in json.loads(response.body)["error"]


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("tail", "status"), [(15, 400), (16, 200), (17, 400)])
def test_binary_data_must_have_the_declared_length(http, chunked, tail, status):
    content = body(BINARY) + bytes(tail)
    headers = {JSON_LENGTH: len(body(BINARY))}
    assert http.request(INFER, [content] if chunked else content, headers).status == status


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (INFER, {JSON_LENGTH: "-1"}, 400),
        (INFER, {JSON_LENGTH: str(1 << 40)}, 400),
        (INFER, {"Content-Encoding": "gzip"}, 415),
        (INFER, {"Cookie": "x" * 20_000}, 431),
        ("/v2/models/double/versions/2/infer", {}, 404),
        ("/v2/models/double/versions/new/infer", {}, 404),
        ("/v2/models/%ff%00/infer", {}, 404),
        ("/v2/models/double", {}, 405),
        ("/v2/repository/models/double/unload", {}, 501),
        ("/../etc/passwd", {}, 404),
    ],
)
def test_bad_paths_and_headers_are_refused_in_json(http, path, headers, status):
    response = http.request(path, body(), headers)
    assert response.status == status
    assert json.loads(response.body)["error"]


def test_what_is_not_http_is_refused_and_closed(_common):
    with dial(_common, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") as connection:
        assert status_from(connection) == 400
        assert connection.recv(1) == b""


def test_a_body_is_invited_only_if_it_can_be_taken(_common):
    expect = "Expect: 100-continue\r\n"
    with dial(_common, post(b"", 1 << 40, expect)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with dial(_common, post(b"", len(body()), expect)) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body())
        assert status_from(connection) == 200


def test_requests_that_are_sent_together_are_answered_in_order(_common):
    last = b"GET /missing HTTP/1.1\r\nConnection: close\r\n\r\n"
    with dial(_common, post(body()) + last) as connection, connection.makefile("rb") as replies:
        assert [part[:3] for part in replies.read().split(b"HTTP/1.1 ")[1:]] == [b"200", b"404"]


def test_slow_and_idle_connections_are_cut_off(serve):
    server = serve("--stall-timeout", "300ms", "--idle-timeout", "300ms")
    silent, idle = dial(server), dial(server, post(body()))
    stalled = [dial(server, b"POST / HT"), dial(server, post(b"{", 100))]
    assert [status_from(connection) for connection in (idle, *stalled)] == [200, 408, 408]
    for connection in (silent, idle, *stalled):
        with connection:
            assert connection.recv(1) == b""
    raw.await_idle(server)


def test_connections_beyond_the_limit_are_closed(serve):
    server = serve("--max-connections", 1)
    with dial(server, post(body())) as first:
        assert status_from(first) == 200
        with dial(server) as second:
            assert second.recv(1) == b""
    assert server.metric("tilewire_connections_refused_total") == 1


def test_hanging_up_cancels_the_work(serve, folder):
    graph = tw.Graph()
    x = graph.input("x", "float32", ("n", 4))
    wide = x[:1, :1].expand(1024, x.shape[0] * x.shape[0] * 128)
    graph.save(folder / "slow.tw", outputs={"y": wide @ wide.T})
    server = serve()
    content = body(X | {"shape": [256, 4], "data": [1] * 1024})
    with dial(server, post(content, path="/v2/models/slow/infer")):
        wait_until(lambda: server.metric("tilewire_workers_busy") > 0, "it runs")
    raw.await_idle(server)
    assert server.metric("tilewire_model_errors_total", reason="cancelled") == 1


def test_probes_need_no_token_and_show_a_shutdown(serve, tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    server = serve("--token-file", tmp_path / "tokens", "--shutdown-delay", "30s")
    with closing(Http(server)) as caller:
        paths = ["/v2/health/live", "/v2/health/ready", "/", "/status", "/v2/models/double"]
        assert [caller.request(path).status for path in paths] == [200, 200, 200, 401, 401]
        assert b"double" not in caller.request("/").body
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: caller.request(paths[1]).status == 503, "it is no longer ready")
        assert caller.request(paths[0]).status == 200
