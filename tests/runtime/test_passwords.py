from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecls.errors import OptionError
from edgecls.system.passwords import well_formed, without_secrets
from processes import free_port


@pytest.mark.parametrize(
    "rest",
    [
        "me:my secret@cam/1",
        "cam/user=me&password=secret",
        "cam?u=me@a.org&p=secret",
        "admin:Pa@ss123#x@cam/s",
        "admin:se/cr?et@cam",
    ],
)
def test_only_the_host_of_an_address_is_shown(rest):
    assert without_secrets(f"rtsp://{rest}") == "rtsp://cam"


@given(st.lists(st.sampled_from(["QQ", "77", *"@#/?:! é"]), min_size=1, max_size=6).map("".join))
def test_no_part_of_a_password_is_shown_or_taken_for_a_host(password):
    address = f"rtsp://admin:{password}@cam:554/live"
    assert without_secrets(address) in ("rtsp://cam:554", "rtsp://admin", "rtsp://…")
    try:
        parts = urlsplit(well_formed(address))
    except OptionError as error:
        assert "%2F" in str(error)
    else:  # admin:77/?x@cam is a host and a port, by the standard
        assert parts.hostname == "admin" or unquote(parts.password) == password


@pytest.mark.parametrize(
    "address",
    [
        "rtsp:/admin:secret@cam",
        "rtsp//admin:secret@cam",
        "admin:secret@cam/1",
        "rtps://admin:secret@cam",
        "rtsp://admin:a@secret/x@cam/1",
        "rtsp://admin:secret",
        "rtsp://admin:123/secret@cam/1",
        ' "rtsp://admin:secret@cam"',
        "cam:80/v.cgi?user=a&pwd=secret",
    ],
)
def test_a_mistyped_or_misplaced_address_is_never_echoed(address, cli, model_file):
    for words, status in [
        (["predict", model_file, address], 2),
        (["predict", address, model_file], 1),
        (["capture", address, "--label", "a"], 2),
        (["serve", model_file, address], 2),
        (["serve", model_file, f"--camera={address}"], 2),
        (["deploy", model_file, "pi", "--camera", address], 2),
        (["deploy", model_file, address], 2),
        (["predict", model_file, "a.mjpeg", "--webhook", address], 2),
    ]:
        assert "secret" not in cli(*words, status=status).output


def test_an_address_can_stay_off_the_command_line(cli, model_file, monkeypatch):
    assert "CAMERA is not set" in cli("predict", model_file, "env:CAMERA", status=2).stderr
    monkeypatch.setenv("CAMERA", f"rtsp://admin:secret@127.0.0.1:{(port := free_port())}/a")
    printed = cli("predict", model_file, "env:CAMERA", status=1).stderr
    assert printed == f"Cannot read rtsp://127.0.0.1:{port}: Connection refused.\n"
