"""Joins, exploded rows, ranges, times and folders, against the same rows flattened in plain Python."""

import copy
import json
import pickle
import random
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from pathlib import Path

import kjt
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bags(features):
    """Each sample's bag for each key, with its weights."""
    result = {}
    for key, jagged in features.expand().to_dict().items():
        values, weights = jagged.values().tolist(), jagged.weights_or_none()
        entries = values if weights is None else list(zip(values, weights.tolist(), strict=True))
        offsets = jagged.offsets().tolist()
        result[key] = [entries[start:end] for start, end in pairwise(offsets)]
    return result


def samples(spec, source, batch_size=4096, **options):
    found = []
    for rows in kjt.Reader(spec, source, batch_size, labels=bool(spec.get("labels")), **options):
        found += zip(*bags(rows.features).values(), rows.dense.tolist(), rows.labels.tolist(), strict=True)
    return found


def ids(feature, text, **options):
    spec = {"features": [{"name": "a", **feature}]}
    return [sample[0] for sample in samples(spec, f"a\n{text}\n".encode(), **options)]


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows]).encode()


@pytest.mark.parametrize("seed", range(30))
def test_joins_and_impressions_equal_the_flattened_rows(seed):
    rng = random.Random(seed)
    weight = ":0.5" if seed % 3 == 0 else ""
    some = lambda most: " ".join(f"{rng.randrange(20)}{weight}" for _ in range(rng.randint(0, most)))  # noqa: E731
    users = {user: (some(3), rng.randrange(90)) for user in rng.sample(range(12), rng.randint(0, 12))}
    tags = [(f"N{rng.randrange(30)}", some(2)) for _ in range(rng.randrange(60))]
    shown = lambda: [(f"N{rng.randrange(30)}", rng.randrange(2)) for _ in range(rng.randrange(6))]  # noqa: E731
    log = [(rng.randrange(12), some(4), rng.random(), shown()) for _ in range(rng.randint(1, 60))]
    Path("users.csv").write_bytes(csv(["id", "likes", "age"], [(user, *row) for user, row in users.items()]))
    Path("tags.csv").write_bytes(csv(["news", "tags"], tags))

    lists = {"split": " "} | ({"weight_separator": ":"} if weight else {})
    flat = {
        "labels": [{"name": "click"}],
        "dense": [{"name": "age", "default": 7, "transform": "log"}, {"name": "price"}],
        "features": [
            {"name": "history", **lists, "keep_last": 3},
            {"name": "likes", **lists, "default": 0},
            {"name": "item", "ids": "hash", "buckets": 1000},
            {"name": "tags", **lists, "keep_first": 3, "drop_ids": [1, 2]},
            {"name": "twice", "cross": ["history", "history"], "buckets": 99, "default": 1},
            {"name": "match", "cross": ["history", "tags"], "buckets": 99, "keep_last": 4},
            {"name": "taste", "cross": ["likes", "item"], "buckets": 99},
            {"name": "deep", "cross": ["twice", "item"], "buckets": 99},
        ][: rng.randint(4, 8)],
    }
    spec = copy.deepcopy(flat) | {
        "explode": {"column": "item", "split": " ", "label_separator": "-"},
        "labels": [{"name": "click", "column": "item"}],
        "joins": [
            {"name": "users", "file": "users.csv", "on": "user", "key": "id"},
            {"name": "news", "file": "tags.csv", "on": "item", "key": "news", "many": True},
        ],
    }
    spec["features"][1]["from"] = spec["dense"][0]["from"] = "users"
    spec["features"][3]["from"] = "news"

    rows = [
        (
            user,
            history,
            price,
            item,
            click,
            *users.get(user, ("", "")),
            " ".join(t for n, t in tags if n == item),
        )
        for user, history, price, items in log
        for item, click in items
    ]
    names = ["user", "history", "price", "item", "click", "likes", "age", "tags"]
    wanted = samples(flat, csv(names, rows))
    source = csv(
        names[:4], [(*row[:3], " ".join(f"{item}-{click}" for item, click in row[3])) for row in log]
    )
    for batch_size in (1, 2, 7, 4096):
        assert samples(spec, source, batch_size) == wanted
    encoder = kjt.Encoder(spec)
    features, dense = encoder([dict(zip(names[:4], row, strict=False)) for row in rows])
    assert list(zip(*bags(features).values(), dense.tolist(), strict=True)) == [each[:-1] for each in wanted]
    assert encoder.missing_keys["users"] == sum(row[0] not in users for row in rows)


JOINED = {
    "joins": [{"name": "items", "file": "items.csv", "on": "itemId"}],
    "features": [{"name": "item", "column": "itemId"}, {"name": "brand", "from": "items", "column": "maker"}],
    "tables": [{"name": "brand", "num_embeddings": 10, "embedding_dim": 2}],
}


def test_a_saved_model_needs_no_side_file_however_its_spec_is_passed():
    Path("specs").mkdir()
    Path("specs/spec.json").write_text(json.dumps(JOINED))
    Path("specs/items.csv").write_text("itemId,maker\n1,3\n2,4\n")
    ebc = kjt.EmbeddingBagCollection(
        [kjt.EmbeddingBagConfig(num_embeddings=10, embedding_dim=2, name="brand")]
    )
    kjt.save(ebc, "first.safetensors", "specs/spec.json")
    Path("specs/items.csv").unlink()
    kjt.save(kjt.load("first.safetensors"), "model.safetensors")
    saved = kjt.load("model.safetensors", mmap=True).spec
    for spec in (saved, copy.deepcopy(saved), saved | {"tables": []}, "model.safetensors"):
        features, _ = kjt.Encoder(spec)(
            [{"itemId": 2}, {"item": 1}, {"itemId": 5, "maker": 9}, {"itemId": 5}]
        )
        assert bags(features)["brand"] == [[4], [3], [9], []]
    changed = copy.deepcopy(saved)
    changed["features"][1]["buckets"] = 2
    for spec in (changed, pickle.loads(pickle.dumps(saved))):
        with pytest.raises(OSError, match=r"join 'items'.*items\.csv"):
            kjt.Encoder(spec)


def test_a_key_is_at_the_position_of_on_unless_it_is_stated():
    Path("side").write_text("3,1\n4,2\n")
    spec = {
        "header": False,
        "joins": [{"name": "side", "file": "side", "on": 1}],
        "features": [{"name": "a", "from": "side", "column": 0}],
    }
    assert next(kjt.Reader(spec, b"0,2\n0,1\n")).features.values().tolist() == [4, 3]


@pytest.mark.parametrize("key", [2**64 - 1, -5])
def test_a_side_file_of_json_names_its_faults(key):
    Path("side").write_text(f'{{"k": {key}, "a": 1}}\n' * 2)
    join = {"name": "side", "file": "side", "on": "k"}
    spec = {"features": [{"name": "a", "from": "side"}]}
    with pytest.raises(ValueError, match='for JSON lines, set "format"'):
        kjt.Encoder(spec | {"joins": [join]})
    with pytest.raises(ValueError, match=f"line 2 repeats the key '{key}' of line 1"):
        kjt.Encoder(spec | {"joins": [join | {"format": "jsonl"}]})


def test_threads_find_the_same_inverse_indices_and_missing_keys():
    rng = np.random.default_rng(0)
    Path("items.csv").write_bytes(csv(["itemId", "maker"], [(item, item % 7) for item in range(40_000)]))
    items = rng.integers(0, 50_000, 30_000)
    reader = kjt.Reader(JOINED, csv(["other", "itemId"], enumerate(items)), len(items))
    features = next(reader).features
    assert bags(features)["brand"] == [[item % 7] if item < 40_000 else [] for item in items]
    assert features.stride_per_key() == [len(items), len(set(np.minimum(items, 40_000)))]
    assert reader.counts.missing_keys == {"items": (items >= 40_000).sum()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": [{"name": "a", "from": "other"}]}, "no join has that name"),
        ({"joins": [{"name": "items", "on": "itemId"}]}, '"file" is required'),
        ({"joins": JOINED["joins"] * 2}, "twice"),
        (
            {"joins": [JOINED["joins"][0] | {"many": True}], "dense": [{"name": "p", "from": "items"}]},
            "one value",
        ),
        ({"labels": [{"name": "y", "from": "items"}]}, 'unknown field "from"'),
        ({"explode": {"column": "y"}, "labels": [{"name": "y"}]}, "label_separator"),
        ({"dense": [{"name": "p", "transform": "standardize", "mean": 0, "std": 0}]}, "above 0"),
        ({"features": [{"name": "t", "ids": "time"}]}, '"part" is required'),
        ({"features": [{"name": "t", "ids": "time", "part": "hour", "format": "%Y-%m-%d"}]}, "the hour"),
        ({"features": [{"name": "t", "ids": "time", "part": "day", "format": "epoch"}]}, "not unix"),
        ({"features": [{"name": "t", "columns": {"last": "a"}}]}, '"first" is required'),
    ],
)
def test_a_spec_that_cannot_work_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        kjt.Encoder(JOINED | {"tables": []} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [{"name": "y", "column": 1}]}, "must name it in the same way"),
        ({"features": [{"name": "all", "columns": {"first": "user"}}]}, "include that of"),
    ],
)
def test_nothing_reads_an_exploded_column_by_accident(change, message):
    explode = {"column": "shown", "split": " ", "label_separator": "-"}
    spec = {"header": True, "explode": explode, "features": [{"name": "user"}]} | change
    with pytest.raises(ValueError, match=message):
        list(kjt.Reader(spec, b"user,shown\n1,5-1 7-0\n", labels=True))


def test_a_bag_from_columns():
    source = b"user,a,b,c,d\n1,5,,6|7,8\n2,,,,\n"
    spec = {"features": [{"name": "x", "columns": {"first": "a", "last": "c"}, "split": "|"}]}
    assert [sample[0] for sample in samples(spec, source)] == [[5, 6, 7], []]
    spec["features"][0]["columns"] = {"first": "c", "last": "a"}
    with pytest.raises(ValueError, match="comes before"):
        samples(spec, source)
    rest = {"header": False, "separator": " ", "features": [{"name": "x", "columns": {"first": 1}}]}
    assert [sample[0] for sample in samples(rest, b"1 5 6\n2\n3 7 8 9 \n")] == [[5, 6], [], [7, 8, 9]]


@pytest.mark.parametrize("inside", [False, True])
def test_a_bag_from_flags(inside):
    feature = {"name": "x", "columns": {"first": "a"}}
    (feature["columns"] if inside else feature)["flags"] = True
    found = samples({"features": [feature]}, b"user,a,b,c\n7,1,0,True\n7,,1.0,no\n")
    assert [sample[0] for sample in found] == [[0, 2], [1]]
    with pytest.raises(ValueError, match="line 2, column 'a': 2 columns after it: 3 is not a boolean"):
        samples({"features": [feature]}, b"user,a,b,c\n7,1,0,3\n")


FORMS = {
    "unix": lambda time: time.timestamp(),
    "unix_ms": lambda time: int(time.timestamp()) * 1000 + 999,
    "iso": lambda time: time.astimezone(timezone(timedelta(minutes=-210))).isoformat(),
    "%d/%b/%Y:%H:%M:%S.%f %z": lambda time: time.strftime("%d/%b/%Y:%H:%M:%S.%f %z"),
    "%Y%m%d%H%M": lambda time: int(time.strftime("%Y%m%d%H%M")),
}
PARTS = {
    "hour": lambda t: t.hour,
    "weekday": datetime.weekday,
    "day": lambda t: t.day,
    "month": lambda t: t.month,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("offset", [0, -480, 330])
def test_times_agree_with_datetime(form, part, offset):
    rng = random.Random(0)
    times = [datetime.fromtimestamp(rng.randrange(-(2**32), 2**33), UTC) for _ in range(300)]
    feature = {"name": "a", "ids": "time", "format": form, "part": part, "utc_offset": offset}
    wanted = [[PARTS[part](time + timedelta(minutes=offset))] for time in times]
    assert ids(feature, "\n".join(str(FORMS[form](time)) for time in times)) == wanted
    requested, _ = kjt.Encoder({"features": [feature]})([{"a": FORMS[form](time)} for time in times])
    assert bags(requested)["a"] == wanted


@pytest.mark.parametrize(
    "text",
    ["2024-02-29 23:10", "2024-02-29T23:59:60.123456789Z", "20240229T231000", "2024-03-01T01:00:00+0200",
     "2024-02-29 23:00:00 UTC", "2024-02-29 22:00:00-01"],
)  # fmt: skip
def test_iso_times_as_programs_write_them(text):
    assert ids({"ids": "time", "part": "hour"}, text) == [[23]]


def test_a_pattern_reads_on_after_a_fraction():
    feature = {"ids": "time", "part": "hour", "format": "%I:%M:%S.%f %p"}
    assert ids(feature, "01:02:03.456 PM\n12:02:03.4 AM\n12:00:00.0 PM") == [[13], [0], [12]]


@pytest.mark.parametrize(
    ("form", "text", "message"),
    [
        ("iso", "2023-02-29", "not a time"),
        ("iso", "2023-01-01 24:00", "not a time"),
        ("iso", "2023-01-01 10:00 PST", "not a time"),
        ("iso", "1700000000", "unix"),
        ("unix", "1700000000000", "unix_ms"),
        ("unix", "2023-01-01", "iso"),
        ("%d.%m.%Y", "31.04.2023", "not a time"),
        ("%d.%m.%Y", "30.04.2023 10:00", "not a time"),
    ],
)
def test_what_is_no_time_is_refused(form, text, message):
    with pytest.raises(ValueError, match=message):
        ids({"ids": "time", "part": "day", "format": form}, text)


@pytest.mark.parametrize(
    ("form", "part", "text", "wanted"),
    [
        ("%H%M", "hour", "0130", 1),
        ("%H%M%S", "hour", "000005", 0),
        ("%H%M%S.%f", "hour", "013000.5", 1),
        ("%y%m%d%H", "month", "01110203", 11),
        ("%y%m%d", "weekday", "000101", 5),
        ("%m%d", "day", "0111", 11),
        ("%d%m%Y", "day", "01112024", 1),
        ("%4Y%2m%2d", "day", "20240305", 5),
        ("%Y%m%d%H%M%S%f", "day", "20240305235959999", 5),
        ("iso", "day", "20240305", 5),
    ],
)
def test_a_time_has_one_id_as_text_and_as_a_number(form, part, text, wanted):
    number = float(text) if "." in text else int(text)
    spellings = [text, number, str(number), *([float(number)] if number < 2**53 else [])]
    encoder = kjt.Encoder({"features": [{"name": "a", "ids": "time", "format": form, "part": part}]})
    assert bags(encoder([{"a": each} for each in spellings])[0])["a"] == [[wanted]] * len(spellings)


@pytest.mark.parametrize("form", ["%H%M%S%f", "%-H%-M", "%H.%M"])
def test_a_number_that_cannot_keep_a_time_is_refused(form):
    encoder = kjt.Encoder({"features": [{"name": "a", "ids": "time", "format": form, "part": "hour"}]})
    with pytest.raises(ValueError, match="store the column as text"):
        encoder([{"a": 111}])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "%H:%M %10s"}, "cannot have %s"),
        ({"format": "%H %3Z"}, "cannot have %s"),
        ({"format": "%H %Q"}, "cannot have '%Q'"),
        ({"format": "%H %:z"}, "cannot have '%:'"),
        ({"format": "%H %"}, "cannot have '%'"),
        ({"format": "%H %f %f"}, "only one %f"),
        ({"format": "%H:%M %p"}, "%p needs %I"),
        ({"format": "%F %I:%M %z", "part": "day"}, "%I needs %p"),
        ({"format": "%d/%m %H %z", "part": "day"}, "a whole date"),
        ({"format": "%m", "part": "month", "utc_offset": -60}, "a whole date"),
    ],
)
def test_a_pattern_that_would_be_misread_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        kjt.Encoder({"features": [{"name": "a", "ids": "time", "part": "hour"} | fields]})


@pytest.mark.parametrize("part", ["day", "month"])
def test_the_calendar_holds_for_a_whole_cycle_and_at_its_ends(part):
    days = np.r_[-719162:-719000, -100000:50000, 2932800:2932897]
    dates = (days - 1).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    wanted = (dates - months).astype(int) + 1 if part == "day" else months.astype(int) % 12 + 1
    feature = {"name": "a", "ids": "time", "format": "unix", "part": part, "utc_offset": -1}
    assert np.array_equal(kjt.Encoder({"features": [feature]})([{"a": days * 86400}])[0].values(), wanted)


@pytest.mark.parametrize(
    ("form", "line"), [("libsvm", b"0 2:1 22:0.5 7"), ("libffm", b"0 0:2:1 0:22:0.5 0:7")]
)
@pytest.mark.parametrize("kind", ["int", "hash"])
def test_a_request_gives_the_weights_of_a_sparse_row(form, line, kind):
    spec = {"format": form, "features": [{"name": "a", "column": 1, "ids": kind, "buckets": 1000}]}
    [wanted] = bags(next(kjt.Reader(spec, line)).features)["a"]
    assert [weight for _, weight in wanted] == [1, 0.5, 1]
    fields = [
        " 2:1\t22:0.5  7",
        ["2", "22:0.5", 7],
        {2: 1, 22: 0.5, 7: 1},
        {"2": 1, np.int32(22): 0.5, 7.0: 1},
    ]
    encoder = kjt.Encoder(spec)
    assert bags(encoder([{"a": field} for field in [*fields, {}]])[0])["a"] == [wanted] * 4 + [[]]
    for field, message in [("0:2:1", "ID:VALUE"), ("2:", "no weight"), ({2: np.nan}, "finite weight")]:
        with pytest.raises(ValueError, match=message):
            encoder([{"a": field}])


def test_weights_in_a_request_need_a_weighted_spec():
    with pytest.raises(ValueError, match='not "weighted"'):
        kjt.Encoder({"features": [{"name": "a"}]})([{"a": {2: 0.5}}])


def test_a_dense_column_takes_no_weight():
    spec = {"weighted": True, "features": [{"name": "a"}], "dense": [{"name": "b"}]}
    with pytest.raises(ValueError, match="takes no weight"):
        kjt.Encoder(spec)([{"b": {2: 0.5}}])


def test_a_model_is_known_as_a_spec_by_its_bytes():
    spec = {"features": [{"name": "a"}], "tables": [{"name": "a", "num_embeddings": 9, "embedding_dim": 2}]}
    kjt.init(spec, "m0")
    assert bags(next(kjt.Reader("m0", b"a\n3\n")).features) == {"a": [[3]]}


def test_thresholds_and_standardising():
    spec = {
        "labels": [{"name": "a", "threshold": 0.7, "default": 1}],
        "dense": [{"name": "a", "transform": "standardize", "mean": 0.5, "std": 0.25, "default": 0.5}],
    }
    rows = next(kjt.Reader(spec, b"a,b\n0.7,1\n0.69,1\n,1\n1,1\n", labels=True))
    assert rows.labels.ravel().tolist() == [1, 0, 1, 1]
    np.testing.assert_allclose(rows.dense.ravel(), [0.8, 0.76, 0, 2], rtol=1e-6)


def test_a_folder_is_its_parts_in_name_order():
    parts = {"b.csv": "a,b\n4,0\n", "a/2.csv": "b;a\n0;3\n", "a/1.csv": "a,b\n1,0\n2,0", "a/3.csv": ""}
    Path("log/a").mkdir(parents=True)
    with pytest.raises(OSError, match="no parts"):
        samples({"features": [{"name": "a"}]}, "log")
    for name, text in (parts | {"_SUCCESS": "x", ".b.csv.crc": "x"}).items():
        Path("log", name).write_text(text)
    batches = list(kjt.Reader({"features": [{"name": "a"}]}, "log", 3))
    assert [(rows.features.values().tolist(), rows.lines.tolist()) for rows in batches] == [
        ([1, 2, 3], [2, 3, 2]),
        ([4], [2]),
    ]
    Path("log/c.csv").write_text("a,b\nx,0\n")
    with pytest.raises(ValueError, match=r"log/c\.csv: line 2"):
        samples({"features": [{"name": "a"}]}, "log")


def folder_of(*parts):
    Path("log").mkdir()
    for number, text in enumerate(parts):
        Path("log", str(number)).write_text(text)
    return "log"


@pytest.mark.parametrize(
    ("header", "column", "parts", "message"),
    [
        (False, {"column": 1}, ["1,2\n", "1,3,4\n"], "have 3 columns, but those of earlier parts have 2"),
        (True, {"column": 1}, ["a,b\n1,2\n", "b,a\n2,1\n"], "other names"),
        (True, {"columns": {"first": "a", "last": "c"}}, ["a,b,c\n1,2,3\n", "a,c,b\n1,3,2\n"], "other names"),
    ],
)
def test_parts_must_agree_where_order_matters(header, column, parts, message):
    spec = {"header": header, "features": [{"name": "x"} | column]}
    with pytest.raises(ValueError, match=f"log/1: .*{message}"):
        list(kjt.Reader(spec, folder_of(*parts)))
    Path("log/1").write_text(parts[0].upper())
    assert (
        bags(next(kjt.Reader(spec, "log")).features)["x"]
        == bags(next(kjt.Reader(spec, "log/0")).features)["x"] * 2
    )


@pytest.mark.parametrize("place", range(3))
def test_a_json_key_need_only_be_in_some_part(place):
    parts = ['{"a": 1}\n', "\n"]
    parts.insert(place, '{"a": 1, "rare": 7}\n')
    spec = {"format": "jsonl", "features": [{"name": "a"}, {"name": "rare"}]}
    assert next(kjt.Reader(spec, folder_of(*parts))).features.values().tolist() == [1, 1, 7]
    spec["features"].append({"name": "never"})
    with pytest.raises(ValueError, match="no column is named 'never' in this part or any before it"):
        list(kjt.Reader(spec, "log"))


def test_a_label_may_be_any_boolean_word():
    rows = next(kjt.Reader({"labels": [{"name": "a"}]}, b"a,b\nYes,1\nn,1\nT,1\n", labels=True))
    assert rows.labels.ravel().tolist() == [1, 0, 1]
