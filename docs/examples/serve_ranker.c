/* Eight threads rank items for users with one ranker, and no lock. Each has a scorer of its own.
 *
 * A server would map a model that `kjt train` saved, with kjt_model_load. This one trains its own, on a log
 * in which each user clicks the items of one genre, so that it can check the answers.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <kjt/rank.h>

enum {
    NUM_SERVERS = 8,
    NUM_USERS = 20,
    NUM_ITEMS = 200,
    NUM_GENRES = 4,
    BEST = 10,
};

static const char *const genre_names[NUM_GENRES] = {"blues", "folk", "jazz", "soul"};
static _Thread_local kjt_error err;

static void check(kjt_status status)
{
    if (status != KJT_OK) {
        fprintf(stderr, "serve_ranker: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

static bool likes(int64_t user, int64_t item)
{
    return user % NUM_GENRES == item % NUM_GENRES;
}

/* ---- Serving ---- */

/* Returns how many of the best items the user likes. */
static int answer(kjt_scorer *scorer, int64_t user)
{
    int64_t items[NUM_ITEMS];
    const char *genres[NUM_ITEMS];
    for (int i = 0; i < NUM_ITEMS; i++) {
        items[i] = i;
        genres[i] = genre_names[i % NUM_GENRES];
    }
    const kjt_field shared = kjt_values_field("user", kjt_i64(&user, 1));
    const kjt_column columns[] = {kjt_values_column("item", kjt_i64(items, NUM_ITEMS)),
                                  kjt_text_column("genre", genres)};
    const kjt_query query = {
        .struct_size = sizeof query,
        .shared = &shared,
        .num_shared = 1,
        .num_candidates = NUM_ITEMS,
        .columns = columns,
        .num_columns = 2,
    };
    int64_t positions[BEST];
    check(kjt_scorer_top_k(scorer, &query, BEST, positions, NULL, &err));
    int liked = 0;
    for (int i = 0; i < BEST; i++)
        liked += likes(user, items[positions[i]]);
    return liked;
}

typedef struct server {
    pthread_t thread;
    const kjt_ranker *ranker;
    int liked;
} server;

static void *serve(void *context)
{
    server *self = context;
    kjt_scorer *scorer = NULL;
    check(kjt_scorer_create(self->ranker, 1, &scorer, &err));
    for (int64_t user = 0; user < NUM_USERS; user++)
        self->liked += answer(scorer, user);
    kjt_scorer_free(scorer);
    return NULL;
}

/* ---- The model ---- */

static kjt_model *train(void)
{
    static const char spec_json[] =
        "{\"labels\": [{\"name\": \"click\"}], \"features\": [{\"name\": \"user\"}, {\"name\": \"item\"},"
        " {\"name\": \"genre\", \"ids\": \"hash\", \"all_bits\": true}]}";
    static char log[NUM_USERS * NUM_ITEMS * 20];
    int size = sprintf(log, "click,user,item,genre\n");
    for (int user = 0; user < NUM_USERS; user++)
        for (int item = 0; item < NUM_ITEMS; item++)
            size += sprintf(log + size, "%d,%d,%d,%s\n", likes(user, item), user, item,
                            genre_names[item % NUM_GENRES]);

    kjt_spec *spec = NULL;
    check(kjt_spec_parse(spec_json, sizeof spec_json - 1, &spec, &err));
    const kjt_file_desc file = {
        .struct_size = sizeof file, .data = log, .size = size, .flags = KJT_READ_DENSE | KJT_READ_LABELS};
    kjt_fit_desc fit = {.struct_size = sizeof fit, .spec = spec, .network = KJT_NETWORK_DEEPFM, .epochs = 5};
    kjt_model *model = NULL;
    check(kjt_reader_open(spec, &file, &fit.rows, &err));
    check(kjt_fit(&fit, &model, NULL, &err));
    kjt_reader_free(fit.rows);
    kjt_spec_free(spec);
    return model;
}

int main(void)
{
    kjt_model *model = train();
    kjt_ranker *ranker = NULL;
    check(kjt_ranker_create(model, &ranker, &err));
    kjt_model_free(model); /* the ranker keeps it alive */

    server servers[NUM_SERVERS];
    for (int i = 0; i < NUM_SERVERS; i++) {
        servers[i] = (server){.ranker = ranker};
        if (pthread_create(&servers[i].thread, NULL, serve, &servers[i]) != 0)
            return EXIT_FAILURE;
    }
    int liked = 0;
    for (int i = 0; i < NUM_SERVERS; i++) {
        pthread_join(servers[i].thread, NULL);
        liked += servers[i].liked;
    }
    const int chosen = NUM_SERVERS * NUM_USERS * BEST;
    printf("%d threads chose %d items, and the users like %d of them\n", NUM_SERVERS, chosen, liked);
    kjt_ranker_free(ranker);
    return liked == chosen ? EXIT_SUCCESS : EXIT_FAILURE;
}
