"""Rows for linear algebra, convolutions, pools, normalisation, attention, losses and hashes."""

import numpy as np
from rows import INF, NAN, Each, floats, forward_only, having, integers, mask, normal, rows, ties, uniform

BOTH = Each(False, True)
REDUCTIONS = Each("mean", "sum", "none")
LINE, IMAGE, VOLUME = normal(2, 4, 11), normal(2, 4, 7, 9), normal(1, 4, 5, 4, 6)
QUERY, KEY, VALUE = normal(2, 4, 3, 8), normal(2, 4, 5, 8), normal(2, 4, 5, 6)
LOGITS, LABELS = normal(6, 4), np.array([0, 3, 1, 1, 2, 3], np.int32)
POOLED_AT = np.array([[[[0, 3], [9, 15]], [[5, 2], [12, 10]]]], np.int32)

PRODUCTS = [
    *rows("matmul dot __matmul__", normal(13, 7), normal(7, 17)),
    *rows("matmul", Each(normal(5), normal(3, 5), normal(2, 1, 3, 5)), Each(normal(5), normal(5, 4), normal(3, 5, 4))),
    *rows("matmul", normal(67, 131), normal(131, 71)),
    *rows("matmul", Each(normal(3, 0), normal(0, 0)), Each(normal(0, 2), normal(0))),
    *rows("matmul", integers(-9, 9, 3, 4), integers(-9, 9, 4, 2)),
    *rows("matmul", normal(4, 2), normal(3, 4), reverse=True),
    *rows("__rmatmul__", normal(4, 2), normal(3, 4)),
    *forward_only(rows("matmul", floats([[INF, 0], [NAN, 1], [1, 2]]), floats([[0, 1], [1, -1]]))),
    *rows("linear", Each(normal(2, 3, 5), normal(5)), Each(normal(5, 5), normal(5)), Each(normal(5), None)),
    *rows("einsum", Each("ij,jk->ik", "ij,jk", "ij , jk -> kji", "ab,cd->", "Ba,aA"), normal(3, 4), normal(4, 5)),
    *rows("einsum", Each("ii", "ii->i", "ij->ji", "ij->", "ji", "...i->..."), normal(4, 4)),
    *rows("einsum", Each("iji->j", "i...i", "i...->...i"), normal(3, 4, 3)),
    *rows("einsum", Each("...ij,...jk->...ik", "...ij,...jk"), normal(2, 1, 3, 4), normal(5, 4, 2)),
    *rows("einsum", "bi,oij,bj->bo", normal(2, 3), normal(5, 3, 4), normal(2, 4)),
    *rows("einsum", "ij,ij->j", normal(3, 1), normal(3, 4)),
    *rows("einsum", ",i->i", normal(), normal(3)),
    *rows("qr", Each(normal(3, 3), normal(2, 3, 4), normal(1, 1))),
    *forward_only(rows("qr", Each(normal(5, 3), np.zeros((2, 2), np.float32), normal(0, 2)))),
    *having(
        rows("newton_schulz", Each(normal(3, 5), normal(2, 4, 3)), 2, Each((2, -1.5, 0.5), (1.5, -0.5))), atol=1e-4
    ),
]

CONVOLUTIONS = [
    *rows("conv2d", IMAGE, normal(6, 4, 3, 2), normal(6), padding=Each(0, 1, (2, 1), (0, 1, 2, 3), (-1, 2, 0, -2))),
    *rows("conv2d", IMAGE, normal(6, 4, 3, 3), stride=Each(2, (3, 1)), dilation=Each(1, (1, 2)), padding=1),
    *rows("conv2d", IMAGE, normal(6, 2, 2, 2), normal(6), groups=2, stride=Each(1, 2)),
    *rows("conv2d", IMAGE, Each(normal(4, 1, 3, 3), normal(8, 1, 1, 1)), groups=4, padding=1),
    *rows("conv2d", Each(IMAGE, IMAGE[0], IMAGE[:0]), Each(normal(5, 4, 1, 1), normal(3, 4, 7, 9))),
    *having(rows("conv2d", normal(2, 17, 13, 14), normal(35, 17, 3, 3), stride=Each(1, 2), padding=1), atol=1e-4),
    *rows("conv2d", LINE, normal(6, 2, 3), normal(6), 2, Each(1, 3), 2, Each(1, (0, 2), -1)),
    *rows("conv2d", VOLUME, normal(2, 2, 2, 3, 2), None, 2, (1, 2, 1), (2, 1, 1), Each(1, (1, 0, 2, 1, 0, -1))),
    *rows("conv_transpose2d", IMAGE, normal(4, 3, 3, 2), normal(3), stride=Each(1, (2, 3)), padding=Each(0, (2, 1))),
    *rows("conv_transpose2d", IMAGE, normal(4, 3, 2, 2), normal(6), 2, 2, Each(1, 2), 3, Each(1, (0, 1))),
    *rows("conv_transpose2d", Each(IMAGE, IMAGE[0]), normal(4, 2, 3, 3), padding=Each((0, 1, 2, 1), -1)),
    *rows("conv_transpose2d", LINE, normal(4, 2, 3), normal(2), stride=3, padding=1, output_padding=2),
    *rows("conv_transpose2d", VOLUME, normal(4, 1, 2, 2, 3), groups=2, stride=(1, 2, 2), padding=1),
]

POOLS = [
    *rows("avg_pool2d max_pool2d", Each(IMAGE, IMAGE[0], IMAGE[:0], ties(1, 2, 6, 6))),
    *rows("avg_pool2d max_pool2d", IMAGE, Each(3, (2, 3)), Each(None, (1, 2)), padding=Each(0, 1), ceil_mode=BOTH),
    *rows("avg_pool2d max_pool2d", IMAGE, 2, Each(None, 1), dilation=(2, 3)),
    *rows("avg_pool2d max_pool2d", IMAGE, 3, 2, padding=Each((0, 1, 2, 0), (-1, 1, 0, -2))),
    *rows("avg_pool2d max_pool2d", LINE, (3,), 2, padding=Each(0, 1), ceil_mode=True),
    *rows("avg_pool2d max_pool2d", VOLUME, (2, 3, 2), Each(None, 1), padding=(1, 0, 1), ceil_mode=True),
    *rows("avg_pool2d max_pool2d", normal(1, 1, 5, 2), Each(3, 1), 3, ceil_mode=True),
    *rows("avg_pool2d", IMAGE, 3, Each(2, 3), padding=1, ceil_mode=BOTH, count_include_pad=False),
    *rows("avg_pool2d", IMAGE, 3, padding=(0, 1, 2, 0), count_include_pad=False),
    *rows("max_pool2d", Each(IMAGE, ties(1, 2, 7, 6)), 3, 2, Each(1, 2), 1, True, True),
    *rows("max_pool2d", -integers(1, 99, 1, 2, 5, 5), 3, padding=1),
    *forward_only(rows("max_pool2d", floats([[[[NAN, 1, -INF, -INF], [2, 3, -INF, -INF]]]]), return_indices=True)),
    *rows("max_unpool2d", normal(1, 2, 2, 2), POOLED_AT, 2, output_size=Each(None, (5, 5), (1, 2, 4, 5))),
    *rows("max_unpool2d", normal(1, 2, 2, 2), POOLED_AT, 3, 3, padding=1),
    *rows("interpolate", IMAGE, Each((12, 4), (5,), (2, 14, 3), (1, 1)), Each("linear", "nearest", "nearest-exact")),
    *rows("interpolate", IMAGE, Each((12, 4), (1,), (2, 14, 3)), align_corners=True),
    *rows("interpolate", normal(2, 30), Each((21,), (55,), (100,)), Each("nearest", "nearest-exact")),
]

NORMS = [
    *rows("layernorm", IMAGE, Each(-1, 1, (1, 2, 3)), Each(1e-5, 0.1)),
    *rows("layernorm", normal(0, 3)),
    *rows("batchnorm", IMAGE, Each(normal(4), None), Each(normal(4), None), normal(4), normal(4)),
    *rows("batchnorm", IMAGE, normal(9), None, normal(9), normal(9), -1),
    *rows("batchnorm", IMAGE, None, normal(2, 4), normal(2, 4), normal(2, 4), (0, 1)),
    *rows("normalize", LINE, Each(2.0, 1, 3, INF), Each(1, -1)),
    *rows("normalize", floats([[0, 0], [1e-3, 0], [3, 4]]), eps=0.1),
]

ATTENTION = [
    *rows("scaled_dot_product_attention", QUERY, KEY, VALUE, Each(None, normal(3, 5), mask(2, 1, 3, 5))),
    *rows("scaled_dot_product_attention", QUERY, KEY, VALUE, np.zeros((3, 5), bool)),
    *rows("scaled_dot_product_attention", Each(QUERY, KEY, normal(2, 4, 7, 8)), KEY, VALUE, is_causal=True),
    *rows("scaled_dot_product_attention", QUERY, KEY[:, :2], VALUE[:, :2], is_causal=BOTH, enable_gqa=True),
    *rows("scaled_dot_product_attention", QUERY[0, 0], KEY[0, 0], VALUE[0, 0]),
    *rows("scaled_dot_product_attention", QUERY, KEY[:, :1], VALUE[:1]),
]

LOSSES = [
    *rows(
        "cross_entropy", LOGITS, Each(LABELS, uniform(0, 1, 6, 4)), reduction=REDUCTIONS, label_smoothing=Each(0, 0.2)
    ),
    *rows("cross_entropy nll_loss", normal(2, 4, 3), LABELS.reshape(2, 3), reduction=Each("mean", "none")),
    *rows("cross_entropy nll_loss", normal(4), integers(0, 4), reduction=Each("mean", "none")),
    *rows("cross_entropy nll_loss", LOGITS[:0], LABELS[:0]),
    *rows("cross_entropy", floats([[1000, -INF, 990], [-500, 0, 500]]), np.array([2, 0], np.int32)),
    *rows("cross_entropy", LOGITS, np.where(LABELS == 1, -100, LABELS)),
    *rows("sparse_categorical_crossentropy", LOGITS, LABELS, Each(-1, 1), label_smoothing=0.1, reduction=REDUCTIONS),
    *rows("sparse_categorical_crossentropy", normal(2, 3, 4), LABELS.reshape(2, 3) - 1),
    *rows("nll_loss", LOGITS, LABELS, ignore_index=1, reduction=REDUCTIONS),
    *forward_only(rows("nll_loss", LOGITS, LABELS, uniform(0, 2, 4), ignore_index=1, reduction=REDUCTIONS)),
    *rows("binary_crossentropy", uniform(0.05, 0.95, 3, 4), uniform(0, 1, 3, 4), reduction=REDUCTIONS),
    *forward_only(rows("binary_crossentropy", floats([0, 0, 1, 1]), floats([0, 1, 0, 1]), reduction="none")),
    *rows("binary_crossentropy_logits", normal(3, 4), uniform(0, 1, 3, 4), reduction=REDUCTIONS),
    *rows("binary_crossentropy_logits", floats([-200, 0, 0, 200]), floats([1, 0, 1, 0])),
    *forward_only(rows("binary_crossentropy_logits", normal(3, 4), uniform(0, 1, 3, 4), pos_weight=uniform(0, 3, 4))),
]

HASHES = [
    *rows("keccak", Each(*(integers(0, 256, *shape).astype(np.uint8) for shape in [(3,), (0,), (2, 135), (2, 136)]))),
    *rows("keccak", integers(0, 256, 2, 200).astype(np.uint8), Each("sha3_224", "shake_128")),
]

ROWS = [*PRODUCTS, *CONVOLUTIONS, *POOLS, *NORMS, *ATTENTION, *LOSSES, *HASHES]

REFUSED = [
    *rows("matmul dot", normal(2, 3, 4), Each(normal(3, 4), normal(), normal(3, 4, 2))),
    *rows("linear", normal(2, 3), normal(4, 2)),
    *rows("einsum", Each("ij,ij", "ij", "ijk,kl", "ij,jk->z", "ij,jk->ii", "i1,1k"), normal(3, 4), normal(4, 5)),
    *rows("qr", normal(3)),
    *rows("conv2d", IMAGE, Each(normal(2, 3, 3, 3), normal(2, 4, 8, 3))),
    *rows("conv2d conv_transpose2d", IMAGE, normal(4, 4, 3, 3), normal(3)),
    *rows("conv2d conv_transpose2d", IMAGE, normal(4, 4, 3, 3), stride=Each(0, (1, 1, 1))),
    *rows("conv2d conv_transpose2d", IMAGE, normal(4, 4, 3, 3), groups=Each(0, 3)),
    *rows("conv_transpose2d", IMAGE, normal(3, 4, 3, 3)),
    *rows("avg_pool2d max_pool2d", IMAGE, Each(0, 12)),
    *rows("max_unpool2d", normal(1, 2, 2, 2), Each(POOLED_AT + 9, POOLED_AT[:, :1])),
    *rows("interpolate", IMAGE, (3, 3), Each("cubical", "nearest"), True),
    *rows("layernorm", IMAGE, 4),
    *rows("scaled_dot_product_attention", QUERY, Each(VALUE, KEY[:, :3]), VALUE),
    *rows("scaled_dot_product_attention", QUERY, KEY, VALUE, mask(4, 4)),
    *rows("cross_entropy nll_loss sparse_categorical_crossentropy", LOGITS, Each(LABELS[:5], LABELS + 1, LABELS - 9)),
    *rows("cross_entropy nll_loss", LOGITS, LABELS, reduction="median"),
    *rows("cross_entropy", LOGITS, LABELS, label_smoothing=1.5),
    *rows("binary_crossentropy binary_crossentropy_logits", uniform(0, 1, 3), uniform(0, 1, 4)),
]
