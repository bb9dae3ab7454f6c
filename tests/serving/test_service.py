import json
import re
import shutil
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import edgecls
from processes import wait_for
from services import figure, served


@pytest.fixture(scope="module")
def service(model_file):
    with served(model_file, "--max-body", 0.1, "--queue", 3) as service:
        yield service


def test_it_answers_as_predict_does(service, cli, model_file, photo):
    expected = json.loads(
        cli("predict", model_file, "-", "--json", stdin=photo.read_bytes()).stdout
    )
    assert service.post("/predict", content=photo.read_bytes()).json() == expected
    uploaded = service.post("/predict?top=1", files={"f": ("é.jpg", photo.read_bytes())}).json()
    assert uploaded == expected | {"input": "é.jpg", "top": expected["top"][:1]}
    assert figure(service, "edgecls_predictions_total", label="green") >= 2
    assert service.get("/healthz").json()["status"] == "ok"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": b""}, 400),
        ({"content": b"/etc/passwd"}, 400),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=a"}}, 400),
        ({"files": {"a": (None, "text")}}, 400),
        ({"files": {"a": b"1", "b": b"2"}}, 400),
        ({"params": {"top": "-1"}}, 400),
        ({"content": bytes(100_001)}, 413),
        ({"content": iter([bytes(60_000)] * 2)}, 413),
        ({"headers": {"Host": "rebound.example"}}, 403),
        ({"headers": {"Origin": "http://elsewhere.example"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
    ],
)
def test_a_bad_request_gets_its_reason(request_, status, service):
    response = service.post("/predict", **request_)
    assert (response.status_code, bool(response.json()["error"])) == (status, True)


def test_a_full_queue_gives_503_and_then_recovers(service, photo):
    stalled = [socket.create_connection(("127.0.0.1", service.port)) for _ in range(3)]
    for each in stalled:
        each.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
    wait_for(lambda: figure(service, "edgecls_queue") == 3)
    response = service.post("/predict", content=photo.read_bytes())
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    for each in stalled:
        each.close()
    wait_for(lambda: service.post("/predict", content=photo.read_bytes()).status_code == 200)


def test_beyond_loopback_it_makes_a_token_and_the_page_asks_for_it(model_file, photo, page):
    with served(model_file, "--host", "0.0.0.0", "--allow-host", "pi.example") as service:
        token = re.search("#token=(.+)", "".join(service.log))[1]
        for path in "/metrics", "/camera":
            assert service.get(path, headers={"Authorization": "Bearer x"}).status_code == 401
        assert service.post("/predict", content=photo.read_bytes()).status_code == 401
        for host, status in ("pi.example", 200), ("192.0.2.1:80", 200), ("other.example", 403):
            headers = {"Authorization": f"Bearer {token}", "Host": host}
            assert service.get("/metrics", headers=headers).status_code == status
        page.goto(service.url)
        page.set_input_files("#file", photo)
        page.fill("#token", token)
        page.press("#token", "Enter")
        expect(page.locator("#label")).to_have_text("green")


def test_no_answer_is_wrong_or_lost_while_models_are_swapped(
    model_file, other_model_file, photos, tmp_path
):
    path = shutil.copy(model_file, tmp_path / "model.tflite")
    bodies = [each.read_bytes() for each in photos.glob("test/*/*")]
    versions = {
        (body, round(edgecls.load(file).predict(body).score, 6)): file
        for file in (model_file, other_model_file)
        for body in bodies
    }
    done = threading.Event()

    def client(number):
        seen = Counter()
        while not done.is_set():
            body = bodies[(number + seen.total()) % len(bodies)]
            if (number + seen.total()) % 5 == 0:
                seen[service.post("/predict", content=body[:700]).status_code] += 1
            else:
                seen[versions[body, service.post("/predict", content=body).json()["score"]]] += 1
        return seen

    with served(path) as service, ThreadPoolExecutor(64) as pool:
        results = pool.map(client, range(64))
        try:
            path.write_bytes(other_model_file.read_bytes()[:-100])
            wait_for(lambda: "Keeping the old model" in "".join(service.log))
            shutil.copy(other_model_file, path)
            wait_for(lambda: "Now serving" in "".join(service.log))
            before = figure(service, "edgecls_requests_total")
            wait_for(lambda: figure(service, "edgecls_requests_total") > before + 100)
        finally:
            done.set()
        assert sum(results, Counter()).keys() == {400, model_file, other_model_file}
