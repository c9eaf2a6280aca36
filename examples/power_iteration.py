"""Finds a matrix's largest eigenvalue on a server, where the matrix stays.

    python examples/power_iteration.py [HOST:PORT]

The address is that of any task, such as a `shoal serve`. Without it, the server is in this process.
"""

import sys

import numpy as np

from shoal import remote

SIZE = 300


def make_matrix() -> np.ndarray:
    """A symmetric matrix with eigenvalues from 1 to 4, and one of 5."""
    basis, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))
    return basis * np.append(np.linspace(1, 4, SIZE - 1), 5) @ basis.T


def build_step() -> remote.Computation:
    """(matrix, vector) -> (the product at length 1, the length that it had)."""
    builder = remote.Builder("step")
    matrix = builder.parameter(remote.Type(np.float64, (SIZE, SIZE)))
    vector = builder.parameter(remote.Type(np.float64, (SIZE,)))
    product = matrix @ vector
    length = remote.sqrt(product @ product)
    return builder.build(builder.make_tuple([product / length, length]))


def main(target: str = "") -> None:
    with remote.Client(target) as client:
        step = client.compile(build_step())
        matrix, vector = client.upload(make_matrix()), client.upload(np.ones(SIZE))
        # No array moves in this loop, and no call waits for the server.
        for _ in range(100):
            vector, length = step.execute(matrix, vector).destructure()
        print(f"The largest eigenvalue is {length.download():.4f}, found on {client.task}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
