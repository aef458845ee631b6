import io

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import psec_lib as pl

CLEAN = """episode,step,state,action,reward,next_state,terminated
1,0,A,go,1.5,B,false
1,1,B,go,4,end,true
2,0,B,stay,-2.25,B,false
2,1,B,go,1000,end,true
"""
HEADER, *LINES = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def from_text(text, *args, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return pl.Batch.from_csv(path, *args, **options)

    return from_text


def test_a_clean_file(read):
    batch = read(CLEAN)
    assert batch.states.tolist() == ["A", "B", "B", "B"]
    assert batch.rewards.tolist() == [1.5, 4, -2.25, 1000]
    assert batch.terminated.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        SEMICOLONS.replace("1000", "1.000,00"),
        CLEAN.replace("1000", '"1,000.0"'),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("-", "−"),
        CLEAN.replace("\n1,", "\nrun 1,").replace("\n2,", "\nrun 2,").replace(" ", "\xa0", 1),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("true", "TRUE").replace("false", "0"),
        CLEAN.replace(HEADER, HEADER.upper().replace("_", " ")),
        "Robot log, week 3\n\n" + CLEAN,
        "sep=;\nState log;;;;;;\n" + SEMICOLONS + ";;;;;;\n \n",
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        "\n".join([HEADER, *LINES[::-1]]),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text).to_frame().equals(read(CLEAN).to_frame())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("title", ["", "Log\n\n", '"Log, in\ntwo lines",,\n', '"Unclosed\n'])
def test_titles_blank_rows_and_line_endings_together(read, title, newline):
    def saved(last):
        rows = [HEADER, "", LINES[0], ",,,,,,", "", *LINES[1:3], last, "", ""]
        return (title + "\n".join(rows)).replace("\n", newline)

    assert read(saved(LINES[3])).to_frame().equals(read(CLEAN).to_frame())
    line = 8 + title.count("\n")
    with pytest.raises(ValueError, match=f"line {line},"):
        read(saved(LINES[3] + ",extra"))
    with pytest.raises(ValueError, match=f"'lots' in row {line},"):
        read(saved(LINES[3].replace("1000", "lots")))


@pytest.mark.parametrize(
    ("names", "order"),
    [(["10", "9", "2"], [2, 1, 0]), (["b", "10", "9"], [1, 2, 0]), (["é", " z", "Z"], [2, 1, 0])],
)
def test_episodes_are_in_the_order_of_their_names(read, names, order):
    rows = [f"{name},0,A,go,{number},end,true" for number, name in enumerate(names)]
    assert read("\n".join([HEADER, *rows])).rewards.tolist() == order


def test_whole_ids_written_as_floats(read):
    text = "state,action,reward\n100.0,0,1\n{},0,1\n7.0,0,1"
    assert read(text.format("100"), one_step=True).states.tolist() == [100, 100, 7]
    with pytest.raises(ValueError, match="two spellings"):
        read(text.format("1E2"), one_step=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", ""), "rewards.*row 2"),
        ("Title\n\n" + CLEAN.replace("stay", ""), "actions.*row 6"),
        (CLEAN.replace("1.5", "lots"), "'lots' in row 2"),
        (CLEAN.replace("false", "maybe"), "row 2 has 'maybe'"),
        (CLEAN.replace("4,end,true", "4,end,"), "terminated is missing in row 3"),
        (CLEAN.replace("1,1,B", "1,1,C"), "breaks after row 2"),
        (CLEAN.replace("2,1,B", "2,2,B"), "Row 5 is step 2"),
        (CLEAN + LINES[2], "missing or repeated"),
        (CLEAN.replace("1.5,B,false", "1.5,B,true"), "Row 2 ends an episode, but row 3"),
        (CLEAN.replace("reward", "payoff"), "no column for reward"),
        (CLEAN.replace("episode", "Reward"), "could each be"),
        (CLEAN.replace("1.5", "1,5"), "line 2"),
        (SEMICOLONS.replace("1,5", "1,500").replace("-2,25", "2"), "decimal="),
        (SEMICOLONS.replace("-2,25", "-2.25"), "row 4"),
        (CLEAN.encode("utf-16"), "encoding"),
        (HEADER, "no rows"),
        ("", "empty"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    text = SEMICOLONS.replace("1,5", "1,500").replace("-2,25", "2")
    assert [read(text, decimal=mark).rewards[0] for mark in ",."] == [1.5, 1500]
    assert len(read(CLEAN.encode("utf-16"), encoding="utf-16")) == 4
    assert len(read(CLEAN.replace("reward", "Pay"), {"reward": "pay"})) == 4


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("3", "4", [3, 4]),
        ("NA", "EU", ["NA", "EU"]),
        ("007", "7", ["007", "7"]),
        ('"1,2"', '"2,1"', ["1,2", "2,1"]),
        ("9007199254740993", "9007199254740992", [9007199254740993, 9007199254740992]),
        ('"[0.5, 1]"', "[2.5 3]", [[0.5, 1], [2.5, 3]]),
    ],
)
def test_kinds_of_state(read, a, b, expected):
    assert read(CLEAN.replace("A", a).replace("B", b)).states[:2].tolist() == expected


def test_a_missing_id_is_not_taken_for_a_label(read):
    with pytest.raises(ValueError, match=r"states.*row 2"):
        read(CLEAN.replace("A", "N/A").replace("B", "4"))


def test_an_episode_that_stops_without_a_flag_is_truncated(read):
    assert read(CLEAN.replace("4,end,true", "4,B,false")).truncated.tolist() == [0, 1, 0, 0]


def test_round_trips_in_any_row_order(read):
    grid = pl.gridworld(reward_sd=1)
    for batch in (
        grid.sample(grid.uniform_policy(), 12, 0, max_steps=30),
        pl.collect("InvertedPendulum-v5", pl.trained_policy("pendulum"), 3, 0),
    ):
        frame = batch.to_frame()
        shuffled = frame.sample(frac=1, random_state=0)
        for again in (
            pl.Batch.from_frame(shuffled),
            pl.Batch.from_frame(shuffled.set_index(["episode", "step"])),
            pl.Batch.from_frame(frame.convert_dtypes()),
            read(shuffled.to_csv()),
            read(shuffled.to_csv(sep=";", decimal=",", index=False)),
        ):
            assert again.to_frame().to_numpy().tolist() == frame.to_numpy().tolist()


def test_vector_states_in_a_frame():
    rest = {"action": 0, "reward": 1, "terminated": [False, True]}
    lists = pd.DataFrame({"state": [[0.5, 1], [2, 3]], "next_state": [[2, 3], None]} | rest)
    wide = pd.DataFrame({"x": [0.5, 2], "y": [1, 3], "x2": [2, None], "y2": [3, None]} | rest)
    mapped = pl.Batch.from_frame(wide, {"state": ["x", "y"], "next_state": ["x2", "y2"]})
    for batch in pl.Batch.from_frame(lists), mapped:
        assert batch.states.tolist() == [[0.5, 1], [2, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "state,l,r\ns,0.25,0.75\n",
        "Policy v2\n\nState;l;r\ns;0,250;0,750\n",
        "state\tl\tr\ns\t25%\t75 %",
    ],
)
def test_policy_tables(tmp_path, text):
    (tmp_path / "policy.csv").write_text(text)
    assert pl.read_policy(tmp_path / "policy.csv").to_dict("index") == {"s": {"l": 0.25, "r": 0.75}}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "limit"), [("CartPole-v1", 15), ("Blackjack-v1", 9), ("FrozenLake-v1", 1)]
)
def test_a_dataset_written_by_minari(tmp_path, monkeypatch, name, limit):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, buffers, expected = gym.make(name, max_episode_steps=limit), [], []
    env.action_space.seed(0)
    for seed in range(6):
        seen, steps = [env.reset(seed=seed)[0]], []
        while not steps or not any(steps[-1][2:]):
            action = env.action_space.sample()
            observation, *outcome, _ = env.step(action)
            expected.append(np.hstack([seen[-1], action, observation, *outcome[:2]]))
            seen.append(observation)
            steps.append((action, *outcome))
        observations = tuple(map(list, zip(*seen, strict=True))) if "Black" in name else seen
        columns = map(list, zip(*steps, strict=True))
        fields = dict(
            zip(("actions", "rewards", "terminations", "truncations"), columns, strict=True)
        )
        buffers.append(EpisodeBuffer(observations=observations, **fields))
    minari.create_dataset_from_buffers("test/log-v0", buffers, env=env)

    for source in "test/log-v0", minari.load_dataset("test/log-v0"):
        batch = pl.Batch.from_minari(source)
        columns = (batch.states, batch.actions, batch.next_states, batch.rewards, batch.terminated)
        assert batch.episodes == 6
        assert_allclose(np.column_stack(columns), expected)


def column(name, cells, separator=","):
    """A log of one-step episodes in which one column has these cells."""
    row = {"state": "0", "action": "0", "reward": "0", "next_state": "", "terminated": "1"}
    lines = [row, *((row | {name: cell}).values() for cell in cells)]
    return "\n".join(map(separator.join, lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("reward", ["1.250", "2.375", '"2,5"']), "'2,5' in row 4"),
        (column("reward", ["1.250", "2.375", "2,5"], "\t"), "'1.250' in row 2.*decimal="),
        (column("reward", ["1,250", "2,375", "2.5"], ";"), "'1,250' in row 2.*decimal="),
        (column("reward", ["1", "inf"]), "row 3"),
        (column("reward", ["True", "False"]), "'True' in row 2"),
        (column("state", ["1", "2", "l", "3"]), "'l' in row 4"),
        (column("action", ["1", "2", "3x", "3"]), "'3x' in row 4"),
        (column("state", ["0.1", "0.2", "0.3x"]), "'0.3x' in row 4"),
        (column("state", ["0.1", "0.2", "oops"]), "'oops' in row 4"),
        (column("state", ["0,1", "0,2", "oops"], ";"), "'oops' in row 4"),
        (column("state", ["0.1", "(0.2)", "0.3-"]), "row 3"),
        (column("state", ["0.1", "inf", "0.3"]), "infinite in row 3"),
        (column("state", ["1E2", "100"]), "'1E2' in row 2.*'100' in row 3"),
        (column("state", ["1.1", "1.10"]), "'1.1' in row 2.*'1.10' in row 3"),
        (column("state", ["[0.5 1]", "[0.5 ... 1]"]), "row 3"),
        (column("terminated", ['"[True, False]"']), "terminated.*row 2"),
    ],
)
def test_one_odd_cell_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (['"1,250"', '"2,375"', "2.5"], ",", [1250, 2375, 2.5]),
        (["1.250", "2.375", "2,5"], ";", [1250, 2375, 2.5]),
        (["1.250", "2.375", "1.000,5"], "\t", [1250, 2375, 1000.5]),
        (["1.250", "2.375", "2.5"], ";", [1.25, 2.375, 2.5]),
        (["1.250", "2.375"], ",", [1.25, 2.375]),
        (["1 250,5", "-1,5e3"], ";", [1250.5, -1500]),
    ],
)
def test_marks_that_the_file_settles(read, cells, separator, expected):
    assert read(column("reward", cells, separator)).rewards.tolist() == expected


def test_names_that_look_like_numbers(read):
    for names in ["1.1", "1.10"], ["1", "2", "2b"], ["(0, 1)"]:
        text = column("state", [f'"{name}"' for name in names])
        assert read(text, labels="state").states.tolist() == names
    assert read(column("state", ["1", "1.0", "+1"])).states.tolist() == [1, 1, 1]
    mixed = read(column("state", ["1", "2", "start"]).replace("2,0,0", "2,0,7"))
    assert pl.batch_td(mixed, 1).predict(2) == pl.batch_td(mixed, 1).predict("2") == 7
    assert read(CLEAN.replace("\n1,", "\n1.1,").replace("\n2,", "\n1.10,")).episodes == 2


def test_an_odd_cell_in_a_frame_or_an_array_is_named():
    text = column("state", ["0.1", "0.2", "0.3x"])
    with pytest.raises(ValueError, match=r"'0\.3x' in row 2"):
        pl.Batch.from_frame(pd.read_csv(io.StringIO(text)))
    with pytest.raises(ValueError, match=r"row 2 has '0\.3x'"):
        pl.Batch([0.1, 0.2, "0.3x"], [0] * 3, [0] * 3, [None] * 3, [True] * 3)


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        np.array,
        torch.tensor,
        lambda v: torch.tensor(v, dtype=torch.float64),
        lambda v: [v],
        lambda v: np.array([v]),
        lambda v: list(np.array(v)),
        lambda v: tuple(np.float32(v)),
        lambda v: repr(np.float32(v)),
    ],
)
def test_vectors_as_pandas_writes_them(read, wrap):
    states = [wrap(vector) for vector in ([0.5, 1.0], [-2.0, 3.25])]
    rest = {"action": 0, "reward": 1, "terminated": [[False], np.array([True])]}
    columns = {"state": states, "next_state": [states[1], None]}
    text = pd.DataFrame({k: pd.Series(v, dtype=object) for k, v in columns.items()} | rest)
    text = text.to_csv(index=False)
    for batch in read(text), pl.Batch.from_frame(pd.read_csv(io.StringIO(text))):
        assert batch.states.tolist() == [[0.5, 1], [-2, 3.25]]
        assert batch.terminated.tolist() == [False, True]


def test_flags_in_lists_and_wrapped_numbers(read):
    rest = {"state": 0, "action": 0, "reward": 1, "next_state": 0}
    frame = pd.DataFrame({"terminated": [[False], [True]]} | rest)
    assert pl.Batch.from_frame(frame).terminated.tolist() == [False, True]
    assert read(column("action", ["tensor(1)", "tensor(0)"])).actions.tolist() == [1, 0]
    assert read(column("state", ['"(1, 2)"', '"(3, True)"'])).states.tolist() == [[1, 2], [3, 1]]


def test_compressed_and_open_files(read, tmp_path):
    expected = read(CLEAN).to_frame()
    for suffix in "gz", "bz2", "xz":
        expected.to_csv(path := tmp_path / f"log.csv.{suffix}")
        assert pl.Batch.from_csv(path).to_frame().equals(expected)
    for file in io.StringIO(CLEAN), io.BytesIO(CLEAN.encode()):
        assert pl.Batch.from_csv(file).to_frame().equals(expected)
    for data, kind in (b"PAR1\x15\xff", "Parquet"), (b"PK\x03\x04\xff", "Excel"):
        with pytest.raises(ValueError, match=kind):
            read(data)
    with pytest.raises(ValueError, match="from_frame"):
        pl.Batch.from_csv(expected)


@pytest.mark.parametrize(
    "text",
    [
        ",state,l,r\n0,1,0.25,0.75\n1,2,1,0\n",
        "Unnamed: 0,index,state,l,r\n0,5,1,0.25,0.75\n1,6,2,1,0\n",
        ",l,r\n1,0.25,0.75\n2,1,0\n",
        "state,l,r,remarks\n1,0.25,0.75,\n2,1,0,always left\n",
        "state,l,r\n1,0.25,0.75\n2,1,0\nTotal,1.25,0.75\n",
        "State;l;r;Total\n1;25%;75%;100%\n2;100%;0%;100%\nSum;125%;75%;200%\n",
    ],
)
def test_policy_tables_with_extras(text):
    expected = {1: {"l": 0.25, "r": 0.75}, 2: {"l": 1, "r": 0}}
    assert pl.read_policy(io.StringIO(text)).to_dict("index") == expected


@pytest.mark.parametrize("text", ["state_0,state_1,a,b\n1,2,1,0\n", 'state,a,b\n"(1, 2)",1,0\n'])
def test_a_policy_for_vector_states(text):
    batch = pl.Batch([(1, 2)] * 2, ["a", "b"], [3, 9], [None] * 2, [True] * 2)
    assert pl.psec_td(batch, pl.read_policy(io.StringIO(text)), 1).predict((1, 2)) == 3


def test_a_policy_column_that_is_no_action_is_named():
    with pytest.raises(ValueError, match="visits"):
        pl.read_policy(io.StringIO("state,l,r,visits\ns,0.5,0.5,12\n"))
    kept = pl.read_policy(io.StringIO("state,mean,total\na,0.5,0.5\ntotal,1,0\n"))
    assert kept.shape == (2, 2)


def test_a_version_1_log_opens(read):
    text = (
        "episode,step,state_0,state_1,action,reward,next_state_0,next_state_1,terminated,truncated\n"
        "0,0,0.5,-1e-05,left,1.25,1.0,2.0,False,False\n0,1,1.0,2.0,right,-3.0,1.0,4.0,False,True\n"
    )
    assert read(text).to_frame().to_csv(index=False, lineterminator="\n") == text
