"""Triton's two clients, in the environment that has them."""

import gevent.ssl
import tritonclient.grpc
import tritonclient.http
from parent import answer_calls
from tritonclient.utils import np_to_triton_dtype


class Triton:
    """What the two have in common. `self.json` makes each give its descriptions as dictionaries."""

    def is_live(self):
        return self.client.is_server_live(headers=self.headers)

    def is_ready(self):
        return self.client.is_server_ready(headers=self.headers)

    def is_model_ready(self, model, version=""):
        return self.client.is_model_ready(model, version, headers=self.headers)

    def server_metadata(self):
        return self.client.get_server_metadata(headers=self.headers, **self.json)

    def metadata(self, model, version=""):
        return self.client.get_model_metadata(model, version, headers=self.headers, **self.json)

    def config(self, model):
        reply = self.client.get_model_config(model, headers=self.headers, **self.json)
        return reply.get("config", reply)

    def index(self):
        reply = self.client.get_model_repository_index(headers=self.headers, **self.json)
        return reply["models"] if self.json else reply

    def unload(self, model):
        self.client.unload_model(model, headers=self.headers)

    def infer(self, model, inputs, version="", outputs=(), **options):
        tensors = []
        for name, x in inputs.items():
            tensors.append(self.module.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)))
            tensors[-1].set_data_from_numpy(x, **self.encoding)
        if not outputs and self.encoding.get("binary_data") is False:
            outputs = [y["name"] for y in self.metadata(model, version)["outputs"]]
        wanted = [self.module.InferRequestedOutput(name, **self.encoding) for name in outputs]
        result = self.client.infer(
            model, tensors, version, wanted or None, headers=self.headers, **options
        )
        reply = result.get_response(**self.json)
        arrays = {y["name"]: result.as_numpy(y["name"]) for y in reply["outputs"]}
        return {"outputs": arrays, "version": reply["model_version"], "id": reply.get("id")}


class Grpc(Triton):
    module = tritonclient.grpc

    def __init__(self, address, _is_raw, headers, ca):
        self.client = self.module.InferenceServerClient(address, ssl=bool(ca), root_certificates=ca)
        self.headers, self.json, self.encoding = headers, {"as_json": True}, {}


class Http(Triton):
    module = tritonclient.http

    def __init__(self, address, is_raw, headers, ca):
        def context(**_):
            return gevent.ssl.create_default_context(cafile=ca)

        tls = {"ssl": True, "ssl_context_factory": context} if ca else {}
        self.client = self.module.InferenceServerClient(address, **tls)
        self.headers, self.json, self.encoding = headers, {}, {"binary_data": is_raw}


answer_calls({"grpc": Grpc, "http": Http})
