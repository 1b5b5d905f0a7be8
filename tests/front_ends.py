"""One way to call a served model through each front end, so that they can be held to one standard.

Whether they follow the Open Inference Protocol is for other people's clients to say, in clients/.
"""

import http.client
import json
import ssl
from dataclasses import dataclass
from urllib.parse import quote

import grpc
import numpy as np
from google.protobuf import empty_pb2, unknown_fields
from harness import PATIENCE

import tilewire as tw

JSON_LENGTH = "Inference-Header-Content-Length"


@dataclass
class RefusedError(Exception):
    reason: str
    message: str


class Own:
    """Each of these takes the model's float32 input "x", and returns its output "y", flat."""

    def __init__(self, server, token=None, ca=None):
        tls = {"tls": tw.Tls(ca=ca)} if ca else {}
        self._client = tw.Client(server.address, token=token, retries=0, **tls)

    def infer(self, model, x, timeout=PATIENCE):
        try:
            return self._client.model(model).run({"x": x}, timeout=timeout)["y"].ravel()
        except tw.Error as error:
            raise RefusedError(error.reason or error.code.name.lower(), error.message) from None

    def close(self):
        self._client.close()


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


class Grpc:
    def __init__(self, server, token=None, ca=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        options.append(("grpc.max_receive_message_length", -1))
        if ca:
            credentials = grpc.ssl_channel_credentials(ca.read_bytes())
            self._channel = grpc.secure_channel(server.address, credentials, options)
        else:
            self._channel = grpc.insecure_channel(server.address, options)
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def infer(self, model, x, timeout=PATIENCE):
        tensor = _field(1, b"x") + _field(2, b"FP32") + _field(3, b"".join(map(_varint, x.shape)))
        request = _field(1, model.encode()) + _field(5, tensor) + _field(7, x.tobytes())
        call = self._channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        try:
            reply = empty_pb2.Empty.FromString(call(request, timeout, self._metadata))
        except grpc.RpcError as error:
            reason = dict(error.trailing_metadata() or ()).get("tilewire-reason")
            raise RefusedError(reason or error.code().name.lower(), error.details()) from None
        (raw,) = (
            one.data for one in unknown_fields.UnknownFieldSet(reply) if one.field_number == 6
        )
        return np.frombuffer(raw, np.float32)

    def close(self):
        self._channel.close()


class Http:
    """With binary tensors."""

    def __init__(self, server, token=None, ca=None):
        if ca:
            context = ssl.create_default_context(cafile=ca)
            self.connection = http.client.HTTPSConnection(server.http_address, context=context)
        else:
            self.connection = http.client.HTTPConnection(server.http_address)
        self.connection.timeout = PATIENCE
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def request(self, path, body=None, headers=None, method=None):
        """The response, with its `body` read."""
        method = method or ("GET" if body is None else "POST")
        self.connection.request(method, path, body, self._headers | (headers or {}))
        response = self.connection.getresponse()
        response.body = response.read()
        return response

    def infer(self, model, x, timeout=PATIENCE):
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
        parameters = {"timeout": round(timeout * 1e6)}
        response = self.request(
            f"/v2/models/{quote(model, safe='')}/infer", *self._encode(tensor, parameters, x)
        )
        if response.status != 200:
            reason = response.headers["tilewire-reason"]
            raise RefusedError(reason, json.loads(response.body)["error"])
        if length := response.headers[JSON_LENGTH]:
            return np.frombuffer(response.body, np.float32, offset=int(length))
        return np.float32(json.loads(response.body)["outputs"][0]["data"])

    def close(self):
        self.connection.close()

    def _encode(self, tensor, parameters, x):
        inputs = [tensor | {"parameters": {"binary_data_size": x.nbytes}}]
        parameters["binary_data_output"] = True
        text = json.dumps({"inputs": inputs, "parameters": parameters}).encode()
        return text + x.tobytes(), {JSON_LENGTH: len(text)}


class Json(Http):
    def _encode(self, tensor, parameters, x):
        return json.dumps({"inputs": [tensor | {"data": x.tolist()}], "parameters": parameters}), {}


FRONT_ENDS = [Own, Grpc, Http, Json]


def save_scaling(path, factor, width=4):
    """A program that multiplies rows of that width by the factor, through a matrix of weights."""
    graph = tw.Graph()
    weights = np.eye(width, dtype=np.float32) * np.float32(factor)
    path.parent.mkdir(parents=True, exist_ok=True)
    graph.save(path, outputs={"y": graph.input("x", "float32", ("batch", width)) @ weights})
