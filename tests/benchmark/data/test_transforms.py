import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmark.data.transforms import corrupt_pixels, permute, rotate

IMAGES = np.random.default_rng(0).integers(256, size=(5, 28, 28), dtype=np.uint8)


def test_whole_turns_are_exact_and_counter_clockwise():
    np.testing.assert_array_equal(rotate(IMAGES, 0), IMAGES)
    np.testing.assert_array_equal(rotate(IMAGES, 90), np.rot90(IMAGES, axes=(1, 2)))


def test_other_angles_are_bilinear_with_zeros_outside():
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    images = torch.tensor(IMAGES, dtype=torch.float64)[None]
    grid = functional.affine_grid(torch.tensor([[[cos, -sin, 0], [sin, cos, 0]]]), images.shape, False)
    np.testing.assert_allclose(
        rotate(IMAGES, 30), functional.grid_sample(images, grid, align_corners=False)[0], atol=0.501
    )


def test_all_images_get_one_permutation():
    before, after = IMAGES.reshape(5, -1), permute(IMAGES, np.random.default_rng(1)).reshape(5, -1)
    assert sorted(map(tuple, before.T)) == sorted(map(tuple, after.T))
    assert np.mean(before == after) < 0.05


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_that_share_of_pixels_is_replaced(share):
    changed = np.mean(corrupt_pixels(IMAGES, share, np.random.default_rng(1)) != IMAGES)
    assert changed == pytest.approx(share, rel=0.1)
