import kjt
import pytest

ROWS = b"user,item,seen,ok\n7,1,1,0\n8,2,0,1\n7,2,1,1\n"


def test_a_proposal_takes_options_and_gives_its_reasons(tmp_path):
    items = tmp_path / "items.csv"
    items.write_text("item,tags\n1,a|b\n2,b\n")
    spec = kjt.propose_spec(ROWS, label=2, joins=[items], header=True)
    assert spec["labels"] == [{"name": "seen"}]
    assert "items.csv: separated by ','" in spec.reasons
    assert next(kjt.Reader(spec, ROWS)).features.keys()[-1] == "tags"
    assert not kjt.propose_spec(ROWS, header=False)["header"]
    with pytest.raises(ValueError, match="none of the columns"):
        kjt.propose_spec(ROWS, label="click")
