"""What somebody would write for each job without edgecls. Each imports only what it needs.

python benchmarks/by_hand.py JOB ARGUMENT ...
"""

import sys


def bare_engine(path):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    entrance, way_out = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    first, last = entrance["index"], way_out["index"]

    def run(pixels):
        interpreter.set_tensor(first, pixels[None])
        interpreter.invoke()
        return interpreter.get_tensor(last)[0]

    def run_and_reject(pixels):
        scores = run(pixels)
        return scores if interpreter.get_tensor(others[0]).item() <= 1 else 0 * scores

    others = [port["index"] for port in interpreter.get_output_details()[1:]]
    return run_and_reject if others else run, (int(entrance["shape"][2]), int(entrance["shape"][1]))


def with_pillow(model):
    import numpy as np
    from PIL import Image

    run, size = bare_engine(model)
    return lambda file: run(np.asarray(Image.open(file).convert("RGB").resize(size)))


def first_label(model, photo):
    print(with_pillow(model)(photo).argmax())


def label_folder(model, folder):
    from pathlib import Path

    import cv2

    cv2.setNumThreads(1)
    run, size = bare_engine(model)
    for path in sorted(Path(folder).rglob("*.jpg")):
        picture = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        print(path, run(cv2.resize(picture, size, interpolation=cv2.INTER_AREA)).argmax())


def with_opencv(model):
    """From a photo's path to its label, by the model's manifest and any quick network."""
    import json
    import zipfile

    import cv2
    from ai_edge_litert.interpreter import Interpreter

    cv2.setNumThreads(1)
    with open(model, "rb") as file:  # noqa: PTH123
        content = file.read()
    text = content[(start := content.index(b'{"edgecls_sha256"')) : start + 100_000]
    manifest = json.JSONDecoder().raw_decode(text.decode("latin-1"))[0]["manifest"]

    def network(content, spec):
        engine = Interpreter(model_content=content, num_threads=1)
        engine.allocate_tensors()
        first = engine.get_input_details()[0]["index"]
        lasts = [port["index"] for port in engine.get_output_details()]
        left, top, across, down = spec["crop"] or (0, 0, 1, 1)

        def run(picture):
            rows, columns = picture.shape[:2]
            picture = picture[round(top * rows) : round((top + down) * rows)]
            picture = picture[:, round(left * columns) : round((left + across) * columns)]
            size = spec["width"], spec["height"]
            engine.set_tensor(first, cv2.resize(picture, size, interpolation=cv2.INTER_AREA)[None])
            engine.invoke()
            return [engine.get_tensor(last)[0] for last in lasts]

        return run

    main, quick = network(content, manifest["input"]), manifest["networks"].get("quick")
    quick = quick and network(zipfile.ZipFile(model).read("quick.tflite"), quick["input"])
    limits = manifest[manifest["task"]]

    def label(path):
        picture = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if manifest["task"] == "anomaly":
            (scores,) = main(picture)
            return scores.max() > limits["threshold"], scores.argmax()
        if quick:
            scores, odd = quick(picture)
            if scores.max() >= limits["pass_on_below"] and odd.item() <= limits["pass_on_above"]:
                return scores.argmax()
        scores, odd = main(picture)
        return scores.argmax() if odd.item() <= limits["unfamiliar_above"] else None

    return label


def label_files(model, folder):
    from pathlib import Path

    label = with_opencv(model)
    for path in sorted(Path(folder).rglob("*.*")):
        print(path, label(path))


def compare_models(new, old, folder):
    from pathlib import Path

    models, fixed, broken = [with_opencv(new), with_opencv(old)], 0, 0
    for number, home in enumerate(sorted(Path(folder).iterdir())):
        for path in home.iterdir():
            now, was = (label(path) == number for label in models)
            fixed, broken = fixed + (now > was), broken + (was > now)
    return fixed, broken


def label_regions(regions, folder):
    from pathlib import Path

    import cv2

    label = region_labeller(regions)
    for path in sorted(Path(folder).rglob("*.jpg")):
        print(path, label(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)))


def region_labeller(regions):
    """`regions` is JSON: a model and a crop in pixels for each."""
    import json

    import cv2

    cv2.setNumThreads(1)
    engines = [(*bare_engine(model), crop) for model, crop in json.loads(regions)]

    def label(frame, is_rgb=True):
        labels = []
        for run, size, (left, top, width, height) in engines:
            small = cv2.resize(frame[top : top + height, left : left + width], size)
            labels.append(run(small if is_rgb else cv2.cvtColor(small, cv2.COLOR_BGR2RGB)).argmax())
        return labels

    return label


def watch_regions(regions, address):
    """For MJPEG, `imdecode` is faster than `VideoCapture`."""
    from urllib.request import urlopen

    import cv2
    import numpy as np

    label, last = region_labeller(regions), None
    is_mjpeg = address.startswith("http")
    camera = urlopen(address) if is_mjpeg else cv2.VideoCapture(address)
    while True:
        if is_mjpeg:
            while not (line := camera.readline()).startswith(b"Content-Length"):
                pass
            content = np.frombuffer(camera.read(2 + int(line.split()[1]))[2:], np.uint8)
            labels = label(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))
        else:
            labels = label(camera.read()[1], is_rgb=False)
        if labels != last:
            print(last := labels, flush=True)


def label_video(model, path):
    import cv2

    run, size = bare_engine(model)
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        print(run(cv2.cvtColor(small, cv2.COLOR_BGR2RGB)).argmax())


def _mnist_test(folder):
    import gzip

    import numpy as np

    with (
        gzip.open(f"{folder}/t10k-images-idx3-ubyte.gz") as images,
        gzip.open(f"{folder}/t10k-labels-idx1-ubyte.gz") as labels,
    ):
        pictures = np.frombuffer(images.read(), np.uint8, offset=16).reshape(-1, 28, 28, 1)
        return pictures, np.frombuffer(labels.read(), np.uint8, offset=8)


def accuracy(run, pictures, labels):
    return sum(run(p).argmax() == label for p, label in zip(pictures, labels, strict=True)) / len(
        labels
    )


def evaluate_mnist(model, folder):
    print(accuracy(bare_engine(model)[0], *_mnist_test(folder)))


def encode_mnist(encoder, folder, out):
    import numpy as np

    run, _ = bare_engine(encoder)
    np.save(out, [run(picture) for picture in _mnist_test(folder)[0]])


def find_duplicates(folder):
    """Every photo is decoded, to find damage, and gets a difference hash."""
    from collections import Counter
    from pathlib import Path

    import numpy as np
    from PIL import Image

    hashes = Counter()
    for path in Path(folder).rglob("*.jpg"):
        with Image.open(path) as image:
            small = np.asarray(image.convert("L").resize((9, 8)))
        hashes[(small[:, 1:] > small[:, :-1]).tobytes()] += 1
    return sum(count > 1 for count in hashes.values())


def flask_app(model):
    import io

    from flask import Flask, request

    app, scores_for = Flask(__name__), with_pillow(model)

    @app.post("/predict")
    def predict():
        scores = scores_for(io.BytesIO(request.get_data()))
        return {"label": int(scores.argmax()), "score": float(scores.max())}

    return app


def ultralytics(folder, work):
    """Prints its ms a photo. The network is untrained, which changes no time."""
    import os
    import time
    from pathlib import Path

    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=work, ORT_DISABLE_TELEMETRY="1")
    os.chdir(work)
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model = YOLO(YOLO("yolo26n-cls.yaml").export(format="onnx", imgsz=224), task="classify")
    paths = [p for p in sorted(Path(folder).glob("*/*")) if p.read_bytes().startswith(b"\xff\xd8")]
    rounds = []
    for _ in range(4):
        start = time.perf_counter()
        for path in paths:
            model.predict(path, verbose=False)
        rounds.append(1000 * (time.perf_counter() - start) / len(paths))
    print(sorted(rounds)[1])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
