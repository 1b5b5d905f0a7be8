"""Prints what is wrong with the ServingRuntime on standard input, by KServe's own description.

This runs in the environment that has the `kserve` package, whose models are generated from KServe's
OpenAPI schema. Its own reader passes over unknown fields, so this walks the models instead.
"""

import json
import re
import sys

import kserve.models
import kubernetes.client

PLAIN = {"str": str, "int": int, "bool": bool, "object": object, "list": list, "dict": dict}


def faults(value, kind, path):
    container = re.fullmatch(r"(list|dict)[\[(](?:str, )?(.*)[\])]", kind, re.IGNORECASE)
    expected = container[1].lower() if container else kind if kind in PLAIN else "dict"
    if not isinstance(value, PLAIN[expected]):
        yield f"{path} is not of type {expected}"
    elif container:
        for key, item in value.items() if expected == "dict" else enumerate(value):
            yield from faults(item, container[2], f"{path}.{key}")
    elif kind not in PLAIN:
        model = getattr(kserve.models, kind, None) or getattr(kubernetes.client, kind)
        yield from faults_of_fields(value, model, path)


def faults_of_fields(value, model, path):
    fields = {key: field for field, key in model.attribute_map.items()}
    for key, item in value.items():
        if key in fields:
            yield from faults(item, model.openapi_types[fields[key]], f"{path}.{key}")
        else:
            yield f"{path}.{key} is unknown"
    if not model.__module__.startswith("kserve."):
        return
    try:
        model(**{fields[key]: item for key, item in value.items() if key in fields})
    except ValueError as error:
        yield f"{path}: {error}"


if __name__ == "__main__":
    for fault in faults(json.load(sys.stdin), "V1alpha1ServingRuntime", ""):
        print(fault)
