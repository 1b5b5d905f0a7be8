"""ONNX graphs of whole networks, as exporters write them, and ONNX Runtime to judge them."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

# For each stage of a MobileNetV2: expansion, channels, blocks and stride.
MOBILENET_V2 = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
MOBILENET_V2 += [(6, 160, 3, 2), (6, 320, 1, 1)]
NORM_TERMS = ("weight", "bias", "running_mean", "running_var")


class Net:
    """Collects nodes. An operand is a name, or an array, which becomes an initializer."""

    def __init__(self):
        self.nodes, self.initializers = [], []

    def __call__(self, op, *operands, **attributes):
        name = f"{op}_{len(self.nodes)}"
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_out"], name, **attributes))
        return f"{name}_out"

    def constant(self, value):
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def model(self, inputs, output, opset=17, output_type=TensorProto.FLOAT):
        """`inputs` maps names to shapes, or to (type, shape). The output is called "y"."""
        declared = [
            helper.make_tensor_value_info(
                name, *(spec if isinstance(spec, tuple) else (TensorProto.FLOAT, spec))
            )
            for name, spec in inputs.items()
        ]
        nodes = [*self.nodes, helper.make_node("Identity", [output], ["y"])]
        y = helper.make_tensor_value_info("y", output_type, None)
        graph = helper.make_graph(nodes, "net", declared, [y], self.initializers)
        domains = {"": opset} | {node.domain: 1 for node in nodes if node.domain}
        opsets = [helper.make_opsetid(*entry) for entry in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def random_filters(rng, *shape):
    """Scaled so that the values stay near 1 from layer to layer."""
    return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))


def random_norm(rng, channels):
    """A batch norm's scale, bias, mean and variance."""
    bounds = [(0.7, 1.3), (-0.3, 0.3), (-0.3, 0.3), (0.7, 1.3)]
    return [rng.uniform(low, high, channels).astype(np.float32) for low, high in bounds]


def random_resnet_weights(rng, blocks, *, bottleneck, width=64, classes=1000):
    """Weights with timm's names. ResNet-50 has the bottleneck blocks (3, 4, 6, 3)."""
    weights = {}

    def layer(conv, norm, outputs, inputs, size):
        weights[f"{conv}.weight"] = random_filters(rng, outputs, inputs, size, size)
        names = (f"{norm}.{term}" for term in NORM_TERMS)
        weights.update(zip(names, random_norm(rng, outputs), strict=True))

    layer("conv1", "bn1", width, 3, 7)
    channels = width
    for stage, count in enumerate(blocks):
        inner = width << stage
        layers = [(inner, 1), (inner, 3), (4 * inner, 1)] if bottleneck else [(inner, 3)] * 2
        for index in range(count):
            name, entering = f"layer{stage + 1}.{index}", channels
            for i, (outputs, size) in enumerate(layers, 1):
                layer(f"{name}.conv{i}", f"{name}.bn{i}", outputs, channels, size)
                channels = outputs
            if channels != entering:
                layer(f"{name}.downsample.0", f"{name}.downsample.1", channels, entering, 1)
    weights["fc.weight"] = random_filters(rng, classes, channels)
    weights["fc.bias"] = random_norm(rng, classes)[1]
    return weights


def resnet(weights, size=224):
    """From weights with timm's names. The input "x" is [batch, 3, size, size]."""
    net = Net()

    def layer(x, conv, norm, stride):
        w = weights[f"{conv}.weight"]
        x = net("Conv", x, w, strides=[stride] * 2, pads=[w.shape[-1] // 2] * 4)
        return net("BatchNormalization", x, *(weights[f"{norm}.{term}"] for term in NORM_TERMS))

    x = net("Relu", layer("x", "conv1", "bn1", 2))
    x = net("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    places = {tuple(map(int, key[5:].split(".")[:2])) for key in weights if key[:5] == "layer"}
    for stage, index in sorted(places):
        name, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
        y = x
        for i, step in enumerate([1, stride, 1] if f"{name}.bn3.bias" in weights else [stride, 1]):
            y = layer(net("Relu", y) if i else y, f"{name}.conv{i + 1}", f"{name}.bn{i + 1}", step)
        if f"{name}.downsample.0.weight" in weights:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = net("Relu", net("Add", y, x))
    x = net("Flatten", net("GlobalAveragePool", x))
    logits = net("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    return net.model({"x": ["batch", 3, size, size]}, logits)


def mobilenet_v2(rng, size=224, classes=1000):
    """With random weights, and with the shape arithmetic of `x.view(x.size(0), -1)`."""
    net = Net()

    def layer(x, outputs, inputs, kernel=1, stride=1, groups=1, *, clip=True):
        w = random_filters(rng, outputs, inputs // groups, kernel, kernel) * np.float32(1.2)
        x = net("Conv", x, w, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)
        x = net("BatchNormalization", x, *random_norm(rng, outputs))
        return net("Clip", x, np.float32(0), np.float32(6)) if clip else x

    x, channels = layer("x", 32, 3, 3, 2), 32
    for expansion, outputs, count, first_stride in MOBILENET_V2:
        for stride in [first_stride] + [1] * (count - 1):
            wide = channels * expansion
            y = layer(x, wide, channels) if expansion > 1 else x
            y = layer(layer(y, wide, wide, 3, stride, wide), outputs, wide, clip=False)
            x, channels = net("Add", x, y) if outputs == channels else y, outputs
    x = net("GlobalAveragePool", layer(x, 1280, channels))
    batch = net("Unsqueeze", net("Gather", net("Shape", x), 0), [0])
    x = net("Reshape", x, net("Concat", batch, [-1], axis=0))
    logits = net("Gemm", x, random_filters(rng, classes, 1280), transB=1)
    return net.model({"x": ["batch", 3, size, size]}, logits)


def ort_session(model, threads=1, settings=None, *, optimize=True):
    """An ONNX Runtime session for a ModelProto or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in (settings or {}).items():
        options.add_session_config_entry(key, value)
    source = model.SerializeToString() if hasattr(model, "graph") else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def ort_result(model, inputs):
    """The model's first output. The setting keeps 8-bit sums from saturating on AVX2."""
    return ort_session(model, settings={"session.x64quantprecision": "1"}).run(None, inputs)[0]


def quantized_by_ort(model, images, folder, form, activations="QUInt8"):
    """The path of the model after ONNX Runtime's static quantizer, in the form QDQ or QOperator."""

    class Images(quantization.CalibrationDataReader):
        feeds = iter([{"x": image[None]} for image in images])

        def get_next(self):
            return next(self.feeds, None)

    folded, result = folder / "folded.onnx", folder / f"{form}.onnx"
    quantization.quant_pre_process(model, folded, skip_symbolic_shape=True)
    quantization.quantize_static(
        folded,
        result,
        Images(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
        # Weights of 7 bits, on which ONNX Runtime's own sums are exact on every processor.
        reduce_range=True,
    )
    return result


def assert_same_logits(actual, expected):
    """Within 1e-3, with the same five best classes in the same order."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
    np.testing.assert_array_equal(np.argsort(-actual)[:, :5], np.argsort(-expected)[:, :5])


def assert_runs_on_integers(program, inputs):
    """The plan quantizes first, dequantizes last, and has no floats between."""
    steps = program.explain(inputs).text.split("\n1. ")[1].splitlines()
    ops = [step.op for step in program.explain(inputs).steps]
    assert (ops[0], ops[-1]) == ("quantize", "dequantize"), ops
    assert sum("float32" in line for line in steps if "result: float32[]" not in line) == 2, steps


def assert_within_steps(actual, expected, model, steps):
    """Quantized logits differ by at most that many steps of the model's last scale."""
    last = [node for node in model.graph.node if node.op_type == "DequantizeLinear"][-1]
    (scale,) = (
        numpy_helper.to_array(x) for x in model.graph.initializer if x.name == last.input[1]
    )
    assert np.rint(np.abs(actual - expected) / scale).max() <= steps
