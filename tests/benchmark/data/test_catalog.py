import functools
import hashlib
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmark.data import catalog
from benchmark.data.splittings import Standard
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from tests.reading import fit_encoder

# SHA-256 of the published test indices of all splits, in order, as little-endian int64.
PUBLISHED = {
    "boston": "1e9dcfbf142f1d2007d0dc67073a9c0d912694cc71ac4ef3ab1d1c2dcbb96518",
    "concrete": "903d4850a38e5036d15ade96e963ac16e29bf96587864007cbd726211e5880cd",
    "energy": "306e18119d44d022c5c8bc82edb1f0a4d00cdc34b0c87eb1918839a920a2a6ba",
    "kin8nm": "796617fd17ca36aa822c20e2b68b30e2da523f22bf91ed3e7143d8876aca1b98",
    "naval": "2ea0341b56f70d8d387f7dd32551eddf4a0efb9c1d6b3a9c21e673a25030f225",
    "power": "cbd0179091ec19f8d10ad4390021d4c038e73dea323633489bc944ef3c2ac6f3",
    "protein": "5e0c95677d2e4c5ea1898647dd34e47d4724b4371e00e3f07bd29deaf4302db4",
    "wine": "43ecad6449c9c6209f5c99ac0d8ceae46c9b691ad1955a674f37b98235a1af81",
    "yacht": "6317e7a922e0e81176bc47782eb5f5a86e3b36c63eed6ff8936deb832a8a03d0",
}


def standard_splits(rows, count):
    return list(itertools.islice(Standard().splits(np.zeros((rows, 1)), None, 15), count))


def load_if_present(name):
    if not all(catalog.locate(name)):
        pytest.skip(f"{name} is not in BENCHMARK_DATA")
    return catalog.load(name, PROTOCOL)


def hash_of_tests(splits):
    return hashlib.sha256(
        np.concatenate([split.test for split in splits]).astype("<i8").tobytes()
    ).hexdigest()


def test_all_165_splits_are_the_published_ones():
    splits = {
        name: standard_splits(catalog.DATASETS[name].rows, catalog.DATASETS[name].splits)
        for name in catalog.SUITES["uci"].datasets
    }
    assert sum(map(len, splits.values())) == 165
    assert {name: hash_of_tests(found) for name, found in splits.items()} == PUBLISHED


def test_the_last_training_rows_validate():
    split = standard_splits(506, 1)[0]
    assert (len(split.fit), len(split.validation), len(split.test)) == (386, 69, 51)
    assert np.array_equal(split.train, np.random.RandomState(1).permutation(506)[:455])


@pytest.mark.parametrize("name", catalog.SUITES["demo"].datasets + catalog.SUITES["uci"].datasets)
def test_a_data_set_matches_its_description(name):
    dataset, description = load_if_present(name), catalog.DATASETS[name]
    assert dataset.inputs.shape == (description.rows, description.features)
    assert dataset.targets.dtype == (np.float64 if description.task == "regression" else np.int64)
    assert len(dataset.splits) == description.splits
    assert bool(dataset.note) == (name in ("boston", "wine", "protein"))
    assert dataset.classes == (tuple("0123456789") if name == "digits" else ())
    if name in PUBLISHED:
        assert hash_of_tests(dataset.splits) == PUBLISHED[name]
    for split in dataset.splits:
        assert np.array_equal(np.sort(np.r_[split.train, split.test]), np.arange(description.rows))


def test_naval_has_its_target_in_column_16_and_two_constant_features():
    naval = load_if_present("naval")
    assert np.array_equal(naval.targets, np.loadtxt(catalog.fetch("naval")[0], usecols=16))
    encoded = fit_encoder(naval, naval.splits[0].fit).inputs(naval.inputs)
    assert np.flatnonzero(~encoded.any(axis=0)).tolist() == [8, 11]


@pytest.mark.parametrize(
    "function", [functools.partial(catalog.load, protocol=PROTOCOL), catalog.locate, catalog.fetch]
)
def test_an_unknown_name_lists_the_valid_ones(function):
    with pytest.raises(InputError, match=r"'bostn'.*boston, concrete"):
        function("bostn")


def test_importing_the_catalog_is_cheap():
    heavy = {"sklearn", "pandas", "requests", "pyarrow", "torch"}
    code = f"import sys, benchmark.data.catalog; print(sorted({heavy} & set(sys.modules)))"
    root = Path(catalog.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "[]"
