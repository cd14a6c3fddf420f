import json

import numpy as np
import pytest

from benchmark.data.dataset import Column, Schema
from benchmark.errors import InputError

COLUMN = {"name": "a", "kind": "category", "categories": ["x"], "decimal": ",", "day_first": None, "unit": ""}
SAVED = {"columns": [COLUMN], "image_shape": None, "named": True, "target": "y", "header": ["a", "y"]}
SCHEMA = Schema((Column(np.str_("a"), "category", ("x",), ","),), target="y", header=("a", "y"))


def test_the_saved_form():
    later = {"columns": [COLUMN | {"pivot": 69, "empty": False}], "white": None, "levels": None}
    assert json.dumps(SCHEMA.to_json()) == json.dumps(SAVED | later | {"separator": ""})


def test_unknown_keys_are_ignored_and_white_is_optional():
    assert Schema.from_json(SAVED | {"new": 1, "columns": [COLUMN | {"new": 2}]}) == SCHEMA


@pytest.mark.parametrize("lost", [*SAVED, *COLUMN])
def test_a_lost_key_never_takes_a_default(lost):
    def without(entry):
        return {name: value for name, value in entry.items() if name != lost}

    with pytest.raises(InputError, match=f"damaged.*{lost}"):
        Schema.from_json(without(SAVED | {"columns": [without(COLUMN)]}))


@pytest.mark.parametrize("shape", [[], [1, 2], [1, 0, 2], [1, 2.0, 2], [True, 2, 2]])
def test_an_image_shape_is_three_sizes(shape):
    with pytest.raises(InputError, match=r"damaged.*image_shape"):
        Schema.from_json(SAVED | {"columns": [], "image_shape": shape})
