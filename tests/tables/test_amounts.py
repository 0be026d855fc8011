"""Whether a comma groups thousands, where only a currency sign can tell."""

import pyarrow as pa
import pytest

from fairloop.errors import InputError
from fairloop.tables.cells import numbers


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$71,905", "$950", None, "($1,200)"], [71905, 950, float("nan"), -1200]),
        (["£ 71,905", "-£8,000"], [71905, -8000]),
        (["$71,905", "$12,50"], [71.905, 12.5]),  # the cells' own evidence comes first
    ],
)
def test_a_leading_dollar_or_pound_sign_settles_it(cells, values):
    assert numbers(pa.chunked_array([cells]), "pay").tolist() == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize("cell", ["71,905", "€71,905", "71,905 €", "71,905 $"])
def test_other_signs_do_not(cell):
    with pytest.raises(InputError, match="groups thousands"):
        numbers(pa.chunked_array([[cell, "950"]]), "pay")


def test_a_percentage_is_the_number_that_a_person_would_write():
    cells = [f"{tenths / 10}%" for tenths in range(1, 2000)]
    assert numbers(pa.chunked_array([cells]), "share").tolist() == [float(f"{cell[:-1]}e-2") for cell in cells]
