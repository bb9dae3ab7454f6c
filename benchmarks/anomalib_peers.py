"""Fit anomalib's PatchCore and PaDiM on ResNet-18, with their defaults, and write them as ONNX.

python benchmarks/anomalib_peers.py GOOD_FOLDER OUT_PREFIX

`defects.py` runs this, in an environment that has anomalib, onnx and onnxscript.
"""

import os
import sys
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to Intel

import torch  # noqa: E402
from anomalib.data.utils import read_image  # noqa: E402
from anomalib.models import Padim, Patchcore  # noqa: E402
from anomalib.models.components import KCenterGreedy  # noqa: E402

CANDIDATES = 2048


def same_coreset_sooner(self):
    """anomalib's greedy choice. It reads all patches for each choice, which takes half an hour.

    Here only the farthest are read, for as long as no other patch could be farther.
    """
    self.model.fit(self.embedding)
    x = self.model.transform(self.embedding)
    nearest, chosen, fresh = torch.full((len(x),), torch.inf), [], [0]
    while len(chosen := chosen + fresh) < self.coreset_size:
        nearest = nearest.minimum(
            torch.cat([torch.cdist(p, x[fresh]).amin(1) for p in x.split(8192)])
        )
        far, places = nearest.topk(CANDIDATES)
        between, floor, fresh = torch.cdist(x[places], x[places]), far[-1].item(), []
        while not fresh or far.max() > floor:
            fresh.append(places[best := far.argmax()].item())
            far = far.minimum(between[best])
    return chosen[: self.coreset_size]


class Verdict(torch.nn.Module):
    """Only the score, so that no time goes into a map."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).pred_score


def main():
    folder, prefix = sys.argv[1:]
    KCenterGreedy.select_coreset_idxs = same_coreset_sooner
    for kind in Patchcore, Padim:
        torch.manual_seed(0)
        peer = kind(backbone="resnet18")
        peer.model.train()
        peer.model.feature_extractor.eval()
        for path in sorted(Path(folder).iterdir()):
            x = peer.pre_processor.transform(read_image(path, as_tensor=True)[None])
            peer.model(x)
        peer.fit()
        file = f"{prefix}-{kind.__name__.lower()}.onnx"
        torch.onnx.export(
            Verdict(peer.model).eval(), (x,), file, external_data=False, verbose=False
        )


if __name__ == "__main__":
    main()
