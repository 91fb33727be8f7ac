#include "rows/propose/sniff.h"

#include "text/numbers.h"

enum {
    SNIFFED_LINES = 50
};

/* Takes the text up to any of the stops, after passing any that it begins with. */
static kjti_span take_until(kjti_span *text, const char *stops)
{
    while (text->size > 0 && *text->data && strchr(stops, *text->data))
        *text = kjti_span_from(*text, 1);
    kjti_span taken = {text->data, 0};
    while (taken.size < text->size && !(text->data[taken.size] && strchr(stops, text->data[taken.size])))
        taken.size++;
    *text = kjti_span_from(*text, taken.size);
    return taken;
}

static kjti_span take_line(kjti_span *text)
{
    kjti_span line = {"", 0};
    while (line.size == 0 && text->size > 0)
        line = kjti_trim(take_until(text, "\r\n"));
    return line;
}

/* How many numbers a word such as 3:17:0.5 joins, or 0 if it is no such word. */
static int count_numbers(kjti_span word)
{
    static const kjti_lexer points = {.decimal = '.'};
    const char *end = word.data + word.size;
    for (int count = 1;; count++) {
        const char *colon = memchr(word.data, ':', (size_t)word.size);
        const kjti_span part = {word.data, (colon ? colon : end) - word.data};
        double number = 0;
        if (part.size == 0 || kjti_parse_number(&points, part, &number, NULL) != KJT_OK)
            return 0;
        if (!colon)
            return count;
        word = kjti_span_from(word, part.size + 1);
    }
}

/* Lines of a label and then ID:VALUE, or FIELD:ID:VALUE. */
static const char *sniff_sparse(kjti_span text)
{
    int64_t words[4] = {0};
    int64_t lines = 0;
    for (; lines < SNIFFED_LINES && text.size > 0; lines++) {
        kjti_span line = take_line(&text);
        kjti_span word = take_until(&line, " \t");
        if (word.size == 0 || *word.data == '#')
            continue;
        if (count_numbers(word) != 1)
            return NULL;
        while ((word = take_until(&line, " \t")).size > 0 && *word.data != '#') {
            const int numbers = kjti_span_starts_with(word, "qid:") ? 1 : count_numbers(word);
            if (numbers == 0 || numbers > 3 || (numbers == 1 && *word.data != 'q'))
                return NULL;
            words[numbers]++;
        }
    }
    return words[3] > words[2] ? "libffm" : words[2] > 0 ? "libsvm" : NULL;
}

static kjt_status refuse(const char *what, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "line 1: this is %s", what);
}

kjt_status kjti_sniff_format(kjti_span text, const char **format, kjt_error *err)
{
    kjti_span rest = text;
    const kjti_span first = take_line(&rest);
    if (first.size == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "there are no rows: the file is empty");
    const char open = first.data[0];
    const char close = first.data[first.size - 1];
    const kjti_span inside = kjti_trim(kjti_span_from(first, 1));
    const bool has_key = memchr(first.data, ':', (size_t)first.size);
    if (open == '{' && has_key &&
        kjti_span_starts_with(inside, "'") + kjti_span_starts_with(inside, "u'") > 0)
        return refuse("a dict as Python prints it, and not JSON; write each row with json.dumps", err);
    if ((open == '{' || open == '[') && (inside.size == 0 || (open == '[' && *inside.data == '{' && has_key)))
        return refuse(
            "one JSON document; kjt reads JSON lines, with an object on each, as jq -c '.[]' writes", err);
    if (open == '<' && close == '>' &&
        (!memchr(first.data, ',', (size_t)first.size) || strchr("?!", *inside.data)))
        return refuse("XML or HTML, and not a table of rows", err);
    if (kjti_span_starts_with(first, "version https://git-lfs"))
        return refuse("a Git LFS pointer; fetch the file itself with git lfs pull", err);
    const bool is_json = open == '{' && (inside.data[0] == '}' || (inside.data[0] == '"' && has_key));
    *format = is_json ? "jsonl" : sniff_sparse(text);
    return KJT_OK;
}
