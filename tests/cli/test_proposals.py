"""Proposals for made-up rows in the layouts of public recommender data sets, and for what is no table."""

import gzip
import json
import random
import time
from pathlib import Path

import pytest

R = random.Random()
GENRES = ["Drama", "War", "Comedy", "Sci-Fi", "Horror", "Crime"]
WORDS = [f"{a}{b}{c}" for a in "bdklmnprst" for b in "aeiou" for c in ("n", "ra", "lo", "st", "ck")]


@pytest.fixture(autouse=True)
def _seeded():
    R.seed(1)


def n(low, high=None):
    return R.randint(low, high) if high is not None else R.randint(1, low)


def bit(share=0.3):
    return int(R.random() < share)


def stars():
    return R.choice([1, 2, 3, 3, 4, 4, 4, 5, 5])


def count():
    return int(R.lognormvariate(2, 1.5))


def unix():
    return n(1_400_000_000, 1_420_000_000)


def when(pattern):
    return time.strftime(pattern, time.gmtime(unix()))


def code(digits=8, kinds=40):
    return f"{random.Random(n(kinds) + digits).getrandbits(4 * digits):0{digits}x}"


def prose(length=12):
    return " ".join(R.choices(WORDS, k=length)).capitalize()


def some(split, item, most=6):
    return split.join(str(item()) for _ in range(n(most)))


def genres(split):
    return split.join(R.sample(GENRES, n(3)))


def write(name, row, separator=",", header=None, rows=400, encoding="utf-8"):
    """row takes its number from 1, and gives a line, a dict or cells."""
    made = [row(i + 1) for i in range(rows)]
    lines = [json.dumps(r) if isinstance(r, dict) else separator.join(map(str, r)) for r in made]
    text = "\n".join([header.replace(",", separator), *lines] if header else lines)
    Path(name).write_text(text + "\n", encoding=encoding)


def describe(feature):
    shape = "[]" if "columns" in feature else f"[{feature['split']}]" if "split" in feature else ""
    return feature["name"] + shape


class Proposed:
    """A proposal that has read its file."""

    def __init__(self, kjt, *arguments):
        self.reasons = kjt.succeeds("spec", *arguments, "-o", "spec.json").stderr.decode()
        self.spec = json.loads(Path("spec.json").read_text())
        kjt.succeeds("batch", "spec.json", arguments[0], "--dense", "--labels")
        parts = (self.spec.get(key, []) for key in ("labels", "dense", "features"))
        self.summary = " / ".join(" ".join(map(describe, part)) or "-" for part in parts)


def amazon_review(_):
    return {
        "reviewerID": f"A{code(12).upper()}",
        "asin": f"B00{n(100, 160)}X",
        "helpful": [n(0, 3), n(3, 9)],
        "reviewText": prose(30),
        "overall": float(stars()),
        "summary": prose(3),
        "unixReviewTime": (day := unix() // 86400 * 86400),
        "reviewTime": time.strftime("%m %d, %Y", time.gmtime(day)),
    }


def yelp_review(i):
    ids = {"review_id": f"r-{i}_x", "user_id": f"u{code()}", "business_id": f"b{code()}"}
    return ids | {"stars": stars(), "useful": count(), "text": prose(), "date": when("%Y-%m-%d %H:%M:%S")}


def kuairand_row(_):
    second = unix()
    day = time.strftime("%Y%m%d", time.gmtime(second))
    return n(50), n(300), day, second * 1000, bit(), bit(), bit(), bit(), count() * 99, count() * 999, n(0, 4)


def mind_row(i):
    shown = some(" ", lambda: f"N{n(90)}-{bit()}")
    history = some(" ", lambda: f"N{n(90)}") if bit(0.9) else ""
    return i, f"U{n(60)}", when("%-m/%-d/%Y %-I:%M:%S %p"), history, shown


def avazu_row(_):
    return R.getrandbits(64), bit(), when("%y%m%d%H"), n(1001, 1012), n(0, 2), code(), code(), n(15000, 15040)


def alimama_row(_):
    return n(90), unix(), n(200), f"43054{n(2)}_1007", 1 - (click := bit()), click


def ipinyou_row(i):
    tags = some(",", lambda: n(10000, 10040)) if bit(0.8) else "null"
    return bit(), f"{i * 7919:032x}", when("%Y%m%d%H%M%S") + "123", n(30), n(200, 300), tags


# name: (header, separator, row, labels / dense / features)
LAYOUTS = {
    "movielens_100k": (
        None,
        "\t",
        lambda _: (n(90), n(160), stars(), unix()),
        "c2 / - / c0 c1 c3_hour c3_weekday",
    ),
    "movielens_1m": (
        None,
        "::",
        lambda i: (i // 20, n(160), stars(), unix()),
        "c2 / - / c0 c1 c3_hour c3_weekday",
    ),
    "movielens_latest": (
        "userId,movieId,rating,timestamp",
        ",",
        lambda _: (n(90), n(160), n(10) / 2, unix()),
        "rating / - / userId movieId timestamp_hour timestamp_weekday",
    ),
    "criteo": (
        None,
        "\t",
        lambda _: (bit(), count(), n(-2, 9), n(0, 2), code(), code()),
        "c0 / c1 c2 c3 / c4 c5",
    ),
    "names_like_their_codes": (
        "click,c0,c1",
        ",",
        lambda _: (bit(), f"v{n(90)}", f"v{n(90)}"),
        "click / - / c0 c1",
    ),
    "avazu": (
        "id,click,hour,C1,banner_pos,site_id,site_domain,C14",
        ",",
        avazu_row,
        "click / - / hour_hour hour_weekday C1 banner_pos site_id site_domain C14",
    ),
    "amazon_reviews": (None, "", amazon_review, "overall / - / reviewerID asin unixReviewTime_weekday"),
    "amazon_ratings": (
        None,
        ",",
        lambda _: (f"A{code(12)}", f"0{n(10**8, 10**8 + 90)}", f"{stars()}.0", unix() // 86400 * 86400),
        "c2 / - / c0 c1 c3_weekday",
    ),
    "yelp": (None, "", yelp_review, "stars / - / user_id business_id date_hour date_weekday"),
    "mind": (None, "\t", mind_row, "label / - / c1 c2_hour c2_weekday c3[ ] c4"),
    "taobao_behaviour": (
        None,
        ",",
        lambda _: (n(40), n(5_000_000), n(30) * 999, R.choice(["pv", "buy", "cart"]), unix()),
        "- / - / c0 c1 c2 c3 c4_hour c4_weekday",
    ),
    "alimama": (
        "user,time_stamp,adgroup_id,pid,nonclk,clk",
        ",",
        alimama_row,
        "clk / - / user time_stamp_hour time_stamp_weekday adgroup_id pid",
    ),
    "kuairand": (
        "user_id,video_id,date,time_ms,is_click,is_like,is_hate,long_view,play_time_ms,duration_ms,tab",
        ",",
        kuairand_row,
        "is_click / duration_ms / user_id video_id time_ms_hour time_ms_weekday tab",
    ),
    "kuairec": (
        "user_id,video_id,play_duration,video_duration,watch_ratio",
        ",",
        lambda _: (n(50), n(90), count(), count(), R.random() * 3),
        "watch_ratio / video_duration / user_id video_id",
    ),
    "tenrec": (
        "user_id,item_id,click,follow,like,video_category,watching_times,gender,age,hist_1,hist_2,hist_3",
        ",",
        lambda _: (
            n(50),
            n(90),
            bit(),
            bit(),
            bit(),
            R.choice([0, 1, "\\N"]),
            count(),
            n(0, 2),
            n(7),
            n(90),
            n(90),
            n(90),
        ),
        "click / - / user_id item_id video_category gender age hist_1[]",
    ),
    "recbole": (
        "item_id:token,release_year:token,class:token_seq,price:float",
        "\t",
        lambda i: (i, n(1950, 2000), genres(" "), n(9)),
        "- / price / item_id release_year class[ ]",
    ),
    "book_crossing": (
        '"User-ID","ISBN","Book-Rating"',
        ";",
        lambda _: (f'"{n(90)}"', f'"03{n(99)}5104X"', f'"{bit() * n(10)}"'),
        "Book-Rating / - / User-ID ISBN",
    ),
    "lastfm_plays": (
        None,
        "\t",
        lambda _: (code(40), code(32), R.choice(['"weird" al', 'the 12" band', "abba"]), count()),
        "c3 / - / c0 c1 c2",
    ),
    "lightgcn": (None, " ", lambda i: (i - 1, some(" ", lambda: n(0, 900), 30)), "- / - / c0 c1[]"),
    "frappe_libsvm": (
        None,
        " ",
        lambda _: (R.choice([-1, 1]), f"{n(50)}:1", f"{n(51, 99)}:1"),
        "c0 / - / c1",
    ),
    "libffm": (None, " ", lambda _: (bit(), f"0:{n(50)}:1", f"1:{n(51, 99)}:0.5"), "c0 / - / c1 c2"),
    "retailrocket": (
        "timestamp,visitorid,event,itemid,transactionid",
        ",",
        lambda i: (unix() * 1000, n(90), R.choice(["view", "addtocart"]), n(90), i if bit(0.05) else ""),
        "- / - / timestamp_hour timestamp_weekday visitorid event itemid",
    ),
    "yoochoose": (
        None,
        ",",
        lambda i: (i // 4, when("%Y-%m-%dT%H:%M:%S.277Z"), 214_536_500 + n(90), R.choice([0, 0, 3, "S"])),
        "- / - / c0 c1_hour c1_weekday c2 c3",
    ),
    "h_and_m": (
        "t_dat,customer_id,article_id,price,sales_channel_id",
        ",",
        lambda _: (when("%Y-%m-%d"), code(64), f"0{663_713_000 + n(90)}", R.random() / 10, n(2)),
        "- / price / t_dat_weekday customer_id article_id sales_channel_id",
    ),
    "ipinyou": (
        "click,bidid,timestamp,region,slotwidth,usertag",
        "\t",
        ipinyou_row,
        "click / slotwidth / timestamp_hour timestamp_weekday region usertag[,]",
    ),
    "all_text_without_a_header": (
        None,
        ",",
        lambda _: (R.choice(WORDS[:30]), R.choice(GENRES)),
        "- / - / c0 c1",
    ),
    "label_last_without_a_header": (
        None,
        ",",
        lambda _: (f"u{n(50)}", n(90), n(9), bit()),
        "c3 / - / c0 c1 c2",
    ),
    "label_with_an_odd_name": (
        "uid,gender,kind,ok",
        ",",
        lambda _: (n(50), bit(), n(9), bit()),
        "ok / - / uid gender kind",
    ),
    "lists_and_ranges": (
        "a,b,c,fans_range,same",
        "\t",
        lambda _: (
            some("^", lambda: n(40)),
            [n(40), n(40)],
            json.dumps(R.sample(GENRES, 2)),
            R.choice(["[1,10)", "[10,99)", "0"]),
            7,
        ),
        "- / - / a[^] b[,] c[,] fans_range",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gets_its_proposal(kjt, layout):
    header, separator, row, expected = LAYOUTS[layout]
    write("rows", row, separator, header)
    proposed = Proposed(kjt, "rows")
    assert proposed.summary == expected, proposed.reasons
    assert proposed.spec.get("header", False) == bool(header)
    piped = kjt.succeeds("spec", "-", input=gzip.compress(Path("rows").read_bytes())).stdout
    assert json.loads(piped) == proposed.spec


def test_side_files_without_headers_join_by_their_values(kjt):
    write("u.data", lambda _: (n(40), n(90), stars()), "\t")
    write("u.user", lambda i: (i, R.choice("MF"), R.choice(WORDS[:5])), "|", rows=40)
    write(
        "u.item",
        lambda i: (i, f"{prose(3)} é", "", *(bit() for _ in range(6))),
        "|",
        rows=90,
        encoding="latin1",
    )
    proposed = Proposed(kjt, "u.data", "--join", "u.item", "--join", "u.user")
    assert [(join["on"], join["key"]) for join in proposed.spec["joins"]] == [(1, 0), (0, 0)]
    assert proposed.summary == "c2 / - / c0 c1 item_c3_flags[] user_c1 user_c2"


def test_repeated_keys_are_gathered_and_files_are_named_from_the_spec(kjt):
    write("ratings.csv", lambda _: (n(40), n(90), stars()), header="userId,movieId,rating")
    write("movies.tsv", lambda i: (i, prose(3), genres("|")), "\t", "id,title,genres", rows=90)
    write(
        "tags.csv",
        lambda _: (n(5), n(90), R.choice(WORDS[:20]), unix()),
        header="userId,movieId,tag,timestamp",
    )
    joins = ["--join", "movies.tsv", "--join", "tags.csv"]
    proposed = Proposed(kjt, "ratings.csv", *joins)
    assert proposed.summary == "rating / - / userId movieId genres[|] tag"
    assert [(j["on"], j.get("many")) for j in proposed.spec["joins"]] == [
        ("movieId", None),
        ("movieId", True),
    ]
    Path("out").mkdir()
    kjt.succeeds("spec", "ratings.csv", *joins, "-o", "out/spec.json")
    assert json.loads(Path("out/spec.json").read_text())["joins"][0]["file"] == "../movies.tsv"
    assert "both name tags.csv" in kjt.fails(2, "spec", "ratings.csv", *joins, "-o", "tags.csv")
    write("other.csv", lambda i: (f"x{i}", n(5) / 3), header="sku,price")
    assert "other.csv: no column can be its key" in kjt.fails(1, "spec", "ratings.csv", "--join", "other.csv")


def test_a_side_file_joins_on_an_exploded_column(kjt):
    write("behaviors.tsv", mind_row, "\t")
    write(
        "news.tsv",
        lambda i: (f"N{i}", R.choice(GENRES), '"' * bit() + prose(), '[{"Label": "x"}]'),
        "\t",
        rows=90,
    )
    proposed = Proposed(kjt, "behaviors.tsv", "--join", "news.tsv")
    assert proposed.spec["explode"] == {"column": 4, "split": " ", "label_separator": "-"}
    assert {"on": 4, "key": 0, "quote": "none", "header": False}.items() <= proposed.spec["joins"][0].items()
    assert proposed.summary.endswith("c4 news_c1")


def test_a_sorted_log_is_judged_by_its_later_rows_too(kjt):
    write("rows", lambda i: (i % 97, "S" if i == 210_000 else i % 5, int(i > 230_000)), rows=260_000)
    assert Proposed(kjt, "rows").summary == "c2 / - / c0 c1"


def test_a_folder_is_proposed_for_as_one_file(kjt):
    Path("log").mkdir()
    for label in (0, 1):
        write(f"log/part-{label}", lambda _, label=label: (n(50), label), header="user,y")
    assert "from all 800 rows" in (proposed := Proposed(kjt, "log")).reasons
    assert proposed.summary == "y / - / user"


@pytest.mark.parametrize("words", [("no", "yes"), ("N", "Y"), ("f", "t"), ("False", "True")])
def test_a_label_may_be_in_words(kjt, words):
    write(
        "rows", lambda i: (n(50), words[i % 4 == 0], int(i % 4 == 0), n(9)), header="user,clicked,copy,slot"
    )
    for options in ([], ["--label", "clicked"]):
        proposed = Proposed(kjt, "rows", *options)
        assert proposed.spec["labels"] == [{"name": "clicked"}]
        assert "25% are 1" in proposed.reasons
        assert "the label again" in proposed.reasons


def test_a_last_column_of_two_values_is_the_label_though_named_like_a_measure(kjt):
    write("rows", lambda _: (R.choice(GENRES), count(), bit()), header="job,balance,income")
    assert Proposed(kjt, "rows").summary == "income / balance / job"


def test_options_settle_doubts(kjt):
    write("rows", lambda _: (R.choice([-1, 1]), bit(), R.choice(["up", "down"]), n(9)), header="a,b,c,d")
    assert "? a " in Proposed(kjt, "rows").reasons
    assert Proposed(kjt, "rows", "--label", "A").spec["labels"] == [{"name": "a", "threshold": 1}]
    assert Proposed(kjt, "rows", "--label", "1").summary == "b / - / a c d"
    assert not Proposed(kjt, "rows", "--no-header").spec["header"]
    assert "column 'c' cannot be the label: it holds" in kjt.fails(1, "spec", "rows", "--label", "c")
    assert "none of the columns 'a', 'b'" in kjt.fails(1, "spec", "rows", "--label", "e")
    assert "not both" in kjt.fails(2, "spec", "rows", "--header", "--no-header")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n {"a": 1},\n {"a": 2}\n]\n', "one JSON document"),
        ("{'asin': 'B1', 'price': 2}\n", "as Python prints it"),
        ("<?xml version='1.0'?>\n<a/>\n", "XML or HTML"),
        ("user,fans\n1,(0,10]\n2,(10,50]\n3,(0,10]\n", "must be in quotes"),
        ("1#20#3\n2#21#4\n3#22#5\n", "give --separator"),
        ("".join(f"{' '.join(WORDS[i : 7 + i + i % 5])}\n" for i in range(30)), "free text"),
    ],
)
def test_what_is_no_table_is_refused(kjt, text, cause):
    Path("rows").write_text(text)
    assert cause in kjt.fails(1, "spec", "rows")
