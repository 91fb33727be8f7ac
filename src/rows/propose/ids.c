#include "rows/propose/ids.h"

#include "core/hash.h"
#include "rows/null_words.h"

enum {
    MOST_BUCKETS = 1000000
};

/* A hash takes any word that later rows may bring, so it is the choice wherever one may come. */
static kjti_id_kind choose_kind(const kjti_survey *survey, const kjti_choice *c)
{
    const kjti_excerpt *excerpt = &survey->excerpt;
    const bool is_settled =
        excerpt->reach == KJTI_WHOLE_FILE || excerpt->is_sparse || !c->heading->holds_text;
    if (kjti_all_booleans(&c->tokens) && (is_settled || c->tokens.boolean_words <= 3))
        return KJTI_IDS_BOOL;
    if (kjti_all_integers(&c->tokens))
        return is_settled || c->hints & KJTI_SAYS_ID || c->heading->is_rest ? KJTI_IDS_INT : KJTI_IDS_HASH;
    return kjti_all_hex(&c->tokens) && c->heading->holds_text ? KJTI_IDS_HEX : KJTI_IDS_HASH;
}

/* These rows show only part of a vocabulary, so there is room to spare. */
static int64_t choose_buckets(const kjti_choice *c)
{
    const kjti_profile *tokens = &c->tokens;
    int64_t buckets = tokens->distinct > 25000                            ? MOST_BUCKETS
                      : tokens->distinct > 400 || c->hints & KJTI_SAYS_ID ? 100000
                      : tokens->distinct > 50                             ? 10000
                                                                          : 1000;
    /* Integers below the number of buckets cannot collide. */
    if (c->ids.kind == KJTI_IDS_INT && tokens->distinct > 50 && tokens->min >= 0 &&
        tokens->max < MOST_BUCKETS)
        while ((double)buckets <= tokens->max)
            buckets = kjti_min(2 * buckets, MOST_BUCKETS);
    return buckets;
}

static kjt_status count_ids(kjti_survey *survey, const kjti_choice *c, int64_t *count, kjt_error *err)
{
    kjti_walk walk = kjti_walk_of(survey, c);
    KJTI_TRY(kjti_tally_reset(&survey->tally, &walk, err));
    for (kjti_span token; kjti_next_token(&walk, &token);) {
        const kjti_value value = kjti_text_value(token);
        int64_t id = 0;
        if (kjti_null_word(token) >= 0)
            continue;
        KJTI_TRY(kjti_id_of_value(&c->ids, &survey->excerpt.lexer, &value, &id, err));
        kjti_tally_note(&survey->tally, kjti_random_at((uint64_t)id, 0));
    }
    *count = survey->tally.distinct;
    return KJT_OK;
}

static kjt_status refuse_encoding(const kjti_survey *survey, const kjti_choice *c, kjt_error *err)
{
    const int64_t line = kjti_excerpt_row_at(&survey->excerpt, c->tokens.bad_text_row)->line;
    const kjt_status status = kjti_refuse_encoding(c->tokens.bad_text, err);
    if (line > 0)
        kjti_prefix_error(err, "line %" PRId64 ", column '%s'", line, c->heading->name);
    else
        kjti_prefix_error(err, "column '%s'", c->heading->name);
    return status;
}

static kjt_status choose_rule(kjti_survey *survey, kjti_choice *c, bool vocabularies, kjt_error *err)
{
    if (c->flags) {
        c->ids = (kjti_id_rule){KJTI_IDS_INT, c->last - c->position + 1};
        return KJT_OK;
    }
    /* No option states a side file's encoding, so its bytes are hashed as they are. */
    c->ids = (kjti_id_rule){choose_kind(survey, c), .raw = c->tokens.bad_text.data != NULL};
    if (c->ids.raw && !survey->on)
        return refuse_encoding(survey, c, err);
    if (c->ids.raw)
        kjti_guess(c, c->role,
                   "text that is not UTF-8; better give the join an \"encoding\" than hash it \"raw\"");
    c->ids.buckets = c->ids.kind == KJTI_IDS_BOOL ? 2 : vocabularies ? 0 : choose_buckets(c);
    if (vocabularies || c->ids.kind == KJTI_IDS_BOOL || c->role == KJTI_AS_RANGE)
        return KJT_OK;
    int64_t used = 0;
    KJTI_TRY(count_ids(survey, c, &used, err));
    c->colliding = kjti_max(c->tokens.distinct - used, 0);
    return KJT_OK;
}

kjt_status kjti_choose_ids(kjti_survey *survey, bool vocabularies, kjt_error *err)
{
    KJTI_EACH_COLUMN(c, survey)
    if (kjti_has_ids(c))
        KJTI_TRY(choose_rule(survey, c, vocabularies, err));
    return KJT_OK;
}
