"""The conventions: named numerical behaviours, from which a profile declares its device's."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Convention:
    """A behaviour in which devices differ, with the named values that it can take.

    If `exact` is None, PyTorch leaves the choice open and every value is correct. Otherwise `exact`
    is the documented behaviour, and each other value is a deviation that a profile has to declare.
    """

    name: str
    summary: str
    values: dict[str, str]
    exact: str | None = None

    def allowed(self, declared: list[str]) -> list[str]:
        """Return the values that a device may follow, given those that its profile declares."""
        if self.exact:
            return list(dict.fromkeys([self.exact, *declared]))
        return declared or list(self.values)


RENORM_EPSILON = Convention(
    "renorm_epsilon",
    "How renorm and the embeddings scale a row that is longer than max_norm.",
    {
        "none": "scales by max_norm / norm, as documented",
        "add-1e-7": "adds 1e-7 to the norm, so a rescaled row comes out short",
        "add-machine-epsilon": "adds the accumulator's epsilon (1.19e-7, or 2.2e-16) to the norm",
        "floor": "divides by max(norm, 1e-12), or by max(norm, 1e-7) in float16",
    },
    exact="none",
)

NORMALIZE_EPSILON = Convention(
    "normalize_epsilon",
    "What becomes of normalize's eps where the dtype cannot hold it.",
    {
        "kept": "a row of zeros stays zero, as documented",
        "underflows": "eps rounds to 0 in float16, so a row of zeros becomes NaN",
    },
    exact="kept",
)

SQUARE_RANGE = Convention(
    "square_range",
    "Norms and moments of values whose squares leave the accumulator's range.",
    {
        "scaled": "the result is right wherever the dtype can hold it",
        "unscaled": "squares overflow or underflow, and the result may be infinite, NaN or 0",
    },
    exact="scaled",
)

CENTRING = Convention(
    "centring",
    "How a normalisation layer removes the mean.",
    {
        "subtract-first": "computes (x - mean) * scale, so a constant row gives exactly 0",
        "scale-first": "computes x * scale - mean * scale, so a constant row leaves a residue",
    },
    exact="subtract-first",
)

SUBNORMALS = Convention(
    "subnormals",
    "Operands and results below the smallest normal number.",
    {
        "kept": "subnormal numbers keep their value",
        "flushed": "subnormal operands or results may be taken as 0",
    },
    exact="kept",
)

WELFORD_COMBINE = Convention(
    "welford_combine",
    "The mean that var_mean gives for a short row of one infinity. The variance is always NaN.",
    {
        "guarded": "equal infinities combine to that infinity",
        "unguarded": "equal infinities combine to NaN",
    },
)

LERP_FORM = Convention(
    "lerp_form",
    "The formula of lerp, with d = end - start. A fused form rounds its multiply-add once.",
    {
        "two-sided-fused": "start + w*d for |w| < 0.5, else end - d*(1 - w); fused",
        "two-sided-unfused": "start + w*d for |w| < 0.5, else end - d*(1 - w); unfused",
        "signed-fused": "start + w*d for w < 0.5, else end - d*(1 - w); fused",
        "signed-unfused": "start + w*d for w < 0.5, else end - d*(1 - w); unfused",
        "one-sided-fused": "start + w*d; fused",
        "one-sided-unfused": "start + w*d; unfused",
    },
)

EAGER_PARITY = Convention(
    "eager_parity",
    "How close a compiled elementwise result is to the eager one.",
    {
        "bitwise": "compiled equals eager bit for bit",
        "within-bounds": "compiled is within the bound, and may round differently from eager",
    },
)

FLOAT8_OVERFLOW = Convention(
    "float8_overflow",
    "What a cast to an 8-bit float gives for a value beyond its range.",
    {
        "non-saturating": "gives an infinity, or NaN if the format has none",
        "saturating": "gives the largest value, even for an infinity",
        "saturating-if-finite": "gives the largest value, but an infinity does not saturate",
    },
)

FLOAT8_ACCUMULATOR = Convention(
    "float8_accumulator",
    "How wide the sums of a product of 8-bit floats are, without use_fast_accum.",
    {
        "float32": "adds all the terms in float32",
        "14-bits-in-blocks": "keeps 14 bits within 128 terms, and adds those blocks in float32",
        "14-bits": "keeps 14 bits throughout the sum",
    },
)

GRAPH_LIMITS = {"one": 1, "up-to-two": 2, "up-to-four": 4}
DYNAMIC_GRAPHS = Convention(
    "dynamic_graphs",
    "How many graphs a function with symbolic sizes needs over all its lengths.",
    {
        name: "compiles once" if limit == 1 else f"compiles at most {limit} times"
        for name, limit in GRAPH_LIMITS.items()
    },
)

CONVENTIONS = {
    convention.name: convention
    for convention in (
        RENORM_EPSILON,
        NORMALIZE_EPSILON,
        SQUARE_RANGE,
        CENTRING,
        SUBNORMALS,
        WELFORD_COMBINE,
        LERP_FORM,
        EAGER_PARITY,
        FLOAT8_OVERFLOW,
        FLOAT8_ACCUMULATOR,
        DYNAMIC_GRAPHS,
    )
}
