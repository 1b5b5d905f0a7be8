"""KServe's two clients, in the environment that has them."""

import asyncio
import ssl

import kserve
from google.protobuf.json_format import MessageToDict
from kserve.protocol.grpc import grpc_predict_v2_pb2 as messages
from kserve.protocol.infer_type import RequestedOutput
from kserve.protocol.rest import v2_datamodels
from kserve.utils.numpy_codec import from_np_dtype
from parent import answer_calls

loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)
wait = loop.run_until_complete


class KServe:
    """What the two have in common. `self.where` holds each call's first arguments."""

    def is_live(self):
        return wait(self.client.is_server_live(*self.where, headers=self.headers))

    def is_ready(self):
        return wait(self.client.is_server_ready(*self.where, headers=self.headers))

    def is_model_ready(self, model):
        return wait(self.client.is_model_ready(*self.where, model, headers=self.headers))

    def infer(self, model, inputs, version="", outputs=(), request_id=None):
        tensors = []
        for name, x in inputs.items():
            tensors.append(kserve.InferInput(name, list(x.shape), from_np_dtype(x.dtype)))
            tensors[-1].set_data_from_numpy(x, binary_data=self.is_raw)
        request = kserve.InferRequest(
            model,
            tensors,
            request_id,
            parameters={"binary_data_output": self.is_raw},
            request_outputs=[RequestedOutput(name) for name in outputs],
            model_version=version,
        )
        reply = wait(self.send(request))
        arrays = {y.name: y.as_numpy() for y in reply.outputs}
        return {"outputs": arrays, "version": reply.model_version, "id": reply.id}


class Grpc(KServe):
    """The client has no methods for metadata, so those calls go through its generated stub."""

    def __init__(self, address, is_raw, headers, ca):
        self.client = kserve.InferenceGRPCClient(address, use_ssl=bool(ca), root_certificates=ca)
        self.where, self.is_raw, self.headers = (), is_raw, list(headers.items())

    def send(self, request):
        return self.client.infer(request, headers=self.headers)

    def server_metadata(self):
        return self._ask("ServerMetadata", messages.ServerMetadataRequest())

    def metadata(self, model, version=""):
        return self._ask(
            "ModelMetadata", messages.ModelMetadataRequest(name=model, version=version)
        )

    def _ask(self, method, request):
        call = getattr(self.client._client_stub, method)
        return MessageToDict(wait(call(request, metadata=self.headers)))


class Http(KServe):
    """The client has no methods for metadata, so the replies go through KServe's models of them."""

    def __init__(self, address, is_raw, headers, ca):
        verify = ssl.create_default_context(cafile=ca) if ca else True
        self.client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2", verify=verify))
        self.where = (f"{'https' if ca else 'http'}://{address}",)
        self.is_raw, self.headers = is_raw, headers

    def send(self, request):
        # The client has no other way to name a version.
        version = request.model_version and f"/versions/{request.model_version}"
        path = request.model_name + version
        return self.client.infer(*self.where, request, path, headers=dict(self.headers))

    def server_metadata(self):
        return self._ask("", v2_datamodels.ServerMetadataResponse)

    def metadata(self, model, version=""):
        path = f"/models/{model}" + (version and f"/versions/{version}")
        return self._ask(path, v2_datamodels.ModelMetadataResponse)

    def _ask(self, path, schema):
        reply = wait(self.client._client.get(f"{self.where[0]}/v2{path}", headers=self.headers))
        return schema.model_validate_json(reply.raise_for_status().content).model_dump()


answer_calls({"grpc": Grpc, "http": Http})
