import cv2
import numpy as np
import pytest

from evslomo.core import InputError
from evslomo.io.images import list_images, read_image, read_images


def save(folder, names, shape=(4, 6)):
    folder.mkdir(exist_ok=True)
    for n, name in enumerate(names):
        encoded = cv2.imencode(f".{name.rpartition('.')[2]}", np.full(shape, n, np.uint8))[1]
        (folder / name).write_bytes(encoded.tobytes())
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["frame1.png", "Frame2.PNG", "frame9.png", "frame10.png"],
        ["0.05.png", "0.1.png", "0.25.png", "10.png"],
        ["take2_10.tif", "take10_2.TIFF", "take10_11.tif"],
    ],
)
def test_images_come_in_natural_order_without_strays(tmp_path, names):
    folder = save(tmp_path / "mes vidéos", names)
    for stray in ("Thumbs.db", "._frame1.png", "notes.txt"):
        (folder / stray).write_text("stray")
    (folder / "more.png").mkdir()
    assert [path.name for path in list_images(folder)] == names
    frames = read_images(list_images(folder), range(len(names)))
    assert [frame.image[0, 0] for frame in frames] == list(range(len(names)))


def test_colour_is_rgb_without_alpha(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.full((2, 2, 4), [1000, 2000, 3000, 65535], np.uint16))
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == [3000, 2000, 1000]


def test_an_odd_one_out_is_named(tmp_path):
    save(save(tmp_path, ["0.png", "2.png"]), ["1.png"], shape=(4, 7, 3))
    with pytest.raises(
        InputError, match=r"1\.png is 7x4 8-bit RGB but the first image is 6x4 8-bit grey"
    ):
        list(read_images(list_images(tmp_path), range(3)))


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n broken"])
def test_a_damaged_image_is_named(tmp_path, content):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png is not a readable image"):
        read_image(tmp_path / "a.png")
