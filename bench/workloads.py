"""The measured work: single kernels, whole models, training steps. All float32."""

from collections.abc import Callable

from engines import Function, Tensor
from layers import Layers, Workload, chain, relu


def matmul(size: int) -> Callable[[Layers], Workload]:
    return lambda m: Workload(lambda a, b: a @ b, lambda: [m.normal(size, size), m.normal(size, size)])


def linear_gelu(m: Layers) -> Workload:
    return Workload(chain(m.linear(768, 3072), m.ops.gelu), lambda: [m.normal(128, 768)])


def gemv(m: Layers) -> Workload:
    return Workload(m.linear(768, 50257), lambda: [m.normal(1, 768)])


def conv3x3(m: Layers) -> Workload:
    return Workload(chain(m.conv(64, 64, 3, padding=1), relu), lambda: [m.normal(8, 64, 56, 56)])


def attention(m: Layers) -> Workload:
    return Workload(m.ops.attention, lambda: [m.normal(1, 12, 1024, 64) for _ in range(3)])


def softmax(m: Layers) -> Workload:
    return Workload(lambda x: x.softmax(-1), lambda: [m.normal(4096, 1000)])


def layer_norm(m: Layers) -> Workload:
    return Workload(m.layer_norm(768), lambda: [m.normal(4096, 768)])


def elementwise(m: Layers) -> Workload:
    return Workload(lambda a, b: (a * b).tanh() + a.sigmoid() * b.exp(), lambda: [m.normal(1 << 22), m.normal(1 << 22)])


def column_sum(m: Layers) -> Workload:
    return Workload(lambda x: x.sum(0), lambda: [m.normal(4096, 4096)])


def transpose(m: Layers) -> Workload:
    return Workload(lambda x: x.transpose(0, 1), lambda: [m.normal(2048, 2048)])


def embedding(m: Layers) -> Workload:
    table = m.weight(30522, 768)
    return Workload(lambda ids: m.ops.embed(table, ids), lambda: [m.ids(30522, 8, 512)])


def resnet50(m: Layers) -> Workload:
    """Batch norm is folded into the convolutions' biases, as at deployment."""

    def bottleneck(inputs: int, width: int, stride: int) -> Function:
        body = chain(
            m.conv(inputs, width, 1), relu, m.conv(width, width, 3, stride, 1), relu, m.conv(width, 4 * width, 1)
        )
        shortcut = m.conv(inputs, 4 * width, 1, stride) if inputs != 4 * width else chain()
        return lambda x: (body(x) + shortcut(x)).relu()

    steps, channels = [m.conv(3, 64, 7, 2, 3), relu, lambda x: m.ops.max_pool(x, 3, 2, 1)], 64
    for width, depth, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for index in range(depth):
            steps.append(bottleneck(channels, width, stride if index == 0 else 1))
            channels = 4 * width
    return Workload(chain(*steps, lambda x: x.mean((2, 3)), m.linear(2048, 1000)), lambda: [m.normal(1, 3, 224, 224)])


def bert_base(m: Layers) -> Workload:
    return Workload(chain(*(m.encoder_block(768, 12) for _ in range(12))), lambda: [m.normal(1, 128, 768)])


def train_mlp(m: Layers) -> Workload:
    model = chain(m.linear(784, 128), relu, m.linear(128, 10))
    return Workload(
        lambda x, y: m.ops.cross_entropy(model(x), y), lambda: [m.normal(64, 784), m.ids(10, 64)], trains=True
    )


def train_convnet(m: Layers) -> Workload:
    def pool(x: Tensor) -> Tensor:
        return m.ops.max_pool(x, 2, 2)

    model = chain(
        *(m.conv(1, 32, 5), relu, m.conv(32, 32, 5), relu, m.batch_norm(32), pool),
        *(m.conv(32, 64, 3), relu, m.conv(64, 64, 3), relu, m.batch_norm(64), pool),
        *(lambda x: x.flatten(1), m.linear(576, 10)),
    )
    return Workload(
        lambda x, y: m.ops.cross_entropy(model(x), y), lambda: [m.normal(128, 1, 28, 28), m.ids(10, 128)], trains=True
    )


def train_bert(m: Layers) -> Workload:
    table = m.weight(8192, 512)
    model = chain(
        lambda ids: m.ops.embed(table, ids), *(m.encoder_block(512, 8) for _ in range(2)), m.linear(512, 8192)
    )
    return Workload(
        lambda ids, labels: m.ops.cross_entropy(model(ids).reshape(-1, 8192), labels),
        lambda: [m.ids(8192, 4, 128), m.ids(8192, 512)],
        trains=True,
    )


WORKLOADS: dict[str, Callable[[Layers], Workload]] = {
    **{f"matmul_{size}": matmul(size) for size in (256, 1024, 2048)},
    **{
        build.__name__: build
        for build in (
            *(
                linear_gelu,
                gemv,
                conv3x3,
                attention,
                softmax,
                layer_norm,
                elementwise,
                column_sum,
                transpose,
                embedding,
            ),
            *(resnet50, bert_base, train_mlp, train_convnet, train_bert),
        )
    },
}
