"""What a container's paths and ports become when its server runs on this host."""

import contextlib
import http.client
import re

import networks
import numpy as np
import onnx


def on_this_host(setting, root):
    """A flag or a variable's value, with its path below `root` and its port on loopback."""
    setting = re.sub(r"(^|=)/", rf"\1{root}/", setting)
    return re.sub(r"(^|=):\d+$", r"\g<1>127.0.0.1:0", setting)


def save_doubling(path):
    """An ONNX model, whose "y" is twice its "x"."""
    net = networks.Net()
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(net.model({"x": ["batch", 2]}, net("Mul", "x", np.float32(2))), path)


def assert_doubles(client, name):
    assert client.model(name).run({"x": np.float32([[1, 2]])})["y"].tolist() == [[2, 4]]


def status_of(server, path):
    with contextlib.closing(http.client.HTTPConnection(server.http_address)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status
