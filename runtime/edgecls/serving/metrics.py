"""What Prometheus is told."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from edgecls.serving.camera import Camera

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "edgecls_requests", "Calls to /predict.", ["status"], registry=self.registry
        )
        self._labels = Counter(
            "edgecls_predictions", "Answers.", ["source", "region", "label"], registry=self.registry
        )
        self._unlabelled = Counter(
            "edgecls_unlabelled",
            "Answers without a label.",
            ["source", "region", "reason"],
            registry=self.registry,
        )
        self.seconds = Histogram(
            "edgecls_request_seconds",
            "From an image's arrival to its answer.",
            buckets=_BUCKETS,
            registry=self.registry,
        )
        self.waiting = Gauge("edgecls_queue", "Requests in hand.", registry=self.registry)
        self.reloads = Counter(
            "edgecls_model_reloads", "New model files.", ["outcome"], registry=self.registry
        )

    def count_answer(
        self, source: str, region: str | None, label: str | None, reason: str | None
    ) -> None:
        self._labels.labels(source, region or "", label or "").inc()
        if reason:
            self._unlabelled.labels(source, region or "", reason).inc()

    def follow_camera(self, camera: Camera) -> None:
        def gauge(name: str, meaning: str, read: Callable[[], float]) -> None:
            Gauge(f"edgecls_{name}", meaning, registry=self.registry).set_function(read)

        gauge("camera_up", "1 while the camera gives fresh frames.", lambda: not camera.problem)
        gauge("camera_frame_age_seconds", "The age of the last frame.", lambda: camera.age_seconds)
        gauge(
            "outputs_down",
            "Outputs that fail, such as a broker.",
            lambda: len(camera.output_problems),
        )
