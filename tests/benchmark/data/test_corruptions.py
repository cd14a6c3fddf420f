import colorsys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from benchmark.data.transforms import CORRUPTIONS, corrupt

_FIELD = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 3, 32, 32)), (0, 0.5, 1.5, 1.5))
IMAGES = (128 + 45 * _FIELD / _FIELD.std()).clip(0, 255).astype(np.uint8)
GREY = np.full_like(IMAGES, 128)


def changed(name, severity, images=IMAGES, seed=0):
    return corrupt(images, name, severity, np.random.default_rng(seed))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_each_is_repeatable_and_leaves_the_picture_recognisable(name):
    before = IMAGES.copy()
    for severity in (1, 5):
        result = changed(name, severity)
        assert (result.dtype, result.shape) == (np.uint8, IMAGES.shape)
        assert np.array_equal(result, changed(name, severity))
        assert 0.2 < np.corrcoef(result.ravel(), IMAGES.ravel())[0, 1] < 1 - 1e-5
    assert np.array_equal(IMAGES, before)


@pytest.mark.parametrize(
    ("name", "sd"),
    [("gaussian_noise", 0.1), ("shot_noise", (128 / 255 / 50) ** 0.5), ("speckle_noise", 0.2 * 128 / 255)],
)
def test_the_size_of_the_noise(name, sd):
    assert (changed(name, 5, GREY) / 255).std() == pytest.approx(sd, rel=0.02)


def test_impulses_are_half_black_and_half_white():
    result = changed("impulse_noise", 5, GREY)
    assert [np.mean(result == value) for value in (0, 255)] == pytest.approx([0.035] * 2, abs=0.004)


@pytest.mark.parametrize(("name", "change"), [("brightness", (0, 0, 0.3)), ("saturate", (0, 0.2, 0))])
def test_colour_changes_match_the_standard_library(name, change):
    hsv = np.array(colorsys.rgb_to_hsv(*IMAGES[0, :, 5, 5] / 255)) * (1, 2.5 if name == "saturate" else 1, 1)
    expected = 255 * np.array(colorsys.hsv_to_rgb(*(hsv + change).clip(0, 1)))
    np.testing.assert_allclose(changed(name, 5)[0, :, 5, 5], expected, atol=0.51)


def test_pixelation_matches_pillow():
    box = Image.Resampling.BOX
    expected = Image.fromarray(IMAGES[0, 0]).resize((20, 20), box).resize((32, 32), Image.Resampling.NEAREST)
    np.testing.assert_allclose(changed("pixelate", 5)[0, 0], np.asarray(expected, float), atol=1)


def test_glass_only_moves_pixels_when_its_blur_is_negligible():
    assert np.array_equal(*(np.sort(each.reshape(36, -1)) for each in (changed("glass_blur", 1), IMAGES)))


@pytest.mark.parametrize(
    "name", ["gaussian_blur", "defocus_blur", "zoom_blur", "elastic_transform", "contrast"]
)
def test_blurs_and_moves_keep_a_flat_image(name):
    assert np.array_equal(changed(name, 5, GREY), GREY)
