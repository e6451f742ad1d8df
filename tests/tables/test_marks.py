"""One decimal mark for a whole file, and for its model."""

import json

import pytest

from jaxreg.data.columns import Encoding
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather


def tabbed(cells):
    return "x\ty\n" + "".join(f"{cell}\t{i % 7}\n" for i, cell in enumerate(cells))


def test_points_beside_bare_hundreds_are_a_question(read):
    content = tabbed(["750", "990", "1.250", "1.500", "1.760"])
    with pytest.raises(InputError, match=r"line 4.*1\.25 or 1250.*decimal="):
        gather(read(content))
    assert gather(read(content, decimal=","))[1][:, 0].tolist() == [750, 990, 1250, 1500, 1760]
    assert gather(read(tabbed(["1.125", "2", "3.375"])))[1][:, 0].tolist() == [1.125, 2, 3.375]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [(["1,125", "2,5"], [1.125, 2.5]), (["1,125", "2.5"], [2.5, 1125]), (["1,125"], None), (["1.125"], None)],
)
def test_the_mark_does_not_depend_on_the_order_of_rows(read, any_size, late, cells, numbers):
    whole = ["300", "400"] * 600
    content = tabbed([*whole, *cells] if late else [cells[0], *whole, *cells[1:]])
    if numbers is None:
        with pytest.raises(InputError, match=r"could be 1\.125 or 1125"):
            gather(read(content))
    else:
        assert sorted(set(gather(read(content))[1][:, 0]) - {300, 400}) == numbers


@pytest.mark.parametrize(
    ("trained", "new", "numbers"),
    [
        ("1,5", "x\n1.250\n2.000\n", [1250, 2000]),
        ("1,5", "x;z\n1,250;1\n", [1.25]),
        ("1,5", "x,z\n1.250,1\n2.5,1\n", [1.25, 2.5]),
        ("1.5", "x;z\n1.250;1\n", [1.25]),
        ("1.500", "x\n750\n1.250\n", [750, 1.25]),
    ],
)
def test_new_rows_are_read_as_in_training_unless_they_show_otherwise(read, trained, new, numbers):
    stored = gather(read(tabbed([trained, trained.replace("1", "3")] * 2)))[0].encoding.to_json()
    encoding = Encoding.from_json(json.loads(json.dumps(stored)))
    assert encoded(encoding, read(new))[:, 0].tolist() == numbers
