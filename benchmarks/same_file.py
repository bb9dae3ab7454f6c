"""The baseline's own model file, run by edgecls and by the baseline's code, on 500 px photos.

python benchmarks/same_file.py [--out FOLDER]
"""

import io

from PIL import Image

from auto import mean_ms
from edgecls import load, read_dataset
from harness import data_folder, print_header, print_row, run_cases
from peers import baseline_pipelines, train_baseline


def resaved(path, size):
    Image.open(path).convert("RGB").resize(size).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def photos(out):
    data, baseline = data_folder() / "weather", out / "baseline-weather.tflite"
    baseline = baseline if baseline.exists() else train_baseline(data, baseline)
    theirs = baseline_pipelines(baseline)["LiteRT"]
    dataset = read_dataset(data)
    model = load(baseline, labels=dataset.labels, normalize="none")
    print_header("Photos", "edgecls", "Baseline, on the same engine", "Speed")
    for size in (500, 375), (500, 500):
        resized = [resaved(path, size) for path in dataset.splits["test"].pictures[::3]]
        ours, other = mean_ms({"ours": model.predict, "theirs": theirs}, resized).values()
        print_row(
            "{}×{}".format(*size), f"{ours:.2f} ms", f"{other:.2f} ms", f"{other / ours:.2f}×"
        )


if __name__ == "__main__":
    run_cases(__doc__, photos)
