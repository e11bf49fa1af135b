import pytest


def test_a_command_takes_the_shared_options(command, saved):
    saved("id;score\n01;0,9\n02;0,4\n03;0,6\n04;0,1\n05;0,3\n06;999\n", "scores.csv")
    saved(
        "Outcomes\n\nPatient\tsick\n05\t0\n04\t0\n03\t0\n02\t1\n01\t1\n06\t1\n".encode("utf-16"), "truth.txt"
    )
    options = ["--join", "truth.txt", "--on", "id=Patient", "--missing", "999"]
    outcome = command("evaluate", "scores.csv", "--target", "sick", "--score", "score", "--json", *options)
    assert outcome.json["metrics"]["auc"]["value"] == pytest.approx(5 / 6)


def test_on_needs_join(command, saved):
    outcome = command(
        "evaluate", saved("id,y,p\na,1,1\n"), "--target", "y", "--prediction", "p", "--on", "id"
    )
    assert outcome.status == 2
    assert "Name it with --join" in outcome.err
