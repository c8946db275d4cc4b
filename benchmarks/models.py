"""Published architectures, with seeded random weights. Each takes a batch size."""

from functools import partial

from graph import Graph


def _classify(net: Graph, x: int) -> Graph:
    net.dense(net.flatten(net.mean(x)), 1000)
    return net


def resnet(batch: int, depths: tuple[int, ...], bottleneck: bool) -> Graph:
    net = Graph(batch, 3, 224, 224)
    x = net.max_pool(net.conv(0, 64, 7, 2), 3)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            outputs = 4 * width if bottleneck else width
            shortcut = x if stride == 1 and net.shapes[x][1] == outputs else net.conv(x, outputs, 1, stride, None)
            y = net.conv(net.conv(x, width, 1) if bottleneck else x, width, 3, stride)
            x = net.conv(y, outputs, 1 if bottleneck else 3, residual=shortcut, gain=0.3)
    return _classify(net, x)


def vgg16(batch: int) -> Graph:
    """Its 13 convolutions, with a mean and one dense layer in place of the three large dense ones."""
    net, x = Graph(batch, 3, 224, 224), 0
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x = net.conv(x, width, 3)
        x = net.max_pool(x, 2)
    return _classify(net, x)


def mobilenet_v2(batch: int) -> Graph:
    """With ReLU in place of ReLU6."""
    net = Graph(batch, 3, 224, 224)
    x = net.conv(0, 32, 3, 2)
    # outputs, first stride, blocks
    stages = ((16, 1, 1), (24, 2, 2), (32, 2, 3), (64, 2, 4), (96, 1, 3), (160, 2, 3), (320, 1, 1))
    for stage, (outputs, stride, depth) in enumerate(stages):
        for block in range(depth):
            y = net.conv(x, 6 * net.shapes[x][1], 1) if stage else x
            width = net.shapes[y][1]
            y = net.conv(y, width, 3, 1 if block else stride, groups=width)
            x = net.conv(y, outputs, 1, 1, None, residual=x if block else None)
    return _classify(net, net.conv(x, 1280, 1))


def efficientnet_b0(batch: int) -> Graph:
    net = Graph(batch, 3, 224, 224)
    x = net.conv(0, 32, 3, 2, "silu")
    # outputs, kernel, first stride, blocks
    stages = (
        (16, 3, 1, 1),
        (24, 3, 2, 2),
        (40, 5, 2, 2),
        (80, 3, 2, 3),
        (112, 5, 1, 3),
        (192, 5, 2, 4),
        (320, 3, 1, 1),
    )
    for stage, (outputs, kernel, stride, depth) in enumerate(stages):
        for block in range(depth):
            inputs = net.shapes[x][1]
            width = 6 * inputs if stage else inputs
            y = net.conv(x, width, 1, 1, "silu") if stage else x
            y = net.conv(y, width, kernel, 1 if block else stride, "silu", groups=width)
            gate = net.conv(net.conv(net.mean(y), inputs // 4, 1, 1, "silu"), width, 1, 1, "sigmoid")
            y = net.multiply(y, gate)
            x = net.conv(y, outputs, 1, 1, None, residual=x if block else None, gain=0.7 if block else 1.7)
    return _classify(net, net.conv(x, 1280, 1, 1, "silu"))


def unet3d(batch: int) -> Graph:
    net, x, skips = Graph(batch, 1, 64, 64, 64), 0, []
    for width in (16, 32, 64):
        skips.append(net.conv(net.conv(x, width, 3), width, 3))
        x = net.max_pool(skips[-1], 2)
    x = net.conv(net.conv(x, 128, 3), 128, 3)
    for width in (64, 32, 16):
        x = net.conv(net.conv(net.upsample_and_join(x, skips.pop()), width, 3), width, 3)
    net.conv(x, 2, 1, 1, None)
    return net


def bert_layer(batch: int) -> Graph:
    net = Graph(batch, 128, 768)
    x = net.layer_norm(net.dense(net.attention(net.dense(0, 3 * 768), heads=12), 768, residual=0))
    net.layer_norm(net.dense(net.dense(x, 3072, "gelu"), 768, residual=x))
    return net


MODELS = {
    "resnet50": partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
    "resnet18": partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    "vgg16": vgg16,
    "mobilenet-v2": mobilenet_v2,
    "efficientnet-b0": efficientnet_b0,
    "unet3d": unet3d,
    "bert-layer": bert_layer,
}
