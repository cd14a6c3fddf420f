import numpy as np
import pytest

from benchmark.data import catalog
from benchmark.data.image_sets import IMAGE_SETS, read_cifar10_c
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from tests import stand_ins


@pytest.fixture
def folder(tmp_path, monkeypatch):
    stand_ins.install(tmp_path, monkeypatch)
    return tmp_path


def test_each_format_is_read_and_the_last_training_images_validate(folder):
    for name, source in IMAGE_SETS.items():
        dataset, expected = catalog.load(name, PROTOCOL, 400, 50), stand_ins.digits(source.shape)
        rows = np.r_[:400, 1500:1550]
        assert dataset.inputs.dtype == np.uint8
        assert np.array_equal(dataset.inputs, expected.images[rows])
        assert np.array_equal(dataset.targets, expected.labels[rows])
        (split,) = dataset.splits
        assert [(part[0], len(part)) for part in vars(split).values()] == [(0, 340), (340, 60), (400, 50)]


def test_only_the_batches_that_a_run_needs_are_read(folder, refused):
    (folder / "cifar-10-batches-bin" / "data_batch_3.bin").unlink()
    assert len(catalog.load("cifar10", PROTOCOL, 600).splits[0].train) == 600
    line = refused("run", "--method", "bpd", "--suite", "images", "--out", folder / "run")
    assert all(
        part in line for part in ("data_batch_3.bin", "--train-images", "--dataset mnist fashion-mnist svhn.")
    )
    assert not (folder / "run").exists()


@pytest.mark.parametrize("name", IMAGE_SETS)
def test_a_cut_off_or_damaged_file_gets_one_line(folder, name):
    path = folder / IMAGE_SETS[name].test_files[0].path
    whole = path.read_bytes()
    middle = len(whole) // 2
    for content in (whole[:middle], b"", whole[:middle] + bytes(64 * [7]) + whole[middle + 64 :]):
        path.write_bytes(content)
        with pytest.raises(
            InputError, match=r"^Cannot get .* is cut off, damaged or unreadable.* Save .*\.$"
        ):
            catalog.load(name, PROTOCOL)


def test_a_severity_of_cifar10_c_is_a_fifth_of_its_file(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(50, 32, 32, 3), dtype=np.uint8)
    np.save(tmp_path / "fog.npy", images)
    assert np.array_equal(read_cifar10_c(tmp_path / "fog.npy", 3, 4)[:, 1], images[20:24, :, :, 1])


@pytest.mark.parametrize(
    ("name", "labels", "mean"),
    [
        ("mnist", [7, 2, 1, 0], 33.79),
        ("fashion-mnist", [9, 2, 1, 1], 73.15),
        ("cifar10", [3, 8, 8, 0], 121.53),
    ],
)
def test_the_official_test_sets(name, labels, mean):
    if not catalog.locate(name)[-1]:
        pytest.skip(f"{name} is not in BENCHMARK_DATA")
    test = IMAGE_SETS[name].test()
    assert (test.images.shape, test.labels[:4].tolist()) == ((10_000, *IMAGE_SETS[name].shape), labels)
    assert test.images.mean() == pytest.approx(mean, abs=0.01)
