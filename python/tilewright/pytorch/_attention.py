"""The fused operators that `torch.nn`'s attention takes for inference, which the exporter lacks."""

from __future__ import annotations

from typing import Any

import torch

functional = torch.nn.functional
_BY_BATCH_AND_KEY = 1  # The other kinds of mask broadcast as they are.


def _attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    gives_weights: bool = True,
    averages: bool = True,
    mask_kind: int | None = None,
) -> tuple[Any, Any]:
    query, key, value = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = query @ key.mT * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_kind == _BY_BATCH_AND_KEY else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (weights.mean(1) if averages else weights) if gives_weights else weights.new_empty(0)


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (uses_gelu, normalises_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, expansion, contraction = (rest[at : at + 2] for at in range(7, 15, 2))
    masking = dict(zip(("mask", "mask_kind"), rest[15:], strict=False))

    def attend(y: Any) -> Any:
        return _attention(y, y, y, width, heads, *projections, **masking)[0]

    def feed(y: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(y, *expansion)), *contraction)

    for block, norm in ((attend, first_norm), (feed, second_norm)):
        if normalises_first:
            x = x + block(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, epsilon)
    return x


DECOMPOSITIONS = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
