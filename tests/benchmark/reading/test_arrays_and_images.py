import struct
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmark.data.dataset import Schema
from benchmark.errors import InputError
from benchmark.reading import arrays, limits
from benchmark.reading.images import folder_names
from benchmark.reading.new_data import read_file, read_memory
from tests.reading import fit_encoder, from_memory, load_file, remarks_of

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 3, 6, 8), dtype=np.uint8)
LABELS = np.arange(24) // 12


def test_two_rows_and_one_class_are_enough_in_memory():
    data = from_memory([[1.0], [1.0]], ["a", "a"], task="classification", test_share=0)
    (split,) = data.splits
    assert (len(split.fit), len(split.validation), len(split.test), data.classes) == (1, 1, 0, ("a",))
    constant = from_memory([[1], [2]], [3, 3], task="regression", test_share=0)
    assert fit_encoder(constant, split.fit).targets(constant.targets).tolist() == [0, 0]


@pytest.mark.parametrize("y", [["b", "B", "NA", "b"], [10, -1, 2, 10], [True, False, True, True]])
def test_class_codes_follow_numpy_unique(y):
    data = from_memory(np.eye(4), y, task="classification")
    assert np.unique(y)[data.targets].tolist() == y


def test_a_frame_keeps_its_declared_types_and_all_its_rows():
    frame = pd.DataFrame(
        {
            "id": range(24),
            "name": [f"person {row}" for row in range(24)],
            "zip": pd.Categorical([30, 4] * 12),
            "count": pd.array([1, None] * 12, dtype="Int64"),
            "mixed": [1, "2.5"] * 12,
        }
    )
    data = from_memory(frame, np.arange(24.0))
    np.testing.assert_array_equal(data.inputs[:2], [[0, 1, 1, 1], [1, 0, np.nan, 2.5]])
    assert "free text, as most values occur once): 'name'" in " ".join(remarks_of(data))
    for new in (frame, frame.to_numpy()):
        np.testing.assert_array_equal(read_memory(data.schema, new)[0], data.inputs)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1.0], [np.inf]], [1, 2], r"X\[1, 0\] is infinite"),
        ([[1], [2]], [1, np.nan], r"y\[1\] is missing"),
        ([[1], [2]], [1, 2, 3], "one value for each of 2 rows"),
        ([[1], [2]], ["a", "b"], "must hold numbers"),
        ([1, 2], [1, 2], "rows x columns"),
        ([[1], [2, 3]], [1, 2], "differ in length"),
        ([[1j], [2]], [1, 2], "Complex"),
        ([[1]], [1], "1 sample"),
        (np.empty((2, 0)), [1, 2], "at least one feature"),
        (np.full((2, 5, 5), -0.5), [1, 2], "scale them"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(InputError, match=message):
        from_memory(X, y, task="regression")


@pytest.mark.parametrize("stored", [PIXELS, PIXELS.transpose(0, 2, 3, 1), PIXELS / 255, PIXELS.astype(int)])
def test_images_in_an_npz_file(tmp_path, stored):
    np.savez(tmp_path / "pets.npz", images=stored, labels=LABELS)
    data = load_file(tmp_path / "pets.npz", target=None)
    assert (data.name, data.classes, data.inputs.dtype) == ("pets", ("0", "1"), np.uint8)
    assert np.array_equal(data.inputs, PIXELS)
    assert np.array_equal(np.concatenate(list(read_file(data.schema, tmp_path / "pets.npz").chunks)), PIXELS)
    with pytest.raises(InputError, match=r"the model needs \(3, 6, 8\)"):
        read_memory(data.schema, PIXELS[:, :, :5])


def test_a_table_in_an_npz_file(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.eye(24), size=np.arange(24.0), day=-np.arange(24), other=[1])
    data = load_file(tmp_path / "a.npz", target="size", time="day")
    assert (data.task, data.splits[0].test.tolist()) == ("regression", [1, 0])
    assert "Left out the arrays 'other'." in remarks_of(data)
    with pytest.raises(InputError, match="no array 'y' of targets, only 'X', 'size'"):
        load_file(tmp_path / "a.npz", target=None)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_text_still_names_a_data_set(tmp_path):
    np.savez(tmp_path / "caf\udce9.npz", X=np.eye(30), y=np.arange(30.0))
    assert load_file(tmp_path / "caf\udce9.npz", target=None).name == "caf\N{REPLACEMENT CHARACTER}"


def test_pickles_and_damaged_archives_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.array([{}], dtype=object), y=[1])
    with pytest.raises(InputError, match="pickled"):
        load_file(tmp_path / "a.npz", target=None)
    (tmp_path / "a.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"Cannot read a\.npz"):
        load_file(tmp_path / "a.npz", target=None)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", X=np.zeros((100, 100)))
    assert arrays.read_npz(tmp_path / "a.npz")["X"].shape == (100, 100)
    monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 50_000)
    with pytest.raises(InputError, match=r"^a\.npz holds over 50,000 bytes"):
        arrays.read_npz(tmp_path / "a.npz")


@pytest.fixture
def folder(tmp_path):
    for row, pixels in enumerate(PIXELS):
        path = tmp_path / "pets" / ("cat", "dog")[LABELS[row]] / f"{row:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
    return tmp_path / "pets"


def test_a_folder_per_class(folder):
    (folder / "notes.txt").write_text("about")
    (folder / "cat" / "._00.png").write_text("metadata")
    Image.fromarray(np.full((20, 20), 0x8000, dtype=np.uint16)).save(folder / "dog" / "grey.PNG")
    data = load_file(folder, target=None)
    assert (data.name, data.classes, data.targets.tolist()) == ("pets", ("cat", "dog"), [*LABELS, 1])
    assert np.array_equal(data.inputs[:24], PIXELS) and (data.inputs[24] == 128).all()
    assert remarks_of(data)[2:] == (
        "Skipped files that are not images: 'notes.txt'.",
        "Resized 1 image to 8 x 6 pixels.",
    )
    new = read_file(data.schema, folder)
    assert new.names[0] == "cat/00.png" and np.array_equal(np.concatenate(list(new.chunks)), data.inputs)
    assert np.array_equal(next(read_file(data.schema, folder / "cat" / "03.png").chunks), PIXELS[3:4])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cat/x.png", r"Cannot read the image .*x\.png"),
        ("x.png", "no class"),
        ("eel/x.png", "only one member"),
    ],
)
def test_bad_folders(folder, name, message):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("not an image")
    with pytest.raises(InputError, match=message):
        load_file(folder, target=None)


def test_a_path_that_does_not_exist(tmp_path):
    with pytest.raises(InputError, match=r"Cannot open .*none\.csv"):
        load_file(tmp_path / "none.csv", target="y")


def save_deep(values, path):
    """Pillow writes no 16-bit colour, so such a PNG is put together here."""
    if values.ndim == 2:
        return Image.fromarray(values).save(path.with_suffix(".tif" if values.dtype.kind == "f" else ".png"))
    head = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    parts = (b"IHDR" + head, b"IDAT" + rows, b"IEND")
    body = b"".join(
        struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts
    )
    return path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)


NARROW = [
    PIXELS[:, 0] + np.uint16(1024),
    PIXELS.transpose(0, 2, 3, 1) + np.uint16(512),
    PIXELS[:, 0] / np.float32(1e6),
]


@pytest.mark.parametrize("stored", NARROW, ids=["grey", "colour", "floats"])
@pytest.mark.parametrize("as_files", [True, False])
def test_images_in_a_narrow_range_keep_their_content(folder, stored, as_files):
    for file, values in zip(sorted(folder.rglob("*.png")), stored, strict=True):
        file.unlink()
        save_deep(values, file)
    data = load_file(folder, target=None) if as_files else from_memory(stored, LABELS)
    assert np.corrcoef(data.inputs.ravel(), PIXELS[:, : data.inputs.shape[1]].ravel())[0, 1] > 0.999
    schema = Schema.from_json(data.schema.to_json())
    assert np.array_equal(next(read_file(schema, min(folder.rglob("*.*"))).chunks), data.inputs[:1])
    assert np.array_equal(read_memory(schema, stored[:1])[0], data.inputs[:1])


def test_a_white_shape_on_nothing_is_not_lost(folder):
    Image.fromarray(np.dstack([np.full((6, 8), 255, np.uint8), PIXELS[0, 0]])).save(folder / "cat" / "00.png")
    assert np.array_equal(load_file(folder, target=None).inputs[0, 0], PIXELS[0, 0])


@pytest.mark.parametrize("odd", [[(400, 12)], [(1, 1), (1, 1)]])
def test_odd_images_do_not_set_the_size(folder, odd):
    sizes = odd + [(30 + row, 50 - row) for row in range(24)]
    for file, size in zip(sorted(folder.rglob("*.png")), sizes, strict=False):
        Image.new("RGB", size).save(file)
    assert load_file(folder, target=None).schema.image_shape == (3, 50, 30)


@pytest.mark.parametrize(
    "parts", [("train", "val"), ("Training", "Testing"), ("seg_train/seg_train", "seg_test"), ("val", "test")]
)
def test_parts_are_not_classes(folder, parts):
    for row, file in enumerate(sorted(folder.rglob("*.png"))):
        place = folder / parts[row % 2] / file.parent.name
        place.mkdir(parents=True, exist_ok=True)
        file.rename(place / file.name)
    data = load_file(folder, target=None)
    assert data.classes == ("cat", "dog")
    assert sorted(zip(data.targets, map(bytes, data.inputs), strict=True)) == sorted(
        zip(LABELS, map(bytes, PIXELS), strict=True)
    )


@pytest.mark.parametrize(
    ("places", "classes"),
    [
        (["train/Cat", "train/dog", "val/cat", "val/dog"], ["cat", "dog", "cat", "dog"]),
        (["train/A", "train/a", "val/a"], ["A", "a", "a"]),
        (["train_car/a", "test_tube/b", "cat/a", "dog/b"], ["train_car", "test_tube", "cat", "dog"]),
    ],
)
def test_which_folders_are_the_classes(tmp_path, places, classes):
    assert folder_names(tmp_path, [tmp_path / place / "1.png" for place in places])[0] == classes
