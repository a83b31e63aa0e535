"""Other sizes and architectures than the headline ones: measure.py --workloads bench/more_workloads.py."""

from collections.abc import Callable

from engines import Function, Tensor
from layers import Layers, Workload, chain, relu

Build = Callable[[Layers], Workload]


def product(left: tuple[int, ...], right: tuple[int, ...]) -> Build:
    return lambda m: Workload(lambda a, b: a @ b, lambda: [m.normal(*left), m.normal(*right)])


def gram(m: Layers) -> Workload:
    return Workload(lambda a, b: a.transpose(0, 1) @ b, lambda: [m.normal(65536, 48), m.normal(65536, 80)])


def skinny_linear(m: Layers) -> Workload:
    return Workload(m.linear(2048, 2048), lambda: [m.normal(8, 2048)])


def conv(shape: tuple[int, ...], outputs: int, size: int, stride: int = 1, groups: int = 1) -> Build:
    return lambda m: Workload(m.conv(shape[1], outputs, size, stride, size // 2, groups), lambda: [m.normal(*shape)])


def causal_attention(m: Layers) -> Workload:
    return Workload(lambda q, k, v: m.ops.attention(q, k, v, True), lambda: [m.normal(2, 8, 700, 64) for _ in range(3)])


def softmax_columns(m: Layers) -> Workload:
    return Workload(lambda x: x.softmax(1), lambda: [m.normal(16, 150, 1600)])


def classifier(m: Layers, body: Function, width: int, shape: tuple[int, ...], trains: bool) -> Workload:
    model = chain(body, lambda x: x.mean((2, 3)), m.linear(width, 10))
    if not trains:
        return Workload(model, lambda: [m.normal(*shape)])
    return Workload(
        lambda x, y: m.ops.cross_entropy(model(x), y), lambda: [m.normal(*shape), m.ids(10, shape[0])], trains=True
    )


def mobilenet(shape: tuple[int, ...], trains: bool) -> Build:
    """Inverted residual blocks around depthwise convolutions."""

    def build(m: Layers) -> Workload:
        def block(inputs: int, outputs: int, stride: int) -> Function:
            wide = 6 * inputs
            body = chain(
                m.conv(inputs, wide, 1), relu, m.conv(wide, wide, 3, stride, 1, wide), relu, m.conv(wide, outputs, 1)
            )
            return (lambda x: x + body(x)) if inputs == outputs else body

        steps, channels = [m.conv(3, 16, 3, 2, 1), relu], 16
        for width, depth, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2)]:
            for index in range(depth):
                steps.append(block(channels, width, stride if index == 0 else 1))
                channels = width
        return classifier(m, chain(*steps), channels, shape, trains)

    return build


def resnet(shape: tuple[int, ...], trains: bool) -> Build:
    """Basic blocks, with batch norm when it trains."""

    def build(m: Layers) -> Workload:
        def unit(inputs: int, outputs: int, size: int, stride: int) -> Function:
            convolve = m.conv(inputs, outputs, size, stride, size // 2)
            return chain(convolve, m.batch_norm(outputs)) if trains else convolve

        def block(inputs: int, outputs: int, stride: int) -> Function:
            body = chain(unit(inputs, outputs, 3, stride), relu, unit(outputs, outputs, 3, 1))
            shortcut = unit(inputs, outputs, 1, stride) if stride > 1 else chain()
            return lambda x: (body(x) + shortcut(x)).relu()

        blocks = block(32, 32, 1), block(32, 64, 2), block(64, 64, 1), block(64, 128, 2), block(128, 256, 2)
        return classifier(m, chain(unit(3, 32, 3, 1), relu, *blocks), 256, shape, trains)

    return build


def lstm(m: Layers) -> Workload:
    width, length = 256, 32
    from_input, from_state = m.linear(width, 4 * width), m.linear(width, 4 * width)

    def run(x: Tensor, state: Tensor, cell: Tensor) -> Tensor:
        for step in range(length):
            admit, keep, news, emit = (from_input(x[step]) + from_state(state)).chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
            state = emit.sigmoid() * cell.tanh()
        return state

    return Workload(run, lambda: [m.normal(length, 16, width), m.normal(16, width), m.normal(16, width)])


def decoder(m: Layers) -> Workload:
    return Workload(chain(*(m.encoder_block(384, 6, causal=True) for _ in range(4))), lambda: [m.normal(1, 512, 384)])


def train_decoder(m: Layers) -> Workload:
    table = m.weight(1000, 256)
    blocks = (m.encoder_block(256, 4, causal=True) for _ in range(2))
    model = chain(lambda ids: m.ops.embed(table, ids), *blocks, m.linear(256, 1000))
    return Workload(
        lambda ids, labels: m.ops.cross_entropy(model(ids).reshape(-1, 1000), labels),
        lambda: [m.ids(1000, 2, 1024), m.ids(1000, 2048)],
        trains=True,
    )


WORKLOADS: dict[str, Build] = {
    "matmul_prime": product((1009, 521), (521, 769)),
    "matmul_batched": product((96, 100, 60), (96, 60, 70)),
    "matmul_tall": gram,
    "skinny_linear": skinny_linear,
    "conv_stem": conv((4, 3, 160, 160), 48, 7, stride=2),
    "conv_strided": conv((4, 96, 45, 45), 128, 3, stride=2),
    "conv_grouped": conv((4, 256, 28, 28), 256, 3, groups=32),
    "conv_depthwise": conv((4, 144, 56, 56), 144, 3, groups=144),
    "causal_attention": causal_attention,
    "softmax_columns": softmax_columns,
    "mobilenet": mobilenet((1, 3, 224, 224), trains=False),
    "small_resnet": resnet((8, 3, 64, 64), trains=False),
    "lstm": lstm,
    "decoder": decoder,
    "train_mobilenet": mobilenet((16, 3, 64, 64), trains=True),
    "train_resnet": resnet((32, 3, 32, 32), trains=True),
    "train_decoder": train_decoder,
}
