import numpy as np
import pytest

import qlucb_jax as ql
from qlucb_jax.mdps import sheets

pytestmark = pytest.mark.lowest

P = np.array([[[1, 0], [0.25, 0.75]], [[0.5, 0.5], [0, 1]]])
R = np.array([[0.5, -2], [0, 3]])
CLEAN = """state,action,next_state,probability,reward
0,0,0,1,0.5
0,1,0,0.25,-2
0,1,1,0.75,-2
1,0,0,0.5,0
1,0,1,0.5,0
1,1,1,1,3
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(tmp_path, text, **options):
    (tmp_path / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ql.mdps.from_file(tmp_path / "m.csv", **{"horizon": 3} | options)


def relabelled(states, actions):
    rows = (row.split(",") for row in ROWS)
    lines = (
        f"{states[int(x)]},{actions[int(a)]},{states[int(y)]},{p},{r}" for x, a, y, p, r in rows
    )
    return "\n".join([HEADER, *lines])


def assert_expected(mdp, **options):
    expected = ql.mdps.from_arrays(P, R, action_axis=1, **{"horizon": 3} | options)
    np.testing.assert_array_equal(mdp.fingerprint, expected.fingerprint)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").upper(),
        "My model, version 2\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        "\n".join(",".join(line.split(",")[::-1]) for line in [HEADER, *ROWS[::-1]]),
        CLEAN.replace(HEADER, '"idstatefrom","idaction","idstateto","probability","reward"'),
        CLEAN.replace("1,1,1,1,3", "1,1,1,0.5,3\n1,1,1,0.5,3\n1,1,0,0,99"),
        CLEAN.replace("0.25", "25%"),
        relabelled([1, 2], [1, 2]),
        relabelled(["NA", "None"], ["wait", "go"]),
        "\n".join([f"step,{HEADER}", *(f"{h},{row}" for h in (1, 2, 3) for row in ROWS)]),
    ],
)
def test_the_same_mdp_however_it_was_saved(tmp_path, text):
    assert_expected(read(tmp_path, text))


def test_a_file_read_in_chunks_is_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_CHUNK_CELLS", 8)
    assert_expected(read(tmp_path, "Title\n" + CLEAN.replace("\n", "\n\n\n\n")))
    with pytest.raises(ValueError, match="line 7: the reward 'x'"):
        read(tmp_path, CLEAN.replace(",3", ",x"))


def test_labels_are_kept_and_name_the_start(tmp_path):
    mdp = read(tmp_path, relabelled(["new", "broken"], ["wait", "go"]), start="broken")
    assert (mdp.labels.states, mdp.labels.actions) == (("new", "broken"), ("wait", "go"))
    assert_expected(mdp, start=1)
    assert_expected(read(tmp_path, relabelled([1, 2], [1, 2]), start=1), start=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("probability", "p"), "no column for probability"),
        (CLEAN.replace("1,1,1,1,3", "1,1,1,1,3" + "," * 20 + "x"), "line 7 has more cells"),
        (CLEAN.replace("1,1,1,1,3", '1,1,"1,1,3'), "quote is never closed"),
        (CLEAN.replace("1,1,1,1,3", ",1,1,1,3"), "line 7 has no state"),
        (CLEAN.replace("0.75", "0.65"), "state 0, action 1, the probabilities sum to 0.9"),
        (CLEAN.replace("0.75", ""), "line 4 has no probability"),
        (CLEAN.replace("0.75", "0,75"), "line 4 has more cells"),
        (CLEAN.replace(",3", ',"3,000"'), "line 7: the reward '3,000' is not clearly a number"),
        (CLEAN.replace(",", ";").replace(".", ",").replace(";3", ";3.000"), "not clearly a number"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (HEADER, "no transitions"),
        (
            f"step,{HEADER}\n" + "\n".join(f"0,{row}" for row in ROWS),
            "horizon is 3 but the file has 1",
        ),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_npz(tmp_path):
    np.savez(tmp_path / "short.npz", P=P, R=R, horizon=3, start=1)
    assert_expected(ql.mdps.from_file(tmp_path / "short.npz", action_axis=1), start=1)
    assert_expected(
        ql.mdps.from_file(tmp_path / "short.npz", horizon=5, start=0, action_axis=1), horizon=5
    )
    np.savez(tmp_path / "steps.npz", transitions=P, rewards=[R] * 3)
    assert_expected(ql.mdps.from_file(tmp_path / "steps.npz", action_axis=1))


def test_an_npz_is_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez(tmp_path / "m.npz", P=np.array([Trap()]), R=R)
    with pytest.raises(ValueError, match="plain numeric arrays"):
        ql.mdps.from_file(tmp_path / "m.npz", horizon=3)
    assert not (tmp_path / "unpickled").exists()
