"""Made-up pictures and files."""

import io
import struct

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

COLOURS = {"blue": (40, 60, 210), "green": (40, 190, 60), "red": (210, 40, 40)}


def disc(colour, random):
    """A disc somewhere on a mottled ground, at some size."""
    width, height = random.integers(70, 200, 2).tolist()
    image = Image.fromarray(random.integers(70, 170, (5, 5, 3), np.uint8)).resize((width, height))
    x, y = random.uniform(0.3, 0.7, 2) * (width, height)
    ImageDraw.Draw(image).ellipse(
        (x - width / 4, y - height / 4, x + width / 4, y + height / 4), colour
    )
    return image


def write_photos(root, each, seed=0, colours=COLOURS):
    random = np.random.default_rng(seed)
    for label, colour in colours.items():
        (root / label).mkdir(parents=True)
        for number in range(each):
            disc(colour, random).save(root / label / f"{number}.jpg")
    return root


def fixed_frame(random, lamp=False, bag=False, exposure=1.0):
    """One view, 160×120, with sensor noise. A lamp is at (120, 30), and a bag at (30, 90)."""
    ground = np.random.default_rng(7).integers(50, 170, (9, 12, 3), np.uint8)
    view = Image.fromarray(ground).resize((160, 120))
    if lamp:
        ImageDraw.Draw(view).ellipse((111, 21, 129, 39), "white")
    if bag:
        ImageDraw.Draw(view).rectangle((22, 80, 38, 100), "black")
    noisy = np.asarray(view) * exposure + random.normal(0, 2, (120, 160, 3))
    return noisy.clip(0, 255).astype(np.uint8)


def write_frames(root, each, days=1, seed=0, **when_on):
    """A fixed camera's classes "off" and "on", named as `capture` names them."""
    random = np.random.default_rng(seed)
    for label, state in {"off": {}, "on": when_on or {"lamp": True}}.items():
        (root / label).mkdir(parents=True)
        for number in range(each):
            name = f"202605{1 + number % days:02}-12{number // 60:02}{number % 60:02}-000000.jpg"
            Image.fromarray(fixed_frame(random, **state)).save(root / label / name, quality=90)
    return root


def part(random, defect=None):
    """A washer on a belt, 120×80, and the mask of any "hole" or "scratch" at about (42, 40)."""
    view, mask = Image.new("RGB", (120, 80), (50, 55, 60)), Image.new("1", (120, 80))
    x, y = random.uniform(-2, 2, 2) + np.array([60, 40])
    ImageDraw.Draw(view).ellipse((x - 32, y - 32, x + 32, y + 32), (190, 170, 120))
    ImageDraw.Draw(view).ellipse((x - 7, y - 7, x + 7, y + 7), (50, 55, 60))
    for image, colour in (view, (40, 20, 10)), (mask, 1):
        if defect == "hole":
            ImageDraw.Draw(image).ellipse((37, 35, 47, 45), colour)
        elif defect:
            ImageDraw.Draw(image).line((38, 26, 46, 54), colour, 3)
    noisy = np.asarray(view) * random.uniform(0.95, 1.05) + random.normal(0, 3, (80, 120, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), mask


def write_parts(root, seed=0):
    """In MVTec AD's layout."""
    random = np.random.default_rng(seed)
    for folder, count in {
        "train/good": 24,
        "test/good": 12,
        "test/hole": 6,
        "test/scratch": 6,
    }.items():
        kind = folder.partition("/")[2]
        for number in range(count):
            picture, mask = part(random, kind != "good" and kind)
            files = {f"{folder}/{number}.png": picture}
            files |= {} if kind == "good" else {f"ground_truth/{kind}/{number}_mask.png": mask}
            for name, image in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                image.save(root / name)
    return root


def pattern(width, height):
    """Gradients, edges and fine stripes, from integers alone so that it never changes."""
    y, x = np.mgrid[:height, :width]
    blocks = (x * 5 // width + y * 3 // height) % 2 * 160 + x % 2 * 60
    return np.dstack([x * 255 // width, y * 255 // height, blocks]).astype(np.uint8)


def encoded(pixels, kind, **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, kind, **options)
    return file.getvalue()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def distance(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int))


def write_channel_means(path, shape, kind=TensorProto.FLOAT, last=None, outputs=3):
    """A classifier whose logit for each channel is ten times that channel's mean."""
    axes = [1, 2] if shape[-1] == 3 else [2, 3]
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["means"], axes=axes, keepdims=0),
        helper.make_node("MatMul", ["means", "gain"], ["logits"]),
        helper.make_node(last or "Identity", ["logits"], ["y"]),
    ]
    ends = (
        [helper.make_tensor_value_info(*end)]
        for end in (("x", kind, shape), ("y", 1, [1, outputs]))
    )
    gain = numpy_helper.from_array(10 * np.eye(3, outputs, dtype=np.float32), "gain")
    graph = helper.make_graph(nodes, "means", *ends, [gain])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return path


BOARD = {
    **{"machine": "aarch64", "python": "3.11", "libc": ["glibc", "2.36"], "root": False},
    **{"versions": {"numpy": "1.24.2", "pillow": "9.4.0"}, "environments": [], "releases": {}},
}
