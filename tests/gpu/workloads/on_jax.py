"""JAX workloads with deterministic results."""

import jax
import jax.numpy as jnp
import numpy
import steps


def random(seed, *shape, dtype=jnp.float32):
    return jax.random.normal(jax.random.key(seed), shape, dtype)


def training():
    def loss(weights, images):
        features = jax.nn.gelu(jax.lax.conv(images, weights["filters"], (1, 1), "SAME"))
        return -jax.nn.log_softmax(features.reshape(len(images), -1) @ weights["dense"])[:, 0].mean()

    @jax.jit
    def step(weights, images):
        return jax.tree.map(lambda w, g: w - 0.01 * g, weights, jax.grad(loss)(weights, images))

    weights = {"filters": random(0, 8, 3, 3, 3), "dense": random(1, 8 * 16 * 16, 10) / 100}
    for _ in range(3):
        weights = step(weights, random(2, 4, 3, 16, 16))
    yield from weights.items()


def numerics():
    @jax.jit
    def iterate(values):
        return jax.lax.fori_loop(0, 9, lambda _, x: jnp.sin(x * 1e200) / jnp.cosh(x) + 2, values)

    matrix = random(3, 64, 64, dtype=jnp.float64)
    yield "loop", iterate(matrix)
    yield "eigh", jnp.linalg.eigh(matrix @ matrix.T)[0]
    yield "fft", jnp.fft.fft2(matrix)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    assert jax.default_backend() == "gpu"
    steps.run([training, numerics], numpy.asarray)
