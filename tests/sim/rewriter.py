"""A compile backend for the CPU that runs AOTAutograd's graphs, after one wrong rewrite.

REWRITE names the rewrite. Each is right for any operator alone, and for any forward pass alone if
it is one of the backward pass.
"""

import os
import signal

import torch
from functorch.compile import make_boxed_func
from torch._dynamo import register_backend
from torch._dynamo.backends.common import aot_autograd

aten = torch.ops.aten
TRANSPOSES = (aten.t.default, aten.transpose.int, aten.permute.default)


def made_by(node, *targets):
    return isinstance(node, torch.fx.Node) and node.target in targets


def are_of_one_shape(a, b):
    return a.meta["val"].shape == b.meta["val"].shape


def looks_through_a_transpose(node, is_backward):
    """An operator reads a transposed tensor in memory order, if the shapes allow that."""
    source = node.args[0] if node.op == "call_function" and node.args else None
    if made_by(source, *TRANSPOSES) and are_of_one_shape(source, source.args[0]):
        node.update_arg(0, source.args[0])


def drops_a_copy(node, is_backward):
    """A copy of a computed tensor or of a view is removed, though it may be returned."""
    if made_by(node, aten.clone.default) and node.args[0].op == "call_function":
        node.replace_all_uses_with(node.args[0])


def forgets_to_accumulate(node, is_backward):
    """The gradient of a tensor that is used twice comes from one use only."""
    adds_a_product = made_by(node, aten.add.Tensor) and made_by(node.args[1], aten.mul.Tensor)
    if is_backward and adds_a_product and are_of_one_shape(node, node.args[0]):
        node.replace_all_uses_with(node.args[0])


def cannot_fuse(node, is_backward):
    if node.op == "call_function" and node.args and made_by(node.args[0], aten.expand.default):
        raise RuntimeError(f"cannot fuse {node.args[0].name} into its consumer")


def crashes_on_a_fusion(node, is_backward):
    if node.op == "call_function" and node.args and made_by(node.args[0], aten.expand.default):
        os.kill(os.getpid(), signal.SIGKILL)


def compiler(is_backward):
    def compile_graph(module, inputs):
        if rewrite := os.environ.get("REWRITE"):
            for node in list(module.graph.nodes):
                globals()[rewrite](node, is_backward)
            module.recompile()
        return make_boxed_func(module.forward)

    return compile_graph


@register_backend
def rewriter(module, inputs):
    return aot_autograd(fw_compiler=compiler(False), bw_compiler=compiler(True))(module, inputs)
