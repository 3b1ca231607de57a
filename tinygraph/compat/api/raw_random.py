"""Random draws from a generator that is passed in, and on, by hand.

    generator = random_state_type()
    following, sample = uniform(generator, (3,))

Each function takes a generator and then the arguments of the `RandomStreams` method of its name.
"""

from collections.abc import Callable
from typing import Any

from tinygraph.graph.types import RandomStateType
from tinygraph.graph.variable import Variable
from tinygraph.tensor.shared_randomstreams import RandomStreamsBase

__all__ = [
    "RandomStateType", "RandomStreamsBase", "binomial", "choice", "multinomial", "normal",
    "permutation", "poisson", "random_integers", "random_state_type", "uniform",
]  # fmt: skip

random_state_type = RandomStateType()


class _ByHand(RandomStreamsBase):
    def __init__(self, generator: Variable) -> None:
        if generator.type != random_state_type:
            raise TypeError(
                f"expected a variable of random_state_type, but {generator} is {generator.type}"
            )
        self.generator = generator

    def _next_generator(self) -> Variable:
        return self.generator

    def _drawn(self, generator: Any, following: Variable, sample: Variable) -> None:
        self.generator = following


def _by_hand(method: Callable[..., Variable]) -> Callable[..., list[Variable]]:
    def draw(random_state: Variable, *arguments: Any, **named: Any) -> list[Variable]:
        streams = _ByHand(random_state)
        sample = method(streams, *arguments, **named)
        return [streams.generator, sample]

    draw.__name__, draw.__doc__ = method.__name__, method.__doc__
    return draw


binomial = _by_hand(RandomStreamsBase.binomial)
choice = _by_hand(RandomStreamsBase.choice)
multinomial = _by_hand(RandomStreamsBase.multinomial)
normal = _by_hand(RandomStreamsBase.normal)
permutation = _by_hand(RandomStreamsBase.permutation)
poisson = _by_hand(RandomStreamsBase.poisson)
random_integers = _by_hand(RandomStreamsBase.random_integers)
uniform = _by_hand(RandomStreamsBase.uniform)
