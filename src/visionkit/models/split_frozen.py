"""Cut a network where its frozen layers end, so that they need to run only once for each picture."""

from torch import fx, nn
from torch.nn.modules.batchnorm import _BatchNorm


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        # Left whole, these layers go on following train() and eval().
        return isinstance(m, _BatchNorm) or not any(m.children())


def cut_after_frozen(module: nn.Module) -> tuple[nn.Module, nn.Module] | None:
    """A frozen front and the rest, which share the module's layers. None if there is no such place."""
    module = nn.Sequential(module)  # Or the optional arguments of its forward would be traced too.
    try:
        nodes = list(_Tracer().trace(module).nodes)
    except Exception:  # A network that can't be traced simply runs whole.
        return None
    trainable = {name for name, parameter in module.named_parameters() if parameter.requires_grad}
    owners = trainable | {name.rpartition(".")[0] for name in trainable}
    place, live, done = 0, set[fx.Node](), set[fx.Node]()
    for index, node in enumerate(nodes[:-1]):
        if node.op in ("call_module", "get_attr") and node.target in owners:
            break
        done.add(node)
        live = {each for each in live | {node} if not done.issuperset(each.users)}
        if live == {node}:
            place = index
    if not place:
        return None
    front, back = fx.Graph(), fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in nodes[: place + 1]:
        copies[node] = front.node_copy(node, copies.__getitem__)
    front.output(copies[nodes[place]])
    copies = {nodes[place]: back.placeholder("activations")}
    for node in nodes[place + 1 :]:
        copies[node] = back.node_copy(node, copies.__getitem__)
    return fx.GraphModule(module, front), fx.GraphModule(module, back)
