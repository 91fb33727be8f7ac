/* Ranks three items with an installed libkjt-rank. */
#include <stdio.h>

#include <kjt/rank.h>

int main(void)
{
    const int64_t items[] = {4, 1, 3};
    const kjt_field user = kjt_text_field("user_id", "3");
    const kjt_column column = kjt_values_column("item_id", kjt_i64(items, 3));
    const kjt_query query = {
        .struct_size = sizeof query,
        .shared = &user, .num_shared = 1,
        .num_candidates = 3, .columns = &column, .num_columns = 1,
    };
    kjt_model *model = NULL;
    kjt_ranker *ranker = NULL;
    kjt_scorer *scorer = NULL;
    int64_t best[2];
    float scores[2];
    kjt_error err;
    const int failed = kjt_model_load("model.safetensors", NULL, &model, &err) ||
                       kjt_ranker_create(model, &ranker, &err) ||
                       kjt_scorer_create(ranker, 1, &scorer, &err) ||
                       kjt_scorer_top_k(scorer, &query, 2, best, scores, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    for (int i = 0; i < 2 && !failed; i++)
        printf("item %d: %g\n", (int)items[best[i]], scores[i]);

    kjt_scorer_free(scorer);
    kjt_ranker_free(ranker);
    kjt_model_free(model);
    return failed;
}
