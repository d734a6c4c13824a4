"""Checks that random numbers repeat when they are meant to, and never otherwise."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.devices.runtime import restore_rng_state, rng_state

GENERATOR = "the documentation of torch.Generator"


def draws_by_op(device: torch.device) -> dict[str, Callable[..., torch.Tensor]]:
    """Return a call of each random operator. All but dropout pass on a `generator`."""

    def halves() -> torch.Tensor:
        return torch.full((1031,), 0.5).to(device)

    return {
        "rand": lambda **how: torch.rand(1031, device=device, **how),
        "randn": lambda **how: torch.randn(1031, device=device, **how),
        "randint": lambda **how: torch.randint(1000, (1031,), device=device, **how),
        "randperm": lambda **how: torch.randperm(1031, device=device, **how),
        "uniform": lambda **how: halves().uniform_(**how),
        "normal": lambda **how: torch.normal(halves(), 1.0, **how),
        "exponential": lambda **how: halves().exponential_(**how),
        "bernoulli": lambda **how: torch.bernoulli(halves(), **how),
        "multinomial": lambda **how: torch.multinomial(halves(), 64, replacement=True, **how),
        "nn.functional.dropout": lambda: torch.nn.functional.dropout(halves()),
    }


OPS = list(draws_by_op(torch.device("cpu")))


def uniform(test: Scenario, length: int = 1031, **how: Any) -> torch.Tensor:
    """Draw on the device, and return the numbers on the host."""
    return torch.rand(length, device=test.device, **how).cpu()


@scenario(OPS, basis="the documentation: torch.manual_seed seeds every device")
def follows_seed(test: Scenario) -> None:
    """A random operator repeats its draws after the same seed, and not in its next call."""
    draw = draws_by_op(test.device)[test.op]
    torch.manual_seed(test.seed)
    first, second = draw().cpu(), draw().cpu()
    test.expect(not first.equal(second), "a second call draws other numbers")
    torch.manual_seed(test.seed)
    test.expect_equal(draw(), first, "the same seed repeats the first draws")
    test.expect_equal(draw(), second, "the same seed repeats the second draws")
    torch.manual_seed(test.seed + 1)
    test.expect(not draw().cpu().equal(first), "another seed draws other numbers")


@scenario([op for op in OPS if "dropout" not in op], basis=GENERATOR, needs=["generators"])
def follows_generator(test: Scenario) -> None:
    """A random operator draws from the generator that it is given, and not from the default one."""
    draw, generator = draws_by_op(test.device)[test.op], torch.Generator(test.device)
    torch.manual_seed(test.seed)
    undisturbed = uniform(test)
    torch.manual_seed(test.seed)
    first = draw(generator=generator.manual_seed(test.seed + 1)).cpu()
    test.expect(not draw(generator=generator).cpu().equal(first), "the generator advances")
    test.expect_equal(uniform(test), undisturbed, "the default generator does not advance")
    again = draw(generator=torch.Generator(test.device).manual_seed(test.seed + 1))
    test.expect_equal(again, first, "another generator with the same seed repeats the draws")


@scenario("Generator.set_state", basis=GENERATOR, needs=["generators"])
def generator_resumes(test: Scenario) -> None:
    """A generator keeps a seed of 64 bits, and its state resumes the draws in another one."""
    seed = 2**63 + test.seed
    generator, other = torch.Generator(test.device).manual_seed(seed), torch.Generator(test.device)
    test.expect(generator.initial_seed() == seed, "initial_seed gives all 64 bits of the seed")
    uniform(test, generator=generator)
    state = generator.get_state()
    expected = uniform(test, generator=generator)
    other.set_state(state)
    test.expect_equal(uniform(test, generator=other), expected, "the state resumes the draws")


@scenario("set_rng_state", basis="the accelerator guide on generators", needs=["rng_state"])
def state_resumes(test: Scenario) -> None:
    """A saved state of the default generator resumes the draws, even after another seed."""
    torch.manual_seed(test.seed)
    uniform(test)
    state = rng_state(test.device)
    expected = uniform(test)
    for seed in (test.seed, test.seed + 1):
        torch.manual_seed(seed)
        restore_rng_state(state, test.device)
        test.expect_equal(uniform(test), expected, "the state resumes the draws")


@scenario("fork_rng", basis="the documentation of torch.random.fork_rng", needs=["rng_state"])
def fork_restores(test: Scenario) -> None:
    """What is drawn or seeded within fork_rng leaves no trace after it."""
    device = test.random(1).device
    torch.manual_seed(test.seed)
    _, expected = uniform(test), uniform(test)
    torch.manual_seed(test.seed)
    uniform(test)
    indices = [] if device.type == "cpu" else [device.index or 0]
    with torch.random.fork_rng(indices, device_type=device.type):
        test.expect_equal(uniform(test), expected, "the fork goes on from the present state")
        torch.manual_seed(test.seed + 1)
        uniform(test)
    test.expect_equal(uniform(test), expected, "the draws go on as if there had been no fork")


@scenario("rand", basis="the documentation of torch.rand: its numbers are random")
def never_repeats(test: Scenario) -> None:
    """No run of nine numbers comes twice, within a long call or from one call to the next.

    That happens when a counter advances by less than a call has used. The leading seven bits of
    nine numbers make a key, and by chance two of these keys are equal for one seed in 4 million.
    """
    torch.manual_seed(test.seed)
    draws = torch.cat([uniform(test, length) for length in (1031, 2**21 + 3, 65537, 4099, 1031)])
    digits, count = (draws * 128).long(), len(draws) - 8
    keys = torch.zeros(count, dtype=torch.int64)
    for place in range(9):
        keys = keys * 128 + digits[place : place + count]
    repeats = count - len(keys.unique())
    test.expect(repeats == 0, f"no run of nine numbers comes twice\n{repeats} runs did")
