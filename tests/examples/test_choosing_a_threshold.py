import runpy
from pathlib import Path

from scipy.special import ndtr


def test_the_example_finds_the_markers_true_auc(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(Path(__file__).parents[2] / "examples" / "choosing_a_threshold.py")
    auc = names["result"].metrics["auc"]
    assert auc.low < ndtr(1.5 / 2**0.5) < auc.high
    assert "optimistic" in capsys.readouterr().out
    assert "ROC curve" in (tmp_path / "threshold.html").read_text("utf-8")
