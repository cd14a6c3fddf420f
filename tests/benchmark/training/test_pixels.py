import numpy as np
import torch

from benchmark.data.dataset import Augmentation
from benchmark.data.encoder import Pixels
from benchmark.training.batches import Feed, as_inputs
from benchmark.training.learner import Network, Rows
from tests.support import CPU

IMAGE = np.random.default_rng(0).integers(1, 256, (3, 5, 6), dtype=np.uint8)


def fed(images, augmentation, steps, size):
    pixels = Pixels(scales=(1.0,), augmentation=augmentation)
    feed = Feed([Network({}, 0, Rows(images, np.zeros(len(images), int)))], CPU, pixels)
    return torch.stack([x for x, _ in feed.batches(steps, size)]).byte()


def test_every_move_and_flip_occurs_and_nothing_else():
    padded = np.pad(IMAGE, ((0, 0), (1, 1), (1, 1)), "reflect")
    moves = [padded[:, i : i + 5, j : j + 6] for i in range(3) for j in range(3)]
    result = fed(IMAGE[None], Augmentation(1, flip=True), range(4), 60).flatten(0, 2).numpy()
    assert {each.tobytes() for each in result} == {m[..., ::way].tobytes() for m in moves for way in (1, -1)}


def test_an_image_is_flipped_in_every_second_epoch():
    images = np.arange(7, dtype=np.uint8)[:, None, None, None] + np.uint8([[[0, 100]]])
    epochs = fed(images, Augmentation(flip=True), range(7), 4).view(2, 14, 2).tolist()
    both_ways = sorted([i, i + 100][::way] for i in range(7) for way in (1, -1))
    assert list(map(sorted, epochs)) == [both_ways] * 2


def test_a_steps_images_do_not_depend_on_where_training_stopped():
    images, augmentation = np.stack([IMAGE, IMAGE // 2, IMAGE // 3]), Augmentation(2, flip=True)
    assert torch.equal(fed(images, augmentation, range(5), 8)[3:], fed(images, augmentation, range(3, 5), 8))


def test_a_constant_channel_becomes_zero():
    result = as_inputs(torch.tensor(IMAGE), Pixels((1, 2, 3), (2, 0, 4))).numpy()
    np.testing.assert_allclose(result, [(IMAGE[0] - 1.0) / 2, 0 * IMAGE[1], (IMAGE[2] - 3.0) / 4])


def test_training_batches_are_augmented_repeatably():
    def batches(augmentation):
        feed = Feed(
            [Network({}, 0, Rows(IMAGE[None], np.zeros(1, int)))], CPU, Pixels(augmentation=augmentation)
        )
        return torch.stack([x for x, _ in feed.batches(range(2), 8)])

    moved = batches(Augmentation(1))
    assert torch.equal(moved, batches(Augmentation(1)))
    assert not torch.equal(moved[0], moved[1])
    assert (batches(Augmentation()) == torch.tensor(IMAGE) / 255).all()
