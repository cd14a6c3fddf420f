import json
import pickle
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import RobustScaler

from benchmark.data import dataset as dataset_module
from benchmark.data.dataset import UNSEEN, Schema
from benchmark.data.encoder import Encoder
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from benchmark.training.batches import as_inputs
from tests.reading import fit_encoder, from_memory, remarks_of


def regression(inputs):
    return from_memory(inputs, np.arange(len(inputs)) * 2.5, task="regression")


def clipped(z):
    bent = 2 * np.log(z / 2 + np.sqrt(z**2 / 4 + 1))
    return bent / np.sqrt(1 + bent**2 / 64)


def unclipped(encoder):
    """Older saved models have such an encoder."""
    return replace(encoder, clip=None, bend=None)


@pytest.fixture
def mixed():
    days = pd.to_datetime(["2024-01-01", "2024-01-08", "2024-01-03", None])
    return regression(pd.DataFrame({"x": [1, np.nan, 3, 50], "c": ["b", "a", None, "z"], "d": days}))


def test_scaling_matches_scikit_learn_across_chunks(monkeypatch):
    monkeypatch.setattr(dataset_module, "CHUNK_VALUES", 16)
    data, rows = regression(np.random.default_rng(0).normal(5, 3, (50, 3))), np.arange(0, 50, 2)
    z = RobustScaler().fit(data.inputs[rows]).transform(data.inputs)
    encoder = fit_encoder(data, rows)
    encoded = encoder.inputs(data.inputs)
    np.testing.assert_allclose(encoded, clipped(z), 1e-6)
    assert encoded.dtype == encoder.targets(data.targets).dtype == np.float32
    np.testing.assert_allclose(unclipped(encoder).inputs(data.inputs), z, 1e-6)
    assert (encoder.target_mean, encoder.target_scale) == pytest.approx((60, data.targets[rows].std()))
    restored = encoder.targets(data.targets) * encoder.target_scale + encoder.target_mean
    np.testing.assert_allclose(restored, data.targets, atol=1e-4)


def test_other_rows_have_no_influence(mixed):
    inputs, targets = mixed.inputs.copy(), mixed.targets.copy()
    inputs[3], targets[3] = (-7.0, 0.0, 123.0), 1e9
    changed = replace(mixed, inputs=inputs, targets=targets)
    assert fit_encoder(changed, np.arange(3)) == fit_encoder(mixed, np.arange(3))
    assert fit_encoder(changed, np.arange(4)) != fit_encoder(mixed, np.arange(4))


@pytest.mark.parametrize(
    ("clips", "size", "limit"), [(False, 0.5, 1e6), (True, clipped(0.5), np.float32(clipped(1e6)))]
)
def test_constants_become_zero_and_tiny_or_huge_features_are_scaled(clips, size, limit):
    signs = np.resize([-1.0, 1.0], 1000)
    inputs = np.c_[np.full(1000, 0.998), signs * 1e-9, 1 + signs * 1e-9, signs * 1e300]
    assert inputs[:, 0].std() > 0
    encoder = fit_encoder(regression(inputs), np.arange(1000))
    encoder = encoder if clips else unclipped(encoder)
    np.testing.assert_allclose(encoder.inputs(inputs), np.outer(signs, [0, size, size, size]), rtol=1e-5)
    assert encoder.inputs(np.array([[5.0, 1e300, 1.0, 0.0]]))[0, :2].tolist() == [0, limit]


def test_missing_values_categories_and_dates(mixed):
    encoded = unclipped(fit_encoder(mixed, np.arange(3))).inputs(mixed.inputs)
    # x, x is missing, c = a, c = b, c is missing; z was not among the fitted rows
    expected = [[-1, 0, 0, 1, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1], [48, 0, 0, 0, 0]]
    assert encoded[:, :5].tolist() == expected
    trend, week = encoded[:, 5], encoded[:, 6:]
    assert trend[0] < trend[2] < trend[1]
    assert week.shape == (4, 2) and np.allclose(week[0], week[1]) and not np.allclose(week[0], week[2])
    assert not encoded[3, 5:].any()


def test_rare_categories_share_a_feature():
    labels = [
        f"c{code:03}"
        for code in [*range(PROTOCOL.encoding.max_levels + 5), *range(5, PROTOCOL.encoding.max_levels + 5)]
    ]
    data = regression(pd.DataFrame({"c": labels}))
    encoded = fit_encoder(data, np.arange(len(labels))).inputs(np.array([[0], [5], [UNSEEN]]))
    assert encoded.argmax(axis=1).tolist() == [PROTOCOL.encoding.max_levels, 0, PROTOCOL.encoding.max_levels]


def test_a_column_that_is_mostly_zero_is_scaled_by_its_other_values_and_a_flag_is_not_embedded():
    inputs = np.zeros((40, 2))
    inputs[:3] = [[10, 1], [20, 1], [999_999, 1]]
    encoder = fit_encoder(regression(inputs), np.arange(40))
    assert [(column.mean, column.scale) for column in encoder.columns] == [(0, 20), (0, 1)]
    assert encoder.numbers == (0,)


def test_a_wild_target_counts_as_the_most_extreme_other_one_but_a_long_tail_stays():
    generator = np.random.default_rng(0)
    inputs, targets = generator.normal(size=(300, 1)), generator.lognormal(0, 1.5, 300)
    clean, wild = (np.r_[first, targets[1:]] for first in (targets[1:].max(), 999_999))
    shown = [fit_encoder(from_memory(inputs, each), np.arange(300)).targets(each) for each in (clean, wild)]
    np.testing.assert_allclose(shown, [(clean - clean.mean()) / clean.std()] * 2, atol=1e-5)
    assert ["is 999999," in remarks_of(from_memory(inputs, each))[-1] for each in (clean, wild)] == [
        False,
        True,
    ]


def test_a_cluster_of_rare_targets_is_not_wild():
    targets = np.random.default_rng(0).normal(size=3000) + 500 * (np.arange(3000) < 9)
    data = from_memory(np.arange(3000.0)[:, None], targets)
    shown = fit_encoder(data, np.arange(3000)).targets(targets)
    np.testing.assert_allclose(shown, (targets - targets.mean()) / targets.std(), atol=1e-5)
    assert len(data.remarks) == 1


def test_the_values_of_a_long_tail_stay_apart():
    data = regression(np.r_[np.linspace(0, 1, 80), np.linspace(100, 1000, 20)][:, None])
    assert (
        np.diff(fit_encoder(data, np.arange(100)).inputs(np.array([[150], [500], [950]]))[:, 0]).min() > 0.1
    )


@pytest.mark.parametrize("origin", [0, 1e6])
def test_the_rounding_in_computed_targets_does_not_lower_the_resolution(origin):
    generator = np.random.default_rng(0)
    start, tenths = origin + generator.uniform(0, 100, 300), generator.integers(20, size=300)
    durations = (start + tenths / 10) - start + (generator.integers(9, size=300) / 10 + 0.1) - 0.1
    data = from_memory(start[:, None], durations, task="regression")
    assert len(np.unique(durations)) > 2 * len(np.unique(durations.round(1)))
    assert fit_encoder(data, np.arange(300)).resolution == pytest.approx(0.1)


def test_many_categories_cost_memory_in_proportion_to_the_cells():
    codes = np.random.default_rng(0).integers(100, size=(20_000, 5))
    data = regression(pd.DataFrame(codes, columns=list("abcde")).map("c{}".format))
    encoder = fit_encoder(data, np.arange(len(codes)))
    kept, batch = encoder.kept_inputs(data.inputs), np.array([[7, 19_999], [0, 7]])
    assert len(pickle.dumps(kept)) < 2 * data.inputs.nbytes
    np.testing.assert_array_equal(kept[batch], encoder.inputs(data.inputs)[batch])
    np.testing.assert_array_equal(kept[5:9], encoder.inputs(data.inputs[5:9]))


def test_images_are_scaled_by_channel():
    pixels = np.random.default_rng(0).integers(0, 256, (10, 3, 5, 6), dtype=np.uint8)
    data = from_memory(pixels, np.arange(10) % 2, task="classification")
    encoder = fit_encoder(data, np.arange(6))
    mean, std = (moment(pixels[:6], axis=(0, 2, 3), keepdims=True) for moment in (np.mean, np.std))
    scaled = as_inputs(torch.tensor(encoder.inputs(pixels)), encoder.pixels())
    assert encoder.inputs(pixels).dtype == np.uint8
    np.testing.assert_allclose(scaled, (pixels - mean) / std, atol=1e-6)
    assert (encoder.input_shape, encoder.target_mean, encoder.target_scale) == ((3, 5, 6), 0, 1)
    assert encoder.targets(data.targets).dtype == np.int64
    assert msgspec.convert(as_json(encoder), Encoder) == encoder


def as_json(value):
    return json.loads(json.dumps(msgspec.to_builtins(value), allow_nan=False))


def test_json_round_trips(mixed):
    encoder = fit_encoder(mixed, np.arange(4))
    assert msgspec.convert(as_json(encoder), Encoder) == encoder
    assert Schema.from_json(as_json(mixed.schema.to_json())) == mixed.schema


@pytest.mark.parametrize("junk", [{"x": 1}, -1.5e400, [[]]])
def test_every_damaged_or_lost_field_is_refused(mixed, junk):
    readers = [
        (as_json(fit_encoder(mixed, np.arange(4))), lambda saved: msgspec.convert(saved, Encoder)),
        (as_json(mixed.schema.to_json()), Schema.from_json),
    ]
    for (saved, read), error in zip(readers, (msgspec.ValidationError, InputError), strict=True):
        damaged = [saved | {name: junk} for name in saved]
        first, *rest = saved["columns"]
        damaged += [saved | {"columns": [first | {name: junk}, *rest]} for name in first]
        needed = first.keys() - {"pivot", "empty"}  # which older models lack
        damaged += [saved | {"columns": [{k: v for k, v in first.items() if k != name}]} for name in needed]
        for entry in (*damaged, {}, junk):
            with pytest.raises(error):
                read(entry)
