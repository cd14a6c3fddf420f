"""Elementary functions of vectors, each within a few roundings of the true value. NaN passes through `exp`."""

from methods.kernel.compiling import inlined
from methods.kernel.vectors import Vector, bits_of, from_bits, to_floats, where

_ROUNDER = 1.5 * 2**23  # a float's sum with this is a whole number, which lies in its last bits


@inlined
def at_least(x: Vector, bound: Vector) -> Vector:
    return where(bound > x, bound, x)


@inlined
def at_most(x: Vector, bound: Vector) -> Vector:
    return where(bound < x, bound, x)


@inlined
def exp(x: Vector) -> Vector:
    """It saturates where a float would overflow or lose digits."""
    x = at_most(at_least(x, -87.0), 87.0)
    shifted = x * 1.44269504 + _ROUNDER
    twos = shifted - _ROUNDER
    r = x - twos * 0.693359375 + twos * 2.12194440e-4  # log 2, in two parts
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * from_bits((bits_of(shifted) + 127) << 23)


@inlined
def log(x: Vector) -> Vector:
    """It is for positive numbers."""
    twos = (bits_of(x * 1.41421356) >> 23) - 127
    rest = from_bits(bits_of(x) - (twos << 23))
    s = (rest - 1) / (rest + 1)
    q = s * s
    return to_floats(twos) * 0.69314718 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7))))


@inlined
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@inlined
def inverse_root(x: Vector) -> Vector:
    """Give 1 / sqrt(x) to five digits, by Newton's steps from a guess in the bits, which spares the one divider."""
    guess, half = from_bits(0x5F375A86 - (bits_of(x) >> 1)), x * 0.5
    guess *= 1.5 - half * guess * guess
    return guess * (1.5 - half * guess * guess)


@inlined
def sine_of_turns(turns: Vector) -> Vector:
    """Give sin(2 pi turns), for fewer than a million turns either way."""
    part = turns - ((turns + _ROUNDER) - _ROUNDER)
    x = 6.28318531 * at_least(at_most(part, 0.5 - part), -0.5 - part)
    q = x * x
    return x * (1 - q * (1 / 6 - q * (1 / 120 - q * (1 / 5040 - q * (1 / 362880 - q * (1 / 39916800))))))
