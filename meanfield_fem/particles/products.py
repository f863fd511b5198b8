"""Gram products of tall, thin matrices, at which a BLAS without tuned kernels is slow."""

import numba
import numpy as np

from ..core.types import Array

ROWS = 256  # at a time, so that their transpose stays in the cache


def products(F: Array, y: Array, G: Array, z: Array) -> Array:
    """Return [F | y]ᵀ [G | z] for F[..., column] and y[...], and G and z of the same shapes."""
    if F.shape != G.shape or not F.shape[:-1] == y.shape == z.shape:
        raise ValueError(f"Shapes {F.shape}, {y.shape}, {G.shape} and {z.shape} do not match.")
    size, same = F.shape[-1] + 1, F is G and y is z
    F, G = (np.require(a, float, ["C", "W"]).reshape(-1, size - 1) for a in (F, G))
    y, z = (np.require(a, float, ["C", "W"]).ravel() for a in (y, z))
    sums = _tiles(F, y, G, z, same)[:size, :size]
    return np.triu(sums) + np.triu(sums, 1).T if same else sums


@numba.njit(cache=True, nogil=True)
def _transpose(F: Array, y: Array, into: Array) -> None:
    for c in range(F.shape[1]):
        for n in range(y.size):
            into[c, n] = F[n, c]
    for n in range(y.size):
        into[F.shape[1], n] = y[n]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _tiles(F: Array, y: Array, G: Array, z: Array, same: bool) -> Array:
    """Sum the products in tiles of 4 × 4 that stay in registers; only the upper ones if `same`."""
    size = F.shape[1] // 4 * 4 + 4
    sums, L = np.zeros((size, size)), np.zeros((size, ROWS + 8))
    R = L if same else L.copy()
    for start in range(0, y.size, ROWS):
        stop = min(start + ROWS, y.size)
        _transpose(F[start:stop], y[start:stop], L)
        if not same:
            _transpose(G[start:stop], z[start:stop], R)
        for a in range(0, size, 4):
            for b in range(a if same else 0, size, 4):
                p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = s0 = s1 = s2 = s3 = 0.0
                for n in range(stop - start):
                    p, q, r, s = L[a, n], L[a + 1, n], L[a + 2, n], L[a + 3, n]
                    t, u, v, w = R[b, n], R[b + 1, n], R[b + 2, n], R[b + 3, n]
                    p0, p1, p2, p3 = p0 + p * t, p1 + p * u, p2 + p * v, p3 + p * w
                    q0, q1, q2, q3 = q0 + q * t, q1 + q * u, q2 + q * v, q3 + q * w
                    r0, r1, r2, r3 = r0 + r * t, r1 + r * u, r2 + r * v, r3 + r * w
                    s0, s1, s2, s3 = s0 + s * t, s1 + s * u, s2 + s * v, s3 + s * w
                tile = p0, p1, p2, p3, q0, q1, q2, q3, r0, r1, r2, r3, s0, s1, s2, s3
                for k in range(16):
                    sums[a + k // 4, b + k % 4] += tile[k]
    return sums
