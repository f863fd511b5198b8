import numpy as np
import pytest

from meanfield_fem import InputError
from meanfield_fem.io.cases.formulas import formula

R = np.linspace(0.1, 5, 50)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-r^2 + 2*r**-1.5", -(R**2) + 2 * R**-1.5),
        (" r * exp(−r/pi)\n + 1", R * np.exp(-R / np.pi) + 1),
        ("2", np.full(50, 2.0)),
        ("-(1 < r <= 3) - (r > 4)", -1.0 * ((R > 1) & (R <= 3)) - (R > 4)),
        ("r if r < 1 or r > 2 else max(r, 1.5)", np.where((R >= 1) & (R < 1.5), 1.5, R)),
        ("9^9^9^9", np.full(50, np.inf)),
    ],
)
def test_formulas_mean_what_they_do_on_paper(text, values):
    np.testing.assert_allclose(formula(text, ["r"])(R), values, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "x",
        "2r",
        "",
        "r.real",
        "open('a')",
        "[r][0]",
        "exp(r, r)",
        "exp(x=r)",
        "1j",
        "'r'",
        "-" * 1999 + "r",
    ],
    ids=lambda text: text[:10],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(InputError):
        formula(text, ["r"])
