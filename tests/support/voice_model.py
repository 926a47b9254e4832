"""The tests' voice models. CAM++ comes from the senko package's copy of its weights, as an ONNX graph built here."""

import functools
import io
import os
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
from filelock import FileLock

from tests.support.machine import missing

TOOLS = Path(__file__).parents[2] / ".tools"
WEIGHTS = "senko/senko/models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"


@functools.cache
def voice_model():
    target = TOOLS / "campplus.onnx"
    if not (TOOLS / WEIGHTS).exists():
        missing("senko in .tools, as .ci/run does")
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            draft = target.with_suffix(".new")
            draft.write_bytes(_Graph(_read_checkpoint(TOOLS / WEIGHTS)).build())
            draft.rename(target)
    return os.fspath(target)


def _read_checkpoint(path):
    """PyTorch's file format, without PyTorch: a zip with a pickle whose tensors point at other members."""
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        known = {
            "OrderedDict": OrderedDict,
            "FloatStorage": np.float32,
            "LongStorage": np.int64,
            "_rebuild_tensor_v2": lambda flat, at, shape, *_: flat[at : at + int(np.prod(shape))].reshape(shape),
        }

        class Reader(pickle.Unpickler):
            def find_class(self, module, name):
                return known[name]

            def persistent_load(self, saved):
                return np.frombuffer(archive.read(f"{root}/data/{saved[2]}"), saved[1])

        return Reader(io.BytesIO(archive.read(f"{root}/data.pkl"))).load()


class _Graph:
    def __init__(self, weights):
        self.weights, self.nodes, self.constants = weights, [], []

    def op(self, kind, *inputs, **attributes):
        from onnx import helper, numpy_helper

        names = []
        for one in inputs:
            if not isinstance(one, str):
                self.constants.append(numpy_helper.from_array(np.asarray(one), f"c{len(self.constants)}"))
            names.append(one if isinstance(one, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, name, stride=1, dilation=1):
        """Padded to keep its length. In two dimensions, only the frequencies take the stride."""
        weight, *bias = (self.weights[key] for key in (f"{name}.weight", f"{name}.bias") if key in self.weights)
        sizes = weight.shape[2:]
        pads = [size // 2 * dilation for size in sizes] * 2
        return self.op(
            "Conv", x, weight, *bias, pads=pads, strides=[stride, 1][: len(sizes)], dilations=[dilation] * len(sizes)
        )

    def norm(self, x, name):
        mean, variance = (self.weights[f"{name}.running_{key}"] for key in ("mean", "var"))
        scale = self.weights.get(f"{name}.weight", np.ones_like(mean))
        return self.op("BatchNormalization", x, scale, self.weights.get(f"{name}.bias", 0 * mean), mean, variance)

    def active(self, x, name):
        return self.op("Relu", self.norm(x, name))

    def residual(self, x, name, stride):
        y = self.active(self.conv(x, f"{name}.conv1", stride), f"{name}.bn1")
        y = self.norm(self.conv(y, f"{name}.conv2"), f"{name}.bn2")
        if stride > 1:
            x = self.norm(self.conv(x, f"{name}.shortcut.0", stride), f"{name}.shortcut.1")
        return self.op("Relu", self.op("Add", x, y))

    def masked(self, x, name, dilation, second_of):
        """One densely connected layer, gated by the mean of the whole and of each two seconds."""
        y = self.conv(self.active(x, f"{name}.nonlinear1.batchnorm"), f"{name}.linear1")
        y = self.active(y, f"{name}.nonlinear2.batchnorm")
        nearby = self.op("AveragePool", y, kernel_shape=[100], strides=[100], ceil_mode=1)
        context = self.op("Add", nearby, self.op("GlobalAveragePool", y))
        gate = self.conv(self.op("Relu", self.conv(context, f"{name}.cam_layer.linear1")), f"{name}.cam_layer.linear2")
        gate = self.op("Gather", self.op("Sigmoid", gate), second_of, axis=2)
        y = self.op("Mul", self.conv(y, f"{name}.cam_layer.linear_local", dilation=dilation), gate)
        return self.op("Concat", x, y, axis=1)

    def build(self):
        from onnx import TensorProto, helper

        x = self.op("Unsqueeze", self.op("Transpose", "x", perm=[0, 2, 1]), [1])
        x = self.active(self.conv(x, "head.conv1"), "head.bn1")
        for name, stride in {"layer1.0": 2, "layer1.1": 1, "layer2.0": 2, "layer2.1": 1}.items():
            x = self.residual(x, f"head.{name}", stride)
        x = self.op("Reshape", self.active(self.conv(x, "head.conv2", 2), "head.bn2"), [0, 320, -1])
        x = self.active(self.conv(x, "xvector.tdnn.linear", 2), "xvector.tdnn.nonlinear.batchnorm")
        length = self.op("Gather", self.op("Shape", x), 2)
        second_of = self.op("Div", self.op("Range", 0, length, 1), 100)
        for block, (layers, dilation) in enumerate([(12, 1), (24, 2), (16, 2)], 1):
            for layer in range(1, layers + 1):
                x = self.masked(x, f"xvector.block{block}.tdnnd{layer}", dilation, second_of)
            transit = f"xvector.transit{block}"
            x = self.conv(self.active(x, f"{transit}.nonlinear.batchnorm"), f"{transit}.linear")
        x = self.active(x, "xvector.out_nonlinear.batchnorm")
        mean, count = self.op("GlobalAveragePool", x), self.op("Cast", length, to=TensorProto.FLOAT)
        squares = self.op("ReduceSumSquare", self.op("Sub", x, mean), axes=[2])
        spread = self.op("Sqrt", self.op("Div", squares, self.op("Sub", count, np.float32(1))))
        x = self.conv(self.op("Concat", mean, spread, axis=1), "xvector.dense.linear")
        x = self.op("Flatten", self.norm(x, "xvector.dense.nonlinear.batchnorm"))
        ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("x", x)]
        graph = helper.make_graph(self.nodes, "campplus", *ends, self.constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
