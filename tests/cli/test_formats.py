"""JSON lines, libsvm, libffm, longer separators and rows of any length."""

import json
import random
from pathlib import Path

import pytest


def hashed(name, **fields):
    return {"name": name, "ids": "hash", "all_bits": True} | fields


def at(column, **fields):
    return {"name": f"c{column}", "column": column} | fields


def jsonl(*features, **fields):
    return {
        "format": "jsonl",
        "features": [{"name": f} if isinstance(f, str) else f for f in features],
    } | fields


class Reader:
    def __init__(self, kjt):
        self.kjt = kjt

    def command(self, spec, text, options):
        Path("spec.json").write_text(json.dumps(spec))
        Path("rows").write_bytes(text.encode())
        return "batch", "spec.json", "rows", "--batch-size", 10**6, *options

    def batch(self, spec, text, *options):
        return json.loads(self.kjt.succeeds(*self.command(spec, text, options)).stdout)

    def bags(self, spec, text, *options):
        """Those of the first feature, and then those of the next."""
        batch = self.batch(spec, text, *options)
        values = iter(batch["values"])
        return [[next(values) for _ in range(length)] for length in batch["lengths"]]

    def error(self, spec, text, *options):
        result = self.kjt.run(*self.command(spec, text, options))
        assert result.returncode > 0
        return result.stderr.decode()


@pytest.fixture
def read(kjt):
    return Reader(kjt)


# ---- The same rows in every format ----


@pytest.mark.parametrize("threads", [1, 3])
def test_json_gives_the_batch_of_the_same_csv(read, threads):
    rng = random.Random(1)
    spec = {
        "labels": [{"name": "click"}],
        "dense": [{"name": "price"}],
        "features": [{"name": "user.id", "all_bits": True}, hashed("word"), hashed("seen", split="|")],
    }
    table, lines = ["click,price,user.id,word,seen"], []
    for _ in range(3000):
        click, price = rng.random() < 0.5, rng.choice([None, rng.random() * 1e-7, -3, 2.5e20])
        user = rng.choice([-(2**63), 2**64 - 1, 2**53 + 1, 0, rng.getrandbits(64)])
        word = rng.choice(["", "é", "e\u0301", "😀\\/", "a\tb", "long " * 9, 12, 12.0])
        seen = [rng.getrandbits(40) for _ in range(rng.randrange(3))]
        table.append(f"{click},{price or ''},{user},{word},{'|'.join(map(str, seen))}")
        members = [
            ("click", click),
            ("price", price),
            ("word", word),
            ("seen", seen),
            ("x", {"y": [[], {}, '"']}),
        ]
        members.append(rng.choice([("user", {"age": 1, "id": user}), ("user.id", user)]))
        rng.shuffle(members)
        row = {key: value for key, value in members if value is not None or rng.random() < 0.5}
        lines.append(json.dumps(row, ensure_ascii=rng.random() < 0.5))
    options = "--labels", "--dense", "--threads", threads
    expected = read.batch(spec, "\n".join(table), *options)
    assert read.batch(spec | {"format": "jsonl"}, "\n".join(lines), *options) == expected


@pytest.mark.parametrize(("name", "fields"), [("libsvm", 1), ("libffm", 3)])
def test_sparse_rows_give_the_batch_of_the_same_csv(read, name, fields):
    rng = random.Random(2)
    features = [at(n + 1, split=" ", weight_separator=":") for n in range(fields)]
    spec = {"header": False, "labels": [at(0)], "features": features}
    table, lines = [], []
    for label in rng.choices([0, 1], k=3000):
        entries = [
            (rng.randrange(fields), f"{rng.getrandbits(30)}:{rng.choice([1, 1, 0.25])}") for _ in range(3)
        ]
        table.append(
            ",".join([str(label), *(" ".join(e for f, e in entries if f == n) for n in range(fields))])
        )
        lines.append(" ".join([["-1", "+1"][label], *(f"{f}:{e}" if fields > 1 else e for f, e in entries)]))
    expected = read.batch(spec, "\n".join(table), "--labels")
    assert read.batch(spec | {"format": name}, "\n".join(lines), "--labels", "--threads", 3) == expected
    plain = spec | {"format": name, "features": [at(n + 1) for n in range(fields)]}
    assert read.batch(plain, "\n".join(lines), "--labels") == expected


# ---- JSON lines ----


def test_json_is_broken_exactly_where_python_finds_it_so(read):
    rng = random.Random(3)
    sound = '{"x": [0, -1.5e+3, true, null, {"y": "a\\u00e9\\n"}, [], {}], "a": 10, "z": false}'
    lines, good = [sound], [1]
    for number in range(2, 5000):
        place = rng.randrange(sound.index('"a"') - 1)
        new = rng.choice(["", *'{}[],:"\\0.eE+-u \tx\x01'])
        lines.append(sound[:place] + new + sound[place + rng.randrange(2) :])
        try:
            json.loads(lines[-1])
        except ValueError:
            continue
        good.append(number)
    assert 500 < len(good) < 4500
    assert read.batch(jsonl("a"), "\n".join(lines), "--skip-bad-rows", "--lines")["lines"] == good


@pytest.mark.parametrize(
    ("feature", "text", "bags"),
    [
        (
            "a",
            '\ufeff{"a":1}\r\n\r\n \n\ufeff { "a" : [ 2 , null , "3" ] } \r{"a":NaN}\n{}',
            [[1], [2, 3], [], []],
        ),
        ("a", '{"a":true}\n{"a":12.0}\n{"a":1e3}\n{"\\u0061":-4}', [[1], [12], [1000], [-4]]),
        ("userid", '{" UserId":1}', [[1]]),
        ("id", '{"ID":1,"id":2}', [[2]]),
        ("a.x", '{"A":{"x":1},"a":{"x":2}}', [[2]]),
        ("a.b.c", '{"a":{"b.c":1}}\n{"a.b":{"c":2}}\n{"a":null}', [[1], [2], []]),
        ("a.b", '{"a":[{"b":1},{},null,{"b":2,"c":[[3]]}]}\n{"a":[]}', [[1, 2], []]),
        ("a", '{"a":1,"b":2,"b":"\\ud800"}', [[1]]),
        ({"name": "a", "ids": "hex"}, '{"a":"10"}\n{"a":10}\n{"a":["10",10]}', [[16], [10], [16, 10]]),
        (
            {"name": "a", "columns": {"first": "b", "last": "c"}},
            '{"a":1,"b":2,"c":3}\n{"c":4,"b":5}',
            [[2, 3], [5, 4]],
        ),
        ("a", '{"a":1,"b":' + "[" * 127 + "]" * 127 + "}", [[1]]),
    ],
)
def test_json_values(read, feature, text, bags):
    assert read.bags(jsonl(feature), text) == bags


def test_ids_and_weights_pair_up_through_an_array_of_objects(read):
    spec = jsonl({"name": "a.id", "weight_column": "a.w"})
    batch = read.batch(spec, '{"a":[{"w":9},{"id":1,"w":2},{"w":3,"id":4},{"w":9}]}')
    assert (batch["values"], batch["weights"]) == ([1, 4], [2, 3])
    assert "an id has no weight" in read.error(spec, '{"a":[{"id":1},{"id":2,"w":3}]}')


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a":{"b":{}}}', "column 'a.b': it holds an object"),
        ('{"a":{"b":[[1]]}}', "arrays inside an array"),
        ('{"a":[{"b":[1]}]}', "arrays inside an array"),
        ('{"a":[[{"b":1}]]}', "arrays inside an array"),
        ('{"a":{"b":1,"b":1}}', "repeated"),
        ('{"a":{"b":1},"a":{}}', "repeated"),
        ('{"a.b":1,"a":[{"b":1}]}', "repeated"),
        ('{"a":[{"b":1}],"a.b":1}', "repeated"),
        ('{"a.b":"\\ud83d"}', "half of a surrogate pair"),
        ('{"a.b":18446744073709551616}', "does not fit in 64 bits"),
        ('{"a.b":1} {"a.b":2}', "byte 11: text follows"),
        ('{"a.b":1,}', "a key in double quotes"),
        ('{"a.b":"1', "the line ends where a string is open"),
        ("[1]", "must be an object"),
        ('{"x":' + "[" * 128 + "]" * 128 + "}", "limit of 128"),
    ],
)
def test_bad_json_rows(read, line, cause):
    text = f'{{"a.b":7}}\n{line}\n{{"a.b":8}}\n'
    message = read.error(jsonl("a.b"), text)
    assert "rows: line 2" in message
    assert cause in message
    assert read.bags(jsonl("a.b"), text, "--skip-bad-rows") == [[7], [8]]


@pytest.mark.parametrize(
    ("text", "way_out"),
    [('[{"a":1}]', "jq -c '.[]'"), ('[\n  {"a":1}\n]', "jq -c '.[]'"), ('{\n  "a": 1\n}\n', "jq -c . ")],
)
def test_other_json_is_refused_whole(read, text, way_out):
    assert way_out in read.error(jsonl("a"), text, "--skip-bad-rows")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_key_may_come_late_but_must_come(read, threads):
    many = '{"user_id":1,"tag1":2}\n' * 20000
    assert read.bags(jsonl("tag2"), many + '{"Tag2":5}\n' + many, "--threads", threads)[20000] == [5]
    assert "no column is named 'tag2': the file has 'user_id'" in read.error(
        jsonl("tag2"), many, "--threads", threads
    )
    for slip in "userId", "usre_id", "user_ids":
        assert "but one is named 'user_id'" in read.error(jsonl(slip), many)
    rest = jsonl({"name": "r", "columns": {"first": "tag1"}})
    assert "line 20001, column 'tag2'" in read.error(rest, many + '{"tag2":5}', "--threads", threads)


def test_an_empty_file_of_json_has_no_samples(read, kjt):
    assert kjt(*read.command(jsonl("a"), "", ())) == ""


# ---- libsvm and libffm ----

SVM = {"format": "libsvm", "labels": [at(0)], "features": [at(1)]}
FFM = SVM | {"format": "libffm", "features": [at(1), at(3)]}


def test_libsvm_as_people_write_it(read):
    batch = read.batch(
        SVM, "# title\n+1 qid:7\t3:.5   4 5:2# note\r\n\n-1.0 \n-2.5 6:1e1", "--labels", "--lines"
    )
    assert (batch["lengths"], batch["values"], batch["weights"]) == ([3, 0, 1], [3, 4, 5, 6], [0.5, 1, 2, 10])
    assert (batch["labels"], batch["lines"]) == ([[1], [0], [-2.5]], [2, 4, 5])


def test_labels_that_are_not_read_may_be_several_or_cut_out(read):
    assert read.bags(SVM, "1,2 3:1\n1, 2 4:1\n 5:1\n") == [[3], [4], [5]]
    assert read.bags(SVM, "3:1 4:1\n5 6\n", "--unlabeled") == [[3, 4], [5, 6]]
    assert read.bags(FFM, "2:3:1 9:9:9 0:4:1\n", "--unlabeled") == [[4], [3]]


@pytest.mark.parametrize(
    ("spec", "text", "option", "cause"),
    [
        (SVM, "1,2 3:1", "--labels", "several labels"),
        (SVM, "3:1 4:1", "--lines", "use --unlabeled"),
        (SVM, "1 4:1", "--unlabeled", "looks like a label"),
        (SVM, "1 4:", "--lines", "'4:' is not ID:VALUE"),
        (SVM, "1 0:4:1", "--lines", '"libffm"'),
        (SVM, "1 4:x", "--lines", "the weight 'x'"),
        (FFM, "1 a:4:1", "--lines", "is not FIELD:ID:VALUE"),
        (SVM | {"features": [at(2)]}, "1 4:1", "--lines", "there is no column 2"),
        (FFM | {"dense": [at(2)]}, "1 1:4:1", "--dense", "cannot be a dense column"),
        (
            FFM | {"features": [{"name": "r", "columns": {"first": 1}}]},
            "1 65536:1:1",
            "--lines",
            "limit of 65535",
        ),
    ],
)
def test_bad_sparse_rows(read, spec, text, option, cause):
    assert cause in read.error(spec, text, option)


def test_a_spec_without_weights_never_drops_one(read):
    spec = {"header": False, "features": [at(1)]}
    assert read.bags(spec, "1 3:1 4:1.0", "--input-format", "libsvm") == [[3, 4]]
    assert "'4:2' has a value other than 1" in read.error(spec, "1 3:1 4:2", "--input-format", "libsvm")


# ---- Separators ----

THREE = {"header": False, "features": [at(0), at(1), at(2)]}


@pytest.mark.parametrize("separator", ["::", " ", "<SEP>", "→", ", ", " | ", "\t\t"])
def test_stated_separators(read, separator):
    text = '1,"",3\n4,5,6\n'.replace(",", separator)
    bags = [[1], [4], [], [5], [3], [6]]
    assert read.bags(THREE | {"separator": separator}, text) == bags
    assert read.bags(THREE, text, "--separator", separator) == bags


@pytest.mark.parametrize("separator", ["::", " "])
def test_rare_separators_are_found(read, separator):
    assert read.bags(THREE, "1,2,3\n".replace(",", separator)) == [[1], [2], [3]]
    assert read.bags({"features": [{"name": "b"}, {"name": "a"}]}, "a,b\n1,2\n".replace(",", separator)) == [
        [2],
        [1],
    ]


def test_spaces_in_one_column_are_not_taken_for_separators(read):
    assert "'1 234' is not an integer" in read.error({"header": False, "features": [at(0)]}, "1 234\n2 345\n")


def test_runs_of_spaces_merge_only_if_the_rows_do_not_read_otherwise(read):
    spec = THREE | {"separator": " "}
    assert read.bags(spec, "1  3\n 5 6\n7 8 9  \n") == [[1], [], [7], [], [5], [8], [3], [6], [9]]
    assert read.bags(spec, "  1   2 3\n100 200 6 \n") == [[1], [100], [2], [200], [3], [6]]


@pytest.mark.parametrize("separator", ["", "comma", "\\s+", ":" * 17, ':"', ":\n"])
def test_what_is_no_separator(read, separator):
    assert "separator" in read.error(THREE | {"separator": separator}, "1,2,3\n")


# ---- Rows of any length ----


def history(first, header):
    return {"header": header, "features": [at(0), {"name": "seen", "columns": {"first": first}}]}


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
@pytest.mark.parametrize(
    ("first", "header"), [(1, ""), (1, "user\n"), (1, "user,seen\n"), ("seen", "user,seen\n")]
)
def test_rows_of_any_length(read, separator, first, header):
    text = (header + "1,2,3,4,5,6,\n7\n8,9,10,11,12,13\n" * 1000).replace(",", separator)
    bags = [[1], [7], [8]] * 1000 + [[2, 3, 4, 5, 6], [], [9, 10, 11, 12, 13]] * 1000
    assert read.bags(history(first, bool(header)), text, "--threads", 2) == bags


def test_histories_between_runs_of_spaces(read):
    assert read.bags(history(1, False), " 1  2 3  \n10 4\n") == [[1], [10], [2, 3], [4]]


def test_a_row_of_any_length_still_needs_the_columns_before_the_rest(read):
    message = read.error(history(2, False), "1,2,3\n4\n")
    assert "line 2" in message
    assert "at least 2" in message


def test_the_separator_of_rows_of_any_length_is_not_guessed_blindly(read):
    spec = {"header": False, "features": [hashed("all", columns={"first": 0})]}
    assert "give --separator" in read.error(spec, "a^b\nc\n")
    assert "choose with --separator" in read.error(spec, "a b,c\n")


def test_thousands_of_keys_are_read_or_refused(read):
    names = [f"group{i % 70}.key{i}" for i in range(5000)]
    row = {f"group{g}": {f"key{i}": i for i in range(g, 5000, 70)} for g in range(70)}
    assert read.bags(jsonl(*names), json.dumps(row)) == [[i] for i in range(5000)]
    late = [{"name": f"f{i}", "column": f"absent{i // 2}"} for i in range(5000)]
    assert "no column is named 'absent0'" in read.error(jsonl(*late), json.dumps(row))


def test_a_file_of_another_format_is_refused_with_the_option(read):
    assert "--input-format" in read.error(jsonl("a"), "a\n1\n")
    assert "--input-format jsonl" in read.error({"features": [{"name": "a"}]}, '{"a": 1}\n')
    assert "--input-format" in read.error(jsonl("a", format="parquet"), "a\n1\n")


@pytest.mark.usefixtures("_needs_rank")
@pytest.mark.parametrize(
    ("head", "row", "options"),
    [("", '{"y": %d, "a": %d}\n', ["--input-format", "jsonl"]), ("y;a\n", "%d;%d\n", ["--separator", ";"])],
)
def test_a_model_keeps_the_options_that_its_log_was_read_with(kjt, head, row, options):
    Path("spec.json").write_text(json.dumps({"labels": [{"name": "y"}], "features": [hashed("a")]}))
    Path("log").write_text(head + "".join(row % (i % 2, i % 6) for i in range(200)))
    kjt.succeeds("train", "log", "--spec", "spec.json", "--epochs", 1, "-o", "model", *options)
    assert kjt("predict", "model", "log") == kjt("predict", "model", "log", *options)


def test_a_time_ignores_the_leap_seconds_of_the_zone(read, monkeypatch):
    monkeypatch.setenv("TZ", "right/UTC")
    assert read.bags(jsonl({"name": "t", "ids": "time", "part": "day"}), '{"t": "2024-03-01T00:00:10"}') == [
        [1]
    ]
