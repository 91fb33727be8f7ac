#include "rows/propose/hints.h"

#include "text/spelling.h"

enum {
    LONGEST_WORD = 31,
    SHORTEST_ENDING = 5, /* a word this long counts at the end of another, as in payprice */
};

typedef enum place {
    ANYWHERE,
    AT_THE_END,
    ALONE,
} place;

/* Each word stands for its plural too. */
static const struct {
    unsigned hints;
    place place;
    const char *words;
} LEXICON[] = {
    {KJTI_SAYS_ID, AT_THE_END,
     "id uid uuid guid key user item movie product customer visitor account session author artist track song "
     "book video article ad shop seller merchant brand campaign advertiser creative sku isbn asin ip"},
    {KJTI_SAYS_ROW, ALONE, "id index idx row unnamed uuid guid no nr rownum"},
    {KJTI_SAYS_CODE, AT_THE_END,
     "type category cat cate class code level group segment range bucket bin status pos position slot tab zip "
     "zipcode region city country gender sex occupation genre tag year month weekday dow channel version mode"},
    {KJTI_SAYS_CODE, ALONE, "c day hour week"},
    {KJTI_SAYS_MEASURE, ANYWHERE,
     "duration width height length len size count cnt num number price cost amount score total sum avg mean "
     "average ms sec second minute hours days weight quantity qty distance income salary balance revenue "
     "budget runtime times views fans followers popularity rate ratio percent temperature dense"},
    {KJTI_SAYS_MEASURE, ALONE, "i int"},
    {KJTI_SAYS_AGE, ANYWHERE, "age"},
    {KJTI_SAYS_TIME, ANYWHERE, "time hour day at when since created updated"},
    {KJTI_SAYS_TIME | KJTI_SAYS_MOMENT, ANYWHERE, "timestamp stamp datetime date dat dt ts epoch unixtime"},
    {KJTI_SAYS_LIST, ANYWHERE, "list tags genres keywords categories ids items interests topics"},
    {KJTI_SAYS_LIST | KJTI_SAYS_HISTORY | KJTI_SAYS_SUMMARY, ANYWHERE, "hist history seq sequence recent"},
    {KJTI_SAYS_TEXT, AT_THE_END, "title text description abstract summary body content url"},
    {KJTI_SAYS_TRAIT, ANYWHERE,
     "gender sex male female married student member vip premium new adult weekend holiday mobile device "
     "platform os verified open active available free hd type status flag feat feature pos position"},
    {KJTI_SAYS_SUMMARY, ANYWHERE,
     "avg average mean total sum num number count cnt last past prev previous prior before user item author"},
    {KJTI_SAYS_NOT, ANYWHERE, "no non not nonclk nonclick noclick"},
    {KJTI_SAYS_LABEL, ANYWHERE, "label target outcome response reward relevance"},
    {KJTI_SAYS_LABEL, ALONE, "y"},
    {KJTI_SAYS_CLICK, ANYWHERE, "click clicked clk nonclk"},
    {KJTI_SAYS_RATING, ANYWHERE, "rating star overall"},
    {KJTI_SAYS_SCORE, AT_THE_END, "score rate grade vote"},
    {KJTI_SAYS_ACTION, ANYWHERE,
     "conversion convert converted conv purchase purchased buy bought ordered reordered cart install installed "
     "attributed attribution like liked dislike hate follow followed share shared forward comment favorite fav "
     "collect finish finished skip skipped read reviewed recommend recommended subscribed view viewed enter "
     "watched played"},
    {KJTI_SAYS_USE, ANYWHERE, "play playtime playcount watch watching watchtime listen stay dwell"},
    {KJTI_SAYS_USE, ALONE, "hours cnt count weight"},
    {KJTI_SAYS_REACTION, ANYWHERE, "helpful helpfulness useful funny cool vote"},
    {KJTI_SAYS_SHARE, AT_THE_END, "ratio percent fraction"},
};

/* Whose id is the row's own. */
static const char EVENTS[] = "row record line sample instance example log event impression imp request req "
                             "review rating transaction interaction click bid auction";
static const char NO_IDS[] = "paid prepaid unpaid valid invalid grid bid android hybrid liquid solid void";

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

/* Takes the next word, in lower case. A capital after a small letter begins one. */
static bool take_word(kjti_span *name, char word[LONGEST_WORD + 1])
{
    while (name->size > 0 && !is_upper(*name->data) && !is_lower(*name->data))
        *name = kjti_span_from(*name, 1);
    int size = 0;
    for (bool after_lower = false; name->size > 0 && size < LONGEST_WORD; *name = kjti_span_from(*name, 1)) {
        const char c = *name->data;
        if (!is_lower(c) && (!is_upper(c) || after_lower))
            break;
        after_lower = is_lower(c);
        word[size++] = (char)(c | 0x20);
    }
    word[size] = 0;
    return size > 0;
}

static bool is_among(const char *word, const char *words)
{
    const size_t size = strlen(word);
    for (size_t length = 0; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        for (size_t end = size; end >= length && end + (word[size - 1] == 's' && length > 1) >= size; end--)
            if ((end == length || length >= SHORTEST_ENDING) &&
                memcmp(word + end - length, words, length) == 0)
                return true;
    }
    return false;
}

/* Cuts the ending off userid, but not off paid. */
static bool cut_id(char *word)
{
    const size_t size = strlen(word);
    const bool is_id = size > 2 && strcmp(word + size - 2, "id") == 0 && !is_among(word, NO_IDS);
    if (is_id)
        word[size - 2] = 0;
    return is_id;
}

static unsigned type_of(kjti_span *name)
{
    static const struct {
        const char *ending;
        unsigned hints;
    } types[] = {{":token", KJTI_TYPED_TOKEN},
                 {":float", KJTI_TYPED_FLOAT},
                 {":token_seq", KJTI_TYPED_TOKEN | KJTI_TYPED_SEQUENCE},
                 {":float_seq", KJTI_TYPED_FLOAT | KJTI_TYPED_SEQUENCE}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        const int64_t stem = name->size - (int64_t)strlen(types[i].ending);
        if (stem > 0 && kjti_span_starts_with(kjti_span_from(*name, stem), types[i].ending)) {
            name->size = stem;
            return types[i].hints;
        }
    }
    return 0;
}

kjti_span kjti_untyped_name(kjti_span name)
{
    (void)type_of(&name);
    return name;
}

unsigned kjti_hints_of(kjti_span name)
{
    unsigned hints = type_of(&name);
    char before[LONGEST_WORD + 1] = "";
    char word[LONGEST_WORD + 1];
    char next[LONGEST_WORD + 1];
    for (bool more = take_word(&name, word); more; memcpy(word, next, sizeof word)) {
        more = take_word(&name, next);
        const place at = more ? ANYWHERE : *before ? AT_THE_END : ALONE;
        for (size_t i = 0; i < sizeof LEXICON / sizeof *LEXICON; i++)
            if (LEXICON[i].place <= at && is_among(word, LEXICON[i].words))
                hints |= LEXICON[i].hints;
        const char *owner = more ? "" : cut_id(word) ? word : strcmp(word, "id") == 0 ? before : "";
        if (*owner)
            hints |= KJTI_SAYS_ID | (is_among(owner, EVENTS) ? KJTI_SAYS_ROW : 0);
        memcpy(before, word, sizeof before);
    }
    return hints;
}

static void squeeze(const char *name, char *letters, size_t room)
{
    const kjti_span plain = kjti_untyped_name(kjti_span_of(name));
    size_t size = 0;
    for (int64_t i = 0; i < plain.size && size + 1 < room; i++)
        if (!strchr(" _-.", plain.data[i]))
            letters[size++] = plain.data[i];
    letters[size] = 0;
    if (size > 2 && kjti_equal_in_any_case(kjti_span_of(letters + size - 2), kjti_span_of("id")))
        letters[size - 2] = 0;
}

bool kjti_names_agree(const char *a, const char *b)
{
    char letters[2][256];
    squeeze(a, letters[0], sizeof letters[0]);
    squeeze(b, letters[1], sizeof letters[1]);
    return kjti_equal_in_any_case(kjti_span_of(letters[0]), kjti_span_of(letters[1]));
}

static kjti_span stem_of(const char *name)
{
    kjti_span stem = kjti_span_of(name);
    while (stem.size > 0 && kjti_is_digit(stem.data[stem.size - 1]))
        stem.size--;
    return stem;
}

bool kjti_names_are_a_series(const char *a, const char *b)
{
    return kjti_span_equal(stem_of(a), stem_of(b));
}
