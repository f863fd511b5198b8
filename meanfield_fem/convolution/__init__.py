"""K∗u by FFT, on lattices and at scattered points."""
